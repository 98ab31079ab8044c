"""Whatever a file holds, reading ends in samples or an `InputError`; what is written reads back."""

import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cvae_grounding import InputError, tokenize
from cvae_grounding.data.formats.own.samples import read_captions, read_segments
from cvae_grounding.data.formats.own.summary import report_captions, report_segments
from tests.data.formats import layouts

# ruff: noqa: SIM905
KEYS = st.sampled_from(
    """id image_id video_id file_name filepath key caption caption_2 sentences raw descriptions
    split start end duration timestamps segment segments annotations images videos data database
    train width height boxes box word frame occurrence cocoid is_rejected a.jpg v 0 1""".split()
)
WORDS = st.sampled_from(
    ["", " ", "a", "a.jpg", "v", "v_segment_00", "A dog", "dog", "val", "1", "1:05", "['a']", "²"]
)
LEAVES = st.none() | st.booleans() | st.integers(-1, 9) | st.floats(allow_subnormal=False) | WORDS
VALUES = st.recursive(
    LEAVES | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=5),
    max_leaves=20,
)
MARKS = st.sampled_from([*",;\t|\n\"'[]{}:#\\\r\0", "-->", "\n\n", "00:00:01.000", "WEBVTT"])

PICTURES = {"a.jpg": ["A dog, asleep", "A cat"], "b.jpg": ["A cow"]}
VIDEOS = {"v": [(0, 1.5, "A dog"), (2, 3, "A cat")]}
BOXED = {"id": "a", "caption": "A dog", "split": "val", "width": 9, "height": 9} | {
    "boxes": [{"word": "dog", "box": [0, 0, 5, 5], "frame": 0, "occurrence": 1}]
}
DOCUMENTS = [
    json.dumps(BOXED),
    *(write(PICTURES) for name, write in layouts.DOCUMENTS.items() if name != "JSON Lines"),
    *(write(VIDEOS) for write in layouts.TIMED_DOCUMENTS.values()),
]
CLEAN = [
    *DOCUMENTS,
    *(layouts.table(write(PICTURES)) for write in layouts.TABLES.values()),
    *(layouts.table(write(VIDEOS), "\t") for write in layouts.TIMED_TABLES.values()),
    layouts.DOCUMENTS["JSON Lines"](PICTURES),
    layouts.webvtt(VIDEOS["v"]),
    layouts.srt(VIDEOS["v"]),
]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("any") / "v"


def assert_read_or_refused(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    for ids, video in ((["a", "b"], False), (["v_segment_00", "v_segment_01"], True)):
        try:
            file = read_captions(path, ids, video)
        except InputError as error:
            message = str(error)
            assert message.startswith(str(path))
        else:
            assert any(sample.sentences for sample in file.samples)
            report_captions(file)
    with suppress(InputError):
        report_segments(read_segments(path, ["v"]))


@given(st.binary(max_size=40) | st.lists(MARKS | KEYS | WORDS, max_size=30).map("".join))
@settings(max_examples=120)
def test_any_bytes(path, content):
    assert_read_or_refused(path, content)


@given(VALUES)
@settings(max_examples=120)
def test_any_json(path, value):
    assert_read_or_refused(path, json.dumps(value))


@given(st.sampled_from(CLEAN), st.data())
@settings(max_examples=150)
def test_any_slip_in_a_clean_file(path, text, data):
    for _ in range(data.draw(st.integers(1, 3))):
        start = data.draw(st.integers(0, len(text)))
        end = start + data.draw(st.integers(0, 8))
        text = text[:start] + data.draw(MARKS | KEYS | WORDS) + text[end:]
    assert_read_or_refused(path, text)


@given(st.sampled_from(DOCUMENTS), st.data())
@settings(max_examples=150)
def test_any_value_in_a_clean_document(path, text, data):
    def slots(group):
        for key in list(group) if isinstance(group, dict) else range(len(group)):
            yield group, key
            if isinstance(group[key], dict | list):
                yield from slots(group[key])

    document = json.loads(text)
    group, key = data.draw(st.sampled_from(list(slots(document))))
    group[key] = data.draw(VALUES)
    assert_read_or_refused(path, json.dumps(document))


TEXTS = st.text("ab é犬कि,;|\t\"'\\{}<&#", max_size=12).filter(tokenize)
NAMES = st.text("abé1 ,_-", min_size=1, max_size=4).map("x{}.jpg".format)
CAPTIONS = st.dictionaries(NAMES, st.lists(TEXTS, min_size=1, max_size=3), min_size=1, max_size=4)


@given(CAPTIONS, st.sampled_from(",;\t|"))
@settings(max_examples=40)
def test_written_captions_read_back(path, captions, delimiter):
    expected = {name[:-4]: list(map(tokenize, texts)) for name, texts in captions.items()}
    tables = [layouts.table(write(captions), delimiter) for write in layouts.TABLES.values()]
    for text in (*tables, *(write(captions) for write in layouts.DOCUMENTS.values())):
        path.write_text(text, encoding="utf-8")
        samples = read_captions(path, expected).samples
        assert {s.id: [one.tokens for one in s.sentences] for s in samples} == expected


@given(st.lists(st.integers(0, 10**6), min_size=2, max_size=5, unique=True), st.data())
@settings(max_examples=40)
def test_written_segments_read_back(path, milliseconds, data):
    times = sorted(time / 1000 for time in milliseconds)
    texts = st.text("ab é犬,;\"'", max_size=12).filter(tokenize)
    rows = [(*times[n : n + 2], data.draw(texts)) for n in range(len(times) - 1)]
    for text in (
        *(layouts.table(write({"v": rows})) for write in layouts.TIMED_TABLES.values()),
        *(write({"v": rows}) for write in layouts.TIMED_DOCUMENTS.values()),
        layouts.webvtt(rows),
        layouts.srt(rows),
    ):
        path.write_text(text, encoding="utf-8")
        samples = read_captions(path, ["v"], video=True).samples
        found = [(*sample.span, sample.sentences[0].tokens) for sample in samples]
        assert found == [(start, end, tokenize(text)) for start, end, text in rows]
