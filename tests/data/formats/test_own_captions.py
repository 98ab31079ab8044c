import json
import unicodedata

import pytest

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.samples import Mention, Sample, Sentence
from cvae_grounding.data.formats.own.classes import frequent_nouns
from cvae_grounding.data.formats.own.ids import IdMatcher
from cvae_grounding.data.formats.own.samples import read_captions
from cvae_grounding.text.tokens import tokenize

IDS = {"café", "trip/007"}
CSV = 'id,caption\ncafé,"A dog, asleep"\ntrip/007,Two cafés\ncafé,A rug\n'
ROWS = [("café", "A dog, asleep"), ("trip/007", "Two cafés"), ("café", "A rug")]
RECORDS = [{"id": name, "caption": text} for name, text in ROWS]
COCO = {
    "images": [{"id": 1, "file_name": "café.jpg"}, {"id": 2, "file_name": "007.jpg"}],
    "annotations": [
        {"id": 9 - n, "image_id": 1 + n % 2, "caption": text} for n, (_, text) in enumerate(ROWS)
    ],
}
FORMS = {
    "clean": CSV,
    "BOM and CRLF": "\ufeff" + CSV.replace("\n", "\r\n"),
    "UTF-16": CSV.encode("utf-16"),
    "Windows-1252": CSV.encode("cp1252"),
    "decomposed accents": unicodedata.normalize("NFD", CSV),
    "semicolons": "sep=;\nID;Caption;\ncafé;A dog, asleep;\n;;\n\n7;Two cafés;\ncafé;A rug;\n",
    "title and row numbers": "My photos\n\nId,File Name,Text\n"
    + "".join(f'{n}, {name}.JPG, "{text}"\n' for n, (name, text) in enumerate(ROWS)),
    "Windows paths": CSV.replace("trip/007", r"C:\Photos\Trip\007.jpg"),
    "TSV with bare quotes": 'image\tcaption\ncafé\t"A dog", asleep\n007\tTwo cafés\ncafé\t"A rug\n',
    "Flickr tokens": "".join(f"{name}.jpg#0\t{text} .\n" for name, text in ROWS),
    "no header": CSV.partition("\n")[2],
    "JSON Lines": "\n\n".join(map(json.dumps, RECORDS)),
    "JSON list": json.dumps(RECORDS, indent=1),
    "lists of captions": '{"Image": "café", "captions": ["A dog, asleep", "A rug"]}\n'
    '{"image_id": 7, "caption": "Two cafés"}',
    "COCO": json.dumps(COCO),
}


@pytest.fixture
def read(tmp_path):
    def read(text, ids=IDS, video=False):
        (tmp_path / "captions").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_captions(tmp_path / "captions", ids, video)

    return read


