"""No caption is lost, joined, cut or put on another picture in silence."""

import logging
from pathlib import Path

import pytest

from cvae_grounding import CaptionsDataModule, FeatureStore, InputError
from cvae_grounding.core.io.videos import Video
from cvae_grounding.data.formats.own.samples import read_captions
from cvae_grounding.data.formats.own.summary import report_captions


def texts(samples):
    return {s.id: [" ".join(one.tokens) for one in s.sentences] for s in samples}


THREE = {"a": ["a dog", "a brown dog", "a pup"]}
TWO_EACH = {"a": ["a dog runs", "a cat sits"], "b": ["a cow eats", "a hen pecks"]}
UNQUOTED = {"a": ["stop sign"], "b": ["a dog"], "c": ["a pizza of 12"], "d": ["a cat"]}
SCRIPTS = {"a": ["एक कुत्ता दौड़ता है"], "b": ["สุนัขวิ่ง"], "c": ["כלב רץ"]}
QUOTED = {"100": ["two men in a yard", "open is on a sign"]}


@pytest.mark.parametrize(
    ("folder", "name", "expected"),
    [
        ("captions-lost-or-joined", "repeated-column.csv", THREE),
        ("captions-lost-or-joined", "numbered-columns.csv", THREE),
        ("captions-lost-or-joined", "list-in-a-cell.csv", TWO_EACH),
        ("captions-lost-or-joined", "open-quote.tsv", UNQUOTED),
        ("captions-lost-or-joined", "other-scripts.csv", SCRIPTS),
        ("csv-from-excel", "captions.csv", {"a": ["a dog 's bowl in a café"]}),
        ("quote-in-a-pipe-file", "captions.csv", QUOTED),
    ],
)
def test_every_caption_is_read_whole(case, folder, name, expected):
    assert texts(read_captions(case(folder) / name).samples) == expected


def test_a_doubtful_line_is_named(case, caplog):
    report_captions(read_captions(case("captions-lost-or-joined") / "misspelt-key.jsonl"))
    shown = "line 2, which has only `id`, `captoin`"
    assert any(shown in r.message for r in caplog.records if r.levelno == logging.WARNING)


def test_a_caption_that_a_comma_may_have_cut_is_refused(case):
    with pytest.raises(InputError, match=r"line 2: .* 'A dog' and 'leaping on sand'"):
        read_captions(case("captions-lost-or-joined") / "unquoted-comma.csv")


@pytest.mark.parametrize("column", ["img_path", "img_name", "image_file_name", "photo_id", "x"])
def test_row_numbers_are_not_taken_for_pictures(case, column):
    path = case("captions-on-the-wrong-picture") / "row-numbers.csv"
    path.write_text(path.read_text().replace("img_path", column))
    found = texts(read_captions(path, ["0001", "0002", "0003"]).samples)
    assert found == {"0001": ["a cat"], "0002": ["a cow"], "0003": ["a dog"]}


@pytest.mark.parametrize(
    ("name", "ids"), [("two-folders.csv", ["001"]), ("two-extensions.csv", ["a", "b"])]
)
def test_two_pictures_never_become_one(case, name, ids):
    with pytest.raises(InputError, match=r"line 3: .* are different files"):
        read_captions(case("captions-on-the-wrong-picture") / name, ids)


@pytest.mark.parametrize(
    ("folder", "name", "counts"),
    [
        ("layout-karpathy-json", "captions.json", [1, 1, 1, 1]),
        ("layout-name-to-captions", "captions.json", [2, 2]),
        ("layout-numbered-caption-columns", "captions.csv", [3, 3]),
        ("layout-records-under-data", "captions.json", [1, 1]),
        ("layout-text-beside-each-picture", "photos", [1, 1]),
        ("pipe-file-with-broken-row", "captions.csv", [2, 1]),
    ],
)
def test_layouts_of_pictures(case, extract, folder, name, counts):
    case(folder)
    said = extract("photos", "--captions", name).err
    assert f"{len(counts)} pictures, {sum(counts)} captions" in said
    assert "passed over" not in said
    samples = CaptionsDataModule(".").usable("all")
    assert [(s.id, len(s.sentences)) for s in samples] == [
        (f"p{n}", count) for n, count in enumerate(counts)
    ]


