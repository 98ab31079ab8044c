"""Captions within objects, lists and conversations, and ids that only number the rows."""

import json

import pytest

from cvae_grounding import InputError
from cvae_grounding.data.formats.own.samples import read_captions
from tests.data.formats import layouts

TEXTS = ["A dog,\nasleep", "A rug"]
PICTURES = ["1", "2", "3"]


def turns(speaker, key, asker, answerer, prompt="What is it?", answer=lambda text: text):
    pairs = (({speaker: asker, key: prompt}, {speaker: answerer, key: answer(t)}) for t in TEXTS)
    return [{speaker: "system", key: "Be brief"}, *(turn for pair in pairs for turn in pair)]


def parts(picture):
    prompt = [picture, {"type": "text", "text": "What is it?"}]
    return turns("role", "content", "user", "assistant", prompt, lambda t: [{"text": t}])


LLAVA = {"id": 1, "image": "2.jpg", "conversations": turns("from", "value", "human", "gpt")}
MESSAGES = turns("role", "content", "user", "assistant")
REGIONS = [{"id": 3, "image_id": 2, "phrase": text, "x": 1, "y": 1, "width": 5} for text in TEXTS]
NOTES = [{"id": 1, "by": {"name": "3"}, "said": {"en": text, "de": "Ein Hund"}} for text in TEXTS]


@pytest.fixture
def read(tmp_path):
    def run(content, fields=None, ids=PICTURES):
        (tmp_path / "c").write_text(content if isinstance(content, str) else json.dumps(content))
        samples = read_captions(tmp_path / "c", ids, fields=fields).samples
        return {sample.id: [one.text for one in sample.sentences] for sample in samples}

    return run


@pytest.mark.parametrize(
    ("record", "fields"),
    [
        (LLAVA, None),
        *((LLAVA, f"caption={name}") for name in ("conversations", "value", "conversations.value")),
        ({"id": 1, "images": ["2.jpg"], "messages": MESSAGES}, None),
        ({"images": [{"path": "2.jpg", "bytes": None}], "messages": MESSAGES}, None),
        ({"messages": parts({"type": "image_url", "image_url": {"url": "http://a/2.jpg"}})}, None),
        ({"id": 1, "messages": parts({"type": "image", "image": "2.jpg"})}, None),
        (
            {"id": 1, "conversations": turns("from", "value", "user", "gpt", "<img>2.jpg</img>")},
            None,
        ),
        ({"id": 1, "image": {"id": 2}, "captions": TEXTS}, None),
        ({"id": 1, "regions": REGIONS}, None),
        ({"id": 1, "regions": REGIONS}, "id=regions.image_id,caption=regions.phrase"),
        ({"id": 2, "captions": TEXTS, "regions": REGIONS}, None),
        ({"id": 1, "task": {"image": "/upload/2.jpg"}, "captions": TEXTS}, None),
        ({"id": 2, "caption": {"en": TEXTS, "de": "Ein Hund"}}, "caption=caption.en"),
        ({"id": 2, "text": "A title", "notes": NOTES}, "caption=notes.said.en"),
        ({"id": 2, "pages": [{"notes": [note]} for note in NOTES]}, "caption=pages.notes.said.en"),
        ({"id": 2, "a": NOTES[:1], "b": NOTES[1:]}, "caption=a.said.en,caption=b.said.en"),
        ({"id": 1, "meta": {"no": 2}, "captions": TEXTS}, "id=meta.no"),
        ({"id": 2, "meta": {"split": "x", "text": "A title"}, "captions": TEXTS}, None),
    ],
)
def test_nested_fields(read, record, fields):
    for document in ([record], record, {"data": [record]}):
        assert read(document, fields) == {"2": TEXTS}


def test_a_path_may_begin_at_the_top_of_the_file(read):
    captions, expected = {"2.jpg": TEXTS}, {"2": TEXTS}
    assert read(layouts.karpathy(captions), "caption=images.sentences.raw") == expected
    assert (
        read(layouts.coco(captions), "id=images.file_name,caption=annotations.caption") == expected
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([{"id": 2, "notes": NOTES}], "`notes.said.en`.*caption=FIELD"),
        ([{"id": 1, "images": ["1.jpg", "2.jpg"], "messages": MESSAGES}], "several pictures"),
        ("id,caption\n0,A dog\n1,A cat\n2,A cow", "only number the rows.* called 0"),
        ("id,caption\n1,A\n2,B\n3,C\n4,D", "only number the rows.* called 4"),
        ("id,image,caption\n1,x,A dog\n2,y,A cat", "`image` or `id`"),
        ("id,image_id,caption\n1,70,A dog\n2,80,A cat", "`image_id` or `id`"),
        ("id,Foto,caption\n1,2,A dog\n2,1,A cat", "`Foto` or `id`"),
        ("id,image,caption\n1,x,A dog\n3,y,A cat", "`image` or `id`"),
        ("id,url,caption\n1,http://a/2.jpg?w=9,A dog", "`url` or `id`"),
        ([{"id": 1, "frames": ["2.jpg", "3.jpg"], "caption": "A dog"}], "`frames` or `id`"),
        ([LLAVA | {"image": "x.jpg"}], "`image` or `id`"),
    ],
    ids=range(11),
)
def test_refusals(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_numbers_may_name_pictures(read):
    assert read("id,caption\n1,A dog\n2,A cat") == {"1": ["A dog"], "2": ["A cat"]}
    assert read(",id,caption\n0,1,A dog\n1,2,A cat") == {"1": ["A dog"], "2": ["A cat"]}
    assert len(read("id,name,stars,caption\n1,Rex,3,A dog\n2,Tom,3,A cat\n3,Bo,3,A cow")) == 3
    assert read("id,caption\n0,A dog\n1,A cat", "id=id") == {"0": ["A dog"], "1": ["A cat"]}
