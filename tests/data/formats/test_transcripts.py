"""Subtitles, and the other files that are named after their video."""

import json
import logging

import pytest

from cvae_grounding import InputError
from cvae_grounding.data.formats.own.samples import read_captions
from tests.data.formats import layouts

CUES = [(1, 3.5, "A ball rolls"), (4, 6, "Room 101")]
SEGMENTS = [{"start": start, "end": end, "text": f" {text}"} for start, end, text in CUES]
NUMBERED = [{"id": n, "seek": 0} | one | {"tokens": [7, 8]} for n, one in enumerate(SEGMENTS)]
WHOLE = " A ball rolls Room 101"
WORDS = [{"text": "A", "word": "A", "start": 1, "end": 2}]
EVENTS = "[Script Info]\n\n[Events]\nFormat: {}, Start, End, Style, Name, L, R, V, Effect, Text\n"
TTML = (
    '<?xml version="1.0"?>\n<tt xmlns="http://www.w3.org/ns/ttml"><body><div>{}</div></body></tt>'
)

FILES = {
    "voices.vtt": """WEBVTT - a title

STYLE
::cue { color: red }

first
00:01.000 --> 00:03.50 line:0
<v Anna Lee>A <c.red>ball</c>&nbsp;<ruby>rolls<rt>rollz</rt></ruby>

NOTE the cat is at 00:03.600, and
the dog at 00:03.700

00:03.500 --> 00:04.000

second cue
00:04.000 --> 00:06.000
Room
101

NOTE
the end
""",
    "bare.vtt": "WEBVTT\n00:01.000 --> 00:03.500\nA ball rolls\n\n00:04.0 --> 00:06.0\nRoom\n101",
    "odd-times.srt": "1\n0:0:1 -> 0:0:3.5\nA ball rolls\n\n2\n00:04-->00:00:06:000 X1:4\nRoom 101",
    "cramped.srt": "1\n00:00:01,0 --> 00:00:03,5\nA ball rolls\n2\n00:00:04 --> 00:00:06\nRoom 101",
    "double-spaced.srt": layouts.srt(CUES).replace("\n", "\r\r\n"),
    "styled.srt": layouts.srt(CUES).replace("A ball", '{\\an8}<font color="red">A\nball</font>'),
    "youtube.sbv": "0:00:01.000,0:00:03.500\nA ball rolls\n\n0:00:04.000,0:00:06.000\nRoom 101\n",
    "fansub.ass": EVENTS.format("Layer")
    + r"""Comment: 0,0:00:00.00,0:00:01.00,A,,0,0,0,,A note
Dialogue: 0,0:00:01.00,0:00:03.50,A,Anna,0,0,0,,{\k20}A\h{check this}ball\Nrolls
Dialogue: 1,0:00:01.00,0:00:03.50,A,Anna,0,0,0,,{\blur2}A ball rolls
Dialogue: 0,0:00:02.00,0:00:03.00,A,,0,0,0,,{\pos(1,2)\p1}m 0 0 l 9 0 9 9
Dialogue: 0,0:00:04.00,0:00:06.00,A,,0,0,0,,{\p1}m 0 0 l 9 9{\p0}Room 101
""",
    "old.ssa": EVENTS.format("Marked")
    + "Dialogue: Marked=0,0:00:01.00,0:00:03.50,A,,0,0,0,,A ball rolls\n"
    + "Dialogue: Marked=0,0:00:04.00,0:00:06.00,A,,0,0,0,,Room 101\n",
    "broadcast.ttml": TTML.format(
        '<p begin="1s" end="3.5s">A ball<br/>rolls</p><p begin="4s" end="6s">Room 101</p>'
    ),
    "whisper.json": {"text": WHOLE, "segments": NUMBERED, "language": "en"},
    "whisper-words.json": {"text": WHOLE, "segments": [s | {"words": WORDS} for s in NUMBERED]},
    "whisper-silence.json": {"segments": [*SEGMENTS, {"start": 6, "end": 6, "text": ""}]},
    "openai.json": {"duration": 8.0, "text": WHOLE, "words": WORDS, "segments": NUMBERED},
    "whisperx.json": {"segments": SEGMENTS, "word_segments": WORDS},
    "job.json": {"id": "job-7", "name": "My talk", "segments": NUMBERED},
    "segments.json": NUMBERED,
    "pipeline.json": {
        "text": WHOLE,
        "chunks": [{"timestamp": [start, end], "text": text} for start, end, text in CUES],
    },
    "whisper-cpp.json": {
        "model": {"type": "base"},
        "params": {"model": "base.bin"},
        "transcription": [
            {"timestamps": {"from": layouts.clock(start, ","), "to": layouts.clock(end, ",")}}
            | {"offsets": {"from": start * 1000, "to": end * 1000}, "text": text, "tokens": WORDS}
            for start, end, text in CUES
        ],
    },
    "durations.json": [
        {"text": t, "start": start, "duration": end - start} for start, end, t in CUES
    ],
    "whisper.tsv": "start\tend\ttext\n1000\t3500\tA ball rolls\n4000\t6000\tRoom 101\n",
    "whisper-cpp.csv": 'start,end,speaker,text\n1000,3500,0," A ball rolls"\n4000,6000,1,Room 101',
    "resaved.csv": "Start;End;Text\n1000.0;3.5E+03;A ball rolls\n4000.0;6000.0;Room 101",
    "by-hand.csv": layouts.table([["My clip"], ["Start", "End", "Caption"], *CUES]),
    "numbered.csv": layouts.table(
        [["id", "start", "end", "text"], *((n, *cue) for n, cue in enumerate(CUES, 1))]
    ),
}