def test_karpathys_restval_is_for_training(case):
    splits = read_captions(case("layout-karpathy-json") / "captions.json").splits
    assert sorted(splits.values()) == ["test", "train", "train", "val"]


@pytest.mark.parametrize(
    ("folder", "name", "spans", "last_word"),
    [
        ("layout-narration-csv", "captions.csv", [(0, 1.5), (1.5, 3.75)], "tray"),
        ("layout-timed-sentences-json", "captions.json", [(0, 2), (2, 4)], "shelf"),
        ("layout-webvtt", "yard.vtt", [(0, 2), (2, 4)], "shelf"),
    ],
)
def test_layouts_of_videos(case, extract, folder, name, spans, last_word):
    case(folder)
    assert "2 segments of 1 video" in extract("videos", "--segments", name, "--captions", name).err
    samples = CaptionsDataModule(".").usable("all")
    assert [s.id for s in samples] == list(FeatureStore("features.h5").ids)
    assert [s.span for s in samples] == spans
    assert samples[1].sentences[0].tokens[-1] == last_word


@pytest.mark.parametrize(
    ("name", "spans"), [("seconds.csv", [0, 2, 2, 4]), ("milliseconds.csv", [1.5, 4.5])]
)
def test_times_are_read_in_their_unit(case, extract, name, spans):
    case("segment-times")
    extract("v.mp4", "--segments", name)
    store = FeatureStore("features.h5")
    with Video("v.mp4") as video:
        found = [at * video.duration for n in store.ids for at in store.read(n).position[2:]]
    assert found == pytest.approx(spans, abs=1e-4)


def test_times_never_go_unused(case, extract):
    case("segment-times")
    assert "Wrote 2 samples" in extract("v.mp4", "--captions", "seconds.csv", output="a.h5").out
    Path("odd.csv").write_text("id,von,bis\nv.mp4,0,2\nv.mp4,2,4\n")
    assert "no times were found" in extract("v.mp4", "--segments", "odd.csv", status=2).err
    Path("frames.csv").write_text("id,start_frame,end_frame,caption\nv.mp4,1,9,A dog\n")
    assert "may hold the captions' times" in extract("v.mp4", "--captions=frames.csv", status=2).err
    extract("v.mp4", "--captions=frames.csv", "--fields=start=", output="b.h5")
    named = extract("v.mp4", "--segments", "odd.csv", "--fields", "start=von,end=bis")
    assert "Wrote 2 samples" in named.out


def test_a_stray_id_is_listed_and_can_be_skipped(case, extract, fit):
    case("token-file-with-stray-id")
    assert "'gone.jpg.1'" in extract("photos", "--captions", "captions.txt").err
    with pytest.raises(InputError, match=r"no features .*gone\.jpg\.1"):
        CaptionsDataModule(".").usable("all")
    assert "Saved" in fit("--data.skip_missing=true").out


def test_fields_are_listed_and_can_be_named(case, extract, fit):
    case("bf16-fit-on-avx2-cpu")
    path = Path("captions.csv")
    path.write_text(path.read_text().replace("id,caption", "Foto,Bildtext"))
    assert "`Foto`, `Bildtext`" in extract("photos", "--captions", path, status=2).err
    extract("photos", "--captions", path, "--fields", "caption=Bildtext")
    assert "caption=FIELD" in fit(status=2).err
    said = fit("--data.fields=id=Foto,caption=Bildtext").err.splitlines()
    assert said[:4] == [
        f"Read {path.absolute()}: a table with commas, in UTF-8.",
        "  Fields: id from `Foto`; caption from `Bildtext`",
        "  6 pictures, 6 captions. It names no splits, so they go by id: 4 train, 1 val, 1 test.",
        "  Example: 'p0' is captioned 'A goat stands by a gate'",
    ]
