"""Each layout, saved in each of the ways that people save files, gives the same samples."""

import json
import re

import pytest

from cvae_grounding import InputError, Sample, Sentence, tokenize
from cvae_grounding.data.formats.own.samples import read_captions
from tests.data.formats import layouts

CAPTIONS = {
    "beach.jpg": ["A dog, asleep; at last", 'A "STOP" sign | a café'],
    "café 2.jpg": ["The girl’s kite"],
}
SAMPLES = [
    Sample(name[:-4], tuple(Sentence(tokenize(text)) for text in texts))
    for name, texts in CAPTIONS.items()
]
VIDEOS = {"soup": [(0, 4.5, "Chop the onion, finely"), (65, 72.25, "Add crème fraîche")]}
SEGMENTS = [
    Sample(f"soup_segment_0{n}", (Sentence(tokenize(text)),), span=(start, end))
    for n, (start, end, text) in enumerate(VIDEOS["soup"])
]

SAVINGS = {
    "UTF-8": str.encode,
    "with a BOM and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "Windows-1252": lambda text: text.encode("cp1252"),
    "no last line end": lambda text: text.rstrip("\n").encode(),
    "blank lines around": lambda text: f"\n{text}\n\n".encode(),
}
EDITS = {
    "clean": lambda rows: rows,
    "upper case": lambda rows: [[name.upper() for name in rows[0]], *rows[1:]],
    "spaced names": lambda rows: [[f" {n.replace('_', ' ').title()} " for n in rows[0]], *rows[1:]],
    "blank rows": lambda rows: [row for own in rows for row in (own, [], [""] * len(own))],
    "a title": lambda rows: [["My captions, 2024"], [], *rows],
    "a padded title": lambda rows: [["My captions", *[""] * (len(rows[0]) - 1)], *rows],
    "row numbers": lambda rows: [[n or "", *row] for n, row in enumerate(rows)],
    "empty columns": lambda rows: [[*row, "", ""] for row in rows],
    "the header again": lambda rows: [*rows[:2], rows[0], *rows[2:]],
    "id last": lambda rows: [[*row[1:], row[0]] for row in rows],
}


@pytest.fixture
def read_each_way(tmp_path):
    def read(text, expected, name="captions", ways=SAVINGS):
        ids, video = [sample.id for sample in expected], expected[0].span is not None
        for way in ways:
            (tmp_path / name).write_bytes(SAVINGS[way](text))
            assert read_captions(tmp_path / name, ids, video).samples == expected, way

    return read


@pytest.mark.parametrize("edit", EDITS)
def test_tables(read_each_way, edit):
    ways = SAVINGS if edit == "clean" else ["UTF-8"]
    for delimiter in ",;\t|":
        for write in layouts.TABLES.values():
            read_each_way(
                layouts.table(EDITS[edit](write(CAPTIONS)), delimiter), SAMPLES, ways=ways
            )
        for write in layouts.TIMED_TABLES.values():
            read_each_way(layouts.table(EDITS[edit](write(VIDEOS)), delimiter), SEGMENTS, ways=ways)


@pytest.mark.parametrize("capitals", [False, True])
def test_documents(read_each_way, capitals):
    def keyed(text):
        keys = re.compile(r'"(?!soup)[a-z_]+":')
        return keys.sub(lambda key: key[0].title(), text) if capitals else text

    for write in layouts.DOCUMENTS.values():
        read_each_way(keyed(write(CAPTIONS)), SAMPLES)
    for write in layouts.TIMED_DOCUMENTS.values():
        read_each_way(keyed(write(VIDEOS)), SEGMENTS)


def test_flickrs_token_file(read_each_way):
    lines = "".join(f"{name}#0\t{text}\n\n" for name, text in layouts.pairs(CAPTIONS))
    read_each_way(lines, SAMPLES)
    read_each_way(f"My captions\n{lines}", SAMPLES)


@pytest.mark.parametrize("write", [layouts.webvtt, layouts.srt])
def test_subtitles(read_each_way, write):
    text = write(VIDEOS["soup"])
    read_each_way(text, SEGMENTS)
    read_each_way(text.replace("\n", " \n"), SEGMENTS)
    read_each_way(text.replace("the onion, ", "<i>the onion</i>,\n"), SEGMENTS, "soup.en.vtt")
    read_each_way(text.replace("the onion,", "< the onion >"), SEGMENTS)