@pytest.fixture
def read(tmp_path):
    """Writes files, and gives each video's cues in the first of them or in their folder."""

    def run(files, videos=("clip",), fields=None, folder=False):
        for name, content in files.items():
            text = content if isinstance(content, str) else json.dumps(content)
            (tmp_path / name).write_text(text, "utf-8")
        path, found = tmp_path if folder else tmp_path / next(iter(files)), {}
        for sample in read_captions(path, videos, True, fields).samples:
            cues = [(*(sample.span or ()), one.text.strip()) for one in sample.sentences]
            found.setdefault(sample.id[:-11], []).extend(cues)
        return found

    return run


@pytest.mark.parametrize("name", FILES)
def test_every_kind_gives_the_same_cues(read, name):
    files, videos = {f"2.en.{name.rpartition('.')[2]}": FILES[name]}, ["0", "1", "2"]
    assert read(files, videos) == read(files, videos, folder=True) == {"2": CUES}
    if name != "job.json":  # whose `id` could be a video's
        assert read({name: FILES[name]}) == {"clip": CUES}


def test_the_words_of_a_cue_stay(read):
    texts = ["- ANNA: [sighs] a {red} ball", "3 < 4 and 5 > 2", "NOTE the time, 10:30", "42"]
    texts += ["10:30 -> 11:00", "from 1:02:03.4 to 1:02:05.1"]
    cues = [(n, n + 1, text) for n, text in enumerate(texts)]
    assert read({"a.srt": layouts.srt(cues)}) == {"clip": cues}
    assert read({"a.vtt": layouts.webvtt(cues)}) == {"clip": cues}


@pytest.mark.parametrize(
    ("shown", "spoken"),
    [
        (  # YouTube's, converted to SRT, with a line that is said twice
            [
                *((0, 1.99, " \ngo"), (1.99, 2, "go\n "), (2, 3.99, "go\ngo")),
                *(
                    (3.99, 4, "go\n "),
                    (4, 5.99, "go\na dog"),
                    (5.99, 6, " \n "),
                    (9, 10, "\na dog"),
                ),
            ],
            [(0, 2, "go"), (2, 4, "go"), (4, 5.99, "a dog"), (9, 10, "a dog")],
        ),
        (  # live television's
            [(0, 1, "a"), (1, 2, "a\nb"), (2, 3, "a\nb\nc"), (3, 4, "b\nc\nd")],
            [(0, 1, "a"), (1, 2, "b"), (2, 3, "c"), (3, 4, "d")],
        ),
        ([(0, 1, "<u>a</u> dog"), (1, 2, "a <u>dog</u>")], [(0, 2, "a dog")]),
        ([(0, 1, "Run"), (1, 2, "Run")], [(0, 1, "Run"), (1, 2, "Run")]),
        (
            [(0, 1, "Run"), (1, 2, "Run\nnow"), (2, 3, "Why")],
            [(0, 1, "Run"), (1, 2, "Run now"), (2, 3, "Why")],
        ),
    ],
)
def test_a_rolling_line_is_read_once_and_a_repeated_one_twice(read, shown, spoken):
    assert read({"clip.srt": layouts.srt(shown)}) == {"clip": spoken}


@pytest.mark.parametrize(
    ("text", "span"),
    [
        ("start,end,text\n0,30,A dog", (0, 30)),
        (layouts.srt([(0, 3000, "A dog")]), (0, 3000)),
        ("start (s),end (s),text\n0,3000,A dog", (0, 3000)),
        ("video,start,end,text\nclip,0,3000,A dog", (0, 3000)),
    ],
)
def test_other_files_count_seconds(read, text, span):
    assert read({"clip.csv": text}) == {"clip": [(*span, "A dog")]}


