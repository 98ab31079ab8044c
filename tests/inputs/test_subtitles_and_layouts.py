"""Transcripts and datasets, as other programs write them, read alike in every command."""

import json
import shutil
from pathlib import Path

import pytest

from cvae_grounding import CaptionsDataModule
from tests.media import write_pictures, write_video
from tests.training.runs import read_json

WHISPER = [(0, 3, "a ball rolls"), (3, 7, "a box stands")]
TRANSCRIPTS = {
    "ass-subtitles/clip.ass": [(0.75, 3.5, "a ball rolls slowly"), (5, 7, "a box stands")],
    "srt-times-without-fraction/clip.srt": [(1, 3, "a ball rolls"), (4, 6, "a box stands")],
    "whisper-json/clip.json": WHISPER,
    "whisper-tsv/clip.tsv": WHISPER,
    "youtube-rolling-captions/clip.en.vtt": [
        (0.2, 2.5, "a red ball rolls"),
        (2.5, 5, "past a green box"),
        (5, 7.49, "and hits a wall"),
    ],
}
REGIONS = {"11": ["a red ball", "a green box"], "12": ["a blue ball", "an orange box"]}
IMAGE_FOLDER = {
    "test/0001": ["a cup"],
    "test/0002": ["a wall"],
    "train/0001": ["a ball"],
    "train/0002": ["a box"],
}


@pytest.fixture
def predict(cli, detector):
    """Returns the lines of the predictions, or the message of a refusal."""

    def run(source, *args, status=0):
        flags = "--untrained", "--detector", detector, "--no_mp4"
        said = cli("predict", source, *flags, *args, status=status).err
        path = Path("predictions/predictions.jsonl")
        return said if status else list(map(json.loads, path.read_text().splitlines()))

    return run


def captions_of(lines):
    found = {}
    for line in lines:
        found.setdefault(line["id"], []).append(line["caption"])
    return found


def trained_on(split="all", **options):
    samples = CaptionsDataModule(".", min_count=1, **options).usable(split)
    return {sample.id: [" ".join(one.tokens) for one in sample.sentences] for sample in samples}


@pytest.mark.parametrize("path", TRANSCRIPTS)
def test_a_transcript(case, predict, extract, path):
    (folder, name), cues = path.split("/"), TRANSCRIPTS[path]
    case(folder)
    expected = {f"clip_segment_0{n}": [text] for n, (_, _, text) in enumerate(cues)}
    lines = predict("clip.mp4", "--captions", name, "--fps=1")
    assert captions_of(lines) == expected
    for line, (start, end, _) in zip(lines, cues, strict=True):
        assert all(start <= point["seconds"] <= end for point in line["words"][0]["track"])
    extract("clip.mp4", "--captions", name, "--fps=1")
    assert trained_on() == trained_on(captions=name) == expected
    assert [s.span for s in CaptionsDataModule(".").usable("all")] == [cue[:2] for cue in cues]


def test_whispers_ids_are_no_videos(case, predict):
    case("whisper-json")
    Path("videos").mkdir()
    for name in "12":
        write_video(Path(f"videos/{name}.mp4"), seconds=8)
    assert "named after none of the videos" in predict("videos", "--captions=clip.json", status=2)
    shutil.copy("clip.json", "2.json")
    lines = predict("videos", "--captions=2.json", "--fps=1")
    assert [line["id"] for line in lines] == ["2_segment_00", "2_segment_01"]


def test_subtitles_go_to_the_video_and_not_its_thumbnail(case, predict, extract):
    case("thumbnail-beside-video")
    Path("downloads/clip [x1].info.json").write_text('{"id": "x1", "description": "Subscribe"}')
    Path("downloads/clip [x1].en.srt").rename("subtitles.srt")
    shutil.copy("subtitles.srt", "downloads/clip [x1].en.srt")
    for captions in ("downloads", "subtitles.srt"):
        (line,) = predict("downloads", "--captions", captions, "--fps=1")
        assert (Path(line["source"]).suffix, line["caption"]) == (".mp4", "a ball rolls")
    extract("downloads", "--captions=downloads")
    assert trained_on(captions="downloads") == {"clip [x1]_segment_00": ["a ball rolls"]}
    said = predict("downloads/clip [x1].webp", "--captions=subtitles.srt", status=2)
    assert "which a picture cannot have" in said


def test_an_image_folder(case, predict, extract, fit):
    case("imagefolder-metadata")
    train = {name: texts for name, texts in IMAGE_FOLDER.items() if "train" in name}
    for captions in ("data/train/metadata.jsonl", "data/train"):
        assert captions_of(predict("data", "--captions", captions)) == train
    assert captions_of(predict("data", "--captions=data")) == IMAGE_FOLDER
    assert "in another folder" in predict("data/test", "--captions=data/train", status=2)
    extract("data", "--captions=data")
    assert (trained_on(), trained_on("train")) == (IMAGE_FOLDER, train)
    assert "2 train, 0 val, 2 test" in fit("--data.min_count=1").err


@pytest.mark.parametrize(
    ("folder", "name", "fields", "expected"),
    [
        (
            "llava-conversations",
            "chat.json",
            None,
            {"a": ["a ball beside a box"], "b": ["a cup near a wall"]},
        ),
        ("visual-genome-regions", "regions.json", None, REGIONS),
        ("visual-genome-regions", "regions.json", "caption=phrase", REGIONS),
    ],
)
def test_nested_captions(case, predict, extract, folder, name, fields, expected):
    case(folder)
    flags = ["--captions", name, *(["--fields", fields] if fields else [])]
    assert captions_of(predict("photos", *flags)) == expected
    extract("photos", *flags)
    assert trained_on(captions=name, fields=fields) == expected


def test_row_numbers_stop_every_command(predict, extract):
    write_pictures(Path("photos"), ["1.png", "2.png", "3.png"])
    Path("captions.csv").write_text("id,caption\n0,A dog\n1,A cat\n2,A cow\n")
    assert "only number the rows" in predict("photos", "--captions=captions.csv", status=2)
    assert "only number the rows" in extract("photos", "--captions=captions.csv", status=2).err


def test_cvat_finds_the_tracks(case, cli, predict):
    case("coco-tracks-for-cvat")
    predict("clip.mp4", "--caption=a ball", "--fps=1")
    cli("export", "predictions", "--format=coco", "--output=labels.json", "--min_confidence=0")
    labels = read_json("labels.json")["annotations"]
    assert {label["attributes"]["track_id"] for label in labels} == {labels[0]["track_id"]}