@pytest.mark.parametrize(
    ("text", "notice"),
    [
        ("id,caption\na,A dog|A pup", "texts that may be lists"),
        ('id,caption\na,"[A dog, A pup]"', "texts that may be lists"),
        ("id,captions\na,A dog;A pup", "texts that may be lists"),
        ('id,caption\na,"A dog\nA pup"', "texts of several lines"),
        ("id,caption\na,A dog\na,...", "captions without a word"),
    ],
)
def test_what_is_doubtful_is_pointed_out(tmp_path, text, notice):
    (tmp_path / "c").write_text(text)
    (line,) = read_captions(tmp_path / "c", ["a"], video=True).source.reading.notices.lines()
    assert notice in line


def test_a_subtitle_with_unreadable_times_is_named(tmp_path):
    text = layouts.srt(VIDEOS["soup"]).replace("00:01:05,000", "1 minute")
    (tmp_path / "soup.srt").write_text(text)
    (notice,) = read_captions(tmp_path / "soup.srt", ["soup"], True).source.reading.notices.lines()
    assert notice.endswith("soup.srt, line 5")


@pytest.mark.parametrize("way", SAVINGS)
def test_a_file_beside_each_picture(tmp_path, way):
    for name, texts in CAPTIONS.items():
        (tmp_path / name).with_suffix(".TXT").write_bytes(SAVINGS[way]("\n".join(texts) + "\n"))
    (tmp_path / "README.txt").write_text("My photos")
    file = read_captions(tmp_path, [sample.id for sample in SAMPLES])
    assert file.samples == SAMPLES
    assert "README.txt" in file.source.reading.notices.lines()[0]


def texts_and_splits(path, ids):
    file = read_captions(path, [f"{name}_segment_00" for name in ids], video=True)
    texts = {s.id[:-11]: [" ".join(one.tokens) for one in s.sentences] for s in file.samples}
    return texts, list(file.splits.values())


def test_msr_vtt(tmp_path):
    """Its times say where a clip lay in its source, and its `id` is only a number."""
    videos = [
        {"id": n, "video_id": f"video{n}", "start time": 137.7, "end time": 149.4, "split": split}
        for n, split in enumerate(["train", "validate"])
    ]
    sentences = [
        {"sen_id": n, "video_id": f"video{video}", "caption": text}
        for n, (video, text) in enumerate([(1, "a car"), (0, "a dog"), (1, "a bus")])
    ]
    (tmp_path / "c").write_text(json.dumps({"info": {}, "videos": videos, "sentences": sentences}))
    texts, splits = texts_and_splits(tmp_path / "c", ["video0", "video1"])
    assert texts == {"video0": ["a dog"], "video1": ["a car", "a bus"]}
    assert sorted(splits) == ["train", "val"]


def test_charades(tmp_path):
    header = (
        "id,subject,scene,quality,relevance,verified,script,objects,descriptions,actions,length"
    )
    row = '46GP8,HR43,Kitchen,6,7,Yes,Cook.,food;stove,"A man cooks, alone.;He stirs.",c0 1 9,24.83'
    (tmp_path / "c").write_text(f"{header}\n{row}\n")
    texts, _ = texts_and_splits(tmp_path / "c", ["46GP8"])
    assert texts == {"46GP8": ["a man cooks alone", "he stirs"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,caption\na," + "dog " * 30_000, "line 2: a text of 120,000 characters"),
        ("[" * 100_000, "nested too deeply"),
        ('{"id": "a", "caption": ' + "[" * 100_000, "nested too deeply"),
        ("id,caption" + ",x" * 1_000 + "\n", "limit is 1,000"),
        ("id,start_frame,end_frame,start (frames),end (frames),text\na,1,2,1,2,b", "counts frames"),
    ],
    ids=range(5),
)
def test_limits(tmp_path, text, message):
    (tmp_path / "c").write_text(text)
    with pytest.raises(InputError, match=message):
        read_captions(tmp_path / "c")