@pytest.mark.parametrize("column", ["id", "video", "Film"])
def test_rows_that_name_their_videos_are_no_transcript(read, column):
    files = {"soup.csv": f"{column},start,end,text\nsoup,0,1,A pot\ntea,1,2,A cup"}
    fields = "id=Film" if column == "Film" else None
    assert read(files, ["soup", "tea"], fields) == {
        "soup": [(0, 1, "A pot")],
        "tea": [(1, 2, "A cup")],
    }


def test_a_transcript_may_name_its_video(read):
    lines = [{"video": name, "text": WHOLE, "segments": NUMBERED} for name in ("a.mp4", "b.mp4")]
    videos = ["0", "1", "a", "b"]
    assert read({"x.json": lines[1]}, videos) == {"b": CUES}
    assert read({"x.jsonl": "\n".join(map(json.dumps, lines))}, videos) == {"a": CUES, "b": CUES}


def test_a_speakers_name_is_no_video(read):
    files = {"clip.csv": "name,start,end,text\nAnna,0,1,A dog"}
    assert read(files) == {"clip": [(0, 1, "A dog")]}


def test_the_fields_of_a_transcript_can_be_named_or_ignored(read):
    files = {"clip.csv": "file,von,bis,Zeile\nclip.wav,0,1,A dog"}
    assert read(files, fields="id=,start=von,end=bis,caption=Zeile") == {"clip": [(0, 1, "A dog")]}
    whole = {"clip": [("A ball rolls",), ("Room 101",)]}
    assert read({"clip.srt": layouts.srt(CUES)}, fields="start=,end=") == whole


def test_a_damaged_cue_does_not_join_the_one_before(read):
    text = FILES["cramped.srt"] + "\n3\n00:00:0x --> 00:00:09\nA cat\n\n4\nA dog"
    assert read({"clip.srt": text}) == {"clip": CUES}


def test_reading_ass_leaves_the_root_logger_alone(read, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    read({"clip.ass": FILES["fansub.ass"] + "\n[Fonts]\n"})
    assert not logging.root.handlers


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("1.srt", "1\n1 s --> 3 s\nA dog", "no subtitle with readable times"),
        (
            "1.ass",
            EVENTS.format("Layer") + "Dialogue: 0,soon,late,A,,0,0,0,,A dog",
            "not valid ASS",
        ),
        ("1.ass", "[Events]\nFormat: Start, End, Text\n", "ten usual columns"),
        ("1.ttml", "<tt><p>", "not valid TTML"),
        ("1.csv", "start,end,text\n0,300,A dog", "seconds or milliseconds"),
        ("1.json", {"chunks": [{"timestamp": [0, None], "text": "A dog"}]}, "`chunks` 0: .*`end`"),
        ("x.csv", "start,end,text\n0,3,A dog", "named after none of the videos"),
        ("x.csv", FILES["numbered.csv"], "only number the rows: their times follow"),
        ("1.csv", "Film,start,end,text\n1,0,3,A dog\ntea,0,3,A cup", "id=FIELD"),
    ],
    ids=range(9),
)
def test_refusals(read, name, content, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read({name: content}, ["1", "2", "tea"])


def test_numbers_may_name_videos(read):
    files = {"x.csv": "id,start,end,text\n1,0,3,A dog\n2,0,4,A cat"}
    assert read(files, ["1", "2"]) == {"1": [(0, 3, "A dog")], "2": [(0, 4, "A cat")]}
    files = {"x.json": {"segments": [{"id": 70, "start": 0, "end": 3, "text": "A dog"}]}}
    assert read(files, ["70", "80"]) == {"70": [(0, 3, "A dog")]}


def test_a_folder_of_transcripts(read):
    files = {f"a.{kind}": FILES[f"whisper.{kind}"] for kind in ("json", "tsv")}
    files |= {"a.txt": "A ball rolls\nRoom 101", "a.srt": layouts.srt(CUES)}
    files |= {"a.vtt": layouts.webvtt(CUES), "b.mp4.json": files["a.json"], "b.tsv": files["a.tsv"]}
    files |= {"b.info.json": {"chapters": [{"start_time": 0, "end_time": 9, "text": "Intro"}]}}
    files |= {"c.txt": "A cat", "c.json": [[1, 2]], "d.json": {"fps": 25}}
    assert read(files, list("abcd"), folder=True) == {"a": CUES, "b": CUES, "c": [("A cat",)]}
    with pytest.raises(InputError, match="Keep one of them"):
        read({"a.de.srt": layouts.srt([(1, 2, "Ein Ball")])}, list("abcd"), folder=True)