def line(**fields):
    return json.dumps({"id": "a", "caption": "A dog meets a dog"} | fields) + "\n"


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_samples(read, form):
    file = read(FORMS[form])
    assert file.splits == {}
    assert file.samples == [
        Sample("café", (Sentence(("a", "dog", "asleep")), Sentence(("a", "rug")))),
        Sample("trip/007", (Sentence(("two", "cafés")),)),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        ("A dog\n", "line 1: no header"),
        ("thing,words\na,A dog\n", "fields `thing`, `words`.*id=FIELD"),
        (CSV + "b,A dog, asleep\n", "line 5: has 3 cells"),
        (CSV + "b;A dog\n", "line 5: has 1 cells"),
        (CSV + ",A dog\n", "line 5: has no `id`"),
        (CSV + "1.02245E+09,A dog\n", "line 5: a spreadsheet"),
        ("id,caption\na,\n", "no captions"),
        (line() + "{'id': 1}", "line 2: not valid JSON"),
        ('{"a.jpg": "A dog", "a.jpg": "A pup"}', "the key 'a.jpg' twice"),
        (CSV + "b,\"['A dog', 'A p\"\n", "line 5: the list .* is not whole"),
        (line() + "[1]", "line 2: not an object"),
        (line() + line(caption=3), "line 2: a caption is not text"),
        (line() + line(caption="dog " * 1001), "line 2: a caption of 1,001 words"),
        (line() + line(split="holdout"), "line 2: the split 'holdout'"),
        (line(split="val") + line(split="train"), "line 2: its split is train"),
        (line(split="val") + line(id="b"), "line 2: has no split"),
        (line() + line(start=1, end=2), "line 1: has no times"),
        (line(start=2, end=1), "end after it starts"),
        (line(start="1,200", end=1300), "`start` is '1,200'"),
        (line(width=10), "`height` is ''"),
        (line(boxes=[{"word": "cat", "box": [0, 0, 1, 1]}]), "'cat' has a box"),
        (line(boxes=[{"word": "dog", "box": [0, 0, 1, 1]}]), "occurrence"),
        (line(boxes=[{"word": "meets", "box": [5, 0, 1, 1]}]), "left, top"),
        (line(boxes=[{"word": "meets"}]), "no 'box'"),
        (json.dumps(COCO | {"images": []}), "annotation 1: image 1"),
    ],
    ids=lambda value: ascii(value)[-30:],
)
def test_a_mistake_is_named_with_its_line(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_splits_sizes_and_boxes(read):
    boxes = [
        {"word": "Dog", "occurrence": 2, "box": [1, 2, 3, 4]},
        {"word": "meets a dog", "box": [5, 6, 7, 8], "frame": 2},
    ]
    file = read(line(split="Validation", width=50, height=40, boxes=boxes) + line())
    (sample,) = file.samples
    assert (file.splits, sample.size) == ({"a": "val"}, (50, 40))
    mention = Mention(4, "dog", ((1, 2, 3, 4), (5, 6, 7, 8)), (0, 2))
    assert [sentence.mentions for sentence in sample.sentences] == [(mention,), ()]


def test_segments_are_numbered_by_time(read):
    ids = {"x/v_segment_00", "x/v_segment_01", "w_segment_00"}
    text = "video;start;end;caption\nv.mp4;1:00;1:02.5;Late\nv;0E+00;1,5;Early\nw;;;Whole\n"
    assert [(s.id, s.span, s.sentences[0].tokens) for s in read(text, ids, True).samples] == [
        ("w_segment_00", None, ("whole",)),
        ("x/v_segment_00", (0, 1.5), ("early",)),
        ("x/v_segment_01", (60, 62.5), ("late",)),
    ]
    with pytest.raises(InputError, match="more segments of 'x/v'"):
        read(text.replace("v;0E+00;1,5;Early\n", ""), ids, True)


def test_row_numbers_never_choose_the_picture(read):
    ids = ["0001", "0002", "0003"]
    for text, names in (
        ("id,image_id,caption\n1,3,A dog\n2,3,A cat\n", ["0003"]),
        ("id,image,caption\n1,x,A dog\n2,y,A cat\n", ["x", "y"]),
    ):
        assert [sample.id for sample in read(text, ids).samples] == names
    with pytest.raises(InputError, match="`number` or `id`"):
        read("id,number,caption\n1,0003,A dog\n2,0001,A cat\n", ids)


def test_a_field_of_folders_tells_pictures_of_one_name_apart(read):
    file = read("folder,file,caption\ncats,1.jpg,A cat\ndogs,1.jpg,A dog\n", ["cats/1", "dogs/1"])
    assert file.row_ids == ["cats/1", "dogs/1"]


def test_a_name_is_never_matched_by_guesswork():
    matcher = IdMatcher(["cats/1", "dogs/1", "a.jpg", "a.png", "02", "2"])
    names = ("Dogs/1.jpg", "birds/1.jpg", "a.png", "x/02.jpg")
    assert [matcher.find(name, "here") for name in names] == ["dogs/1", None, "a.png", "02"]
    for name in ("1.jpg", "a"):
        with pytest.raises(InputError, match=r"here: .* could mean"):
            matcher.find(name, "here")


def test_frequent_nouns(tmp_path):
    texts = [
        "A small quokka sleeps on the old jetty",
        "Two quokkas are running in front of a building",
        "A woman feeds a quokka holding leaves in the middle",
        "Slice the kohlrabi and the onions",
    ]
    samples = [Sample("a", tuple(Sentence(tokenize(text)) for text in texts))]
    nouns = ("quokka", "building", "jetty", "kohlrabi", "leaf", "onion", "woman")
    assert frequent_nouns(samples, tmp_path) == nouns
