"""`predict --classes` and `Grounder.detect`."""

import json
from pathlib import Path

import numpy as np
import pytest

import cvae_grounding as cg
from benchmarks.commands import read_lines
from cvae_grounding.core.timing import Timing
from tests import balls
from tests.media import write_video
from tests.pages import Page
from tests.yard import CLASSES, box_at

REMOTE, SIGN, DOG = range(3)


@pytest.fixture(scope="module")
def model(yard):
    return cg.untrained(yard.extractor)


def found(result):
    return [(word.label, [round(edge) for edge in word.box]) for word in result.words]


def test_every_instance_gets_a_box_and_an_absent_class_none(yard, model):
    result = model.detect(yard.features([SIGN, None, SIGN, REMOTE], seen=[1, 0, 0, 1]), CLASSES)
    expected = [("remote", box_at(3)), ("Stop_Sign", box_at(0)), ("Stop_Sign", box_at(2))]
    assert found(result) == expected
    assert result.words[1].confidence > result.words[2].confidence > 0.5
    assert [result.written[slice(*word.span)] for word in result.words] == [n for n, _ in expected]
    assert not model.detect(yard.features([None, SIGN]), ["dog"]).words


def test_an_instance_is_no_double_no_part_and_no_box_around_several(yard, model):
    around, double, part = [0, 0, 119, 59], np.add(box_at(0), 1), box_at(1, inset=15)
    photo = yard.features([DOG] * 5, [around, box_at(0), double, box_at(1), part], [1, 1, 0, 1, 0])
    assert sorted(found(model.detect(photo, ["dog"]))) == [("dog", box_at(0)), ("dog", box_at(1))]


def test_a_class_takes_the_instances_of_all_its_names(yard, model):
    result = model.detect(yard.features([DOG, SIGN, REMOTE]), {"dog": ["remote"]})
    assert sorted(found(result)) == [("dog", box_at(0)), ("dog", box_at(2))]


def test_a_threshold_only_leaves_instances_out(yard, model):
    photos = [yard.features([DOG, DOG], seen=[0, -2.5]), yard.features([DOG], seen=-3)]
    usual, all_ = (model.detect(photos, ["dog"], min_confidence=least) for least in (0.25, 0))
    assert [len(result.words) for result in (*usual, *all_)] == [1, 0, 2, 1]
    assert all_[0].confident(0.25).words == usual[0].words


def test_members_are_the_instances_and_each_has_its_own_confidence(yard, model):
    photo = yard.features([DOG, None, DOG], seen=[0, 0, -2])
    (group,) = model.ground(photo, "two dogs").words
    instances = model.detect(photo, ["dog"], min_confidence=0.02).words
    assert sorted(group.members) == sorted(word.box for word in instances)
    first, second = (member.confidence for member in sorted(group.members))
    assert first > second > instances[1].confidence  # the caption says that it is there
    (again,) = cg.Result.from_line(model.ground(photo, "two dogs").to_line()).words
    assert [m.confidence for m in sorted(again.members)] == pytest.approx([first, second], abs=1e-4)


def test_in_a_video_each_instance_is_a_track_in_every_shot(yard, model):
    frames = np.repeat(range(4), 2)
    boxes = [np.add(box_at(place), 2 * frame) for frame in range(4) for place in (0, 2)]
    timing = Timing((0.0, 0.5, 1.0, 1.5), (0, 0, 0, 1), 25)
    clip = yard.features([DOG] * 8, boxes, frames=frames, frame_count=4, timing=timing)
    tracks = [word.track for word in model.detect(clip, CLASSES).words]
    assert sorted([point.box[0] for point in track] for track in tracks) == [
        *([5, 7, 9], [11]),
        *([125, 127, 129], [131]),
    ]


def test_features_of_another_detector_are_refused(tmp_path):
    photo = cg.Features((9, 9), np.array([[0, 0, 8, 8]]), np.ones((1, 1)))
    model = cg.untrained(balls.write_store(tmp_path / "features.h5", {"photo": photo}))
    with pytest.raises(cg.InputError, match="cannot look for classes"):
        model.detect(photo, ["ball"])


def test_export_needs_no_second_list_and_keeps_the_ids(cli, yard, tmp_path):
    coco = yard.write(tmp_path, {"a": [SIGN, REMOTE, SIGN], "empty": [None]}, seen=-1.2)
    cli("predict", "features.h5", "--untrained", "--classes=boxes.json", "--pictures=photos")
    cli("export", "predictions", "--format=coco", "--output=labels.json")
    labels = json.loads(Path("labels.json").read_text())
    assert [(c["id"], c["name"]) for c in labels["categories"]] == list(enumerate(CLASSES))
    assert [image["file_name"] for image in labels["images"]] == [
        "photos/a.png",
        "photos/empty.png",
    ]
    ours, true = (
        {(a["category_id"], *a["bbox"]) for a in f["annotations"]} for f in (labels, coco)
    )
    assert ours == true
    page = Page(Path("predictions/report.html").read_text())
    assert (len(page.of_class("word")), len(page.of_class("box"))) == (2, 2 * 3)  # at rest, and lit
    cg.export("predictions", "coco", "signs.json", categories={"sign": ["stop sign"]})
    assert len(json.loads(Path("signs.json").read_text())["annotations"]) == 2


def test_a_video_file_gives_tracks_frames_and_an_mp4(cli, detector, tmp_path):
    write_video(tmp_path / "v.mp4", seconds=1)
    Path("classes.txt").write_text("toaster\n<b>\n")
    flags = "--untrained", f"--detector={detector}", "--classes=classes.txt", "--fps=2"
    cli("predict", "v.mp4", *flags, "--min_confidence=0")
    (line,) = read_lines(Path("predictions/predictions.jsonl"))
    assert {word["label"] for word in line["words"]} <= {"toaster", "<b>"}
    assert Path("predictions", line["video"]).is_file()
    summary = cg.export("predictions", "yolo", "yolo", min_confidence=0)
    assert summary.pictures == 2
    assert summary.kept.total() == sum(len(word["track"]) for word in line["words"])


def test_classes_do_not_go_with_captions(cli):
    error = cli("predict", "a.jpg", "--untrained", "--classes=c", "--caption=a dog", status=2).err
    assert "--classes does not go with captions" in error
