import csv
import json
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image
from pycocotools.coco import COCO

import cvae_grounding as cg
from cvae_grounding.core.io.pictures import open_picture
from tests.balls import CROSSING, features_of, followed, write_clip, write_store
from tests.media import draw_picture, write_pictures
from tests.outputs.exporting.lines import RIGHT, coco, line, word

WHOLE = [0, 0, 95, 63]


def test_coco_yolo_and_csv_hold_the_same_boxes(cli, predictions):
    folder = predictions(
        line(word("a dog", WHOLE), word("a ball", RIGHT, 0.6), word("a hat", confidence=0.1)),
        line(name="b"),
    )
    for format, output in [("coco", "coco.json"), ("yolo", "yolo"), ("csv", "labels.csv")]:
        said = cli("export", folder, "--format", format, "--output", output, "--min_confidence=.5")
    assert ["hat", "0", "0", "1", "0"] in map(str.split, said.out.splitlines())
    assert "2 labels in 2 pictures" in said.out

    expected = [("dog", [0, 0, 96, 64]), ("ball", [56, 10, 40, 54])]
    file = COCO("coco.json")
    assert [
        (file.cats[a["category_id"]]["name"], a["bbox"]) for a in file.anns.values()
    ] == expected
    assert [image["file_name"] for image in file.imgs.values()] == ["photos/a.png", "photos/b.png"]

    data = yaml.safe_load(Path("yolo/data.yaml").read_text())
    assert data.keys() == {"train", "nc", "names"}  # two pictures are too few for a val split
    assert all(own["supercategory"] == own["name"] for own in file.cats.values())
    (image,) = Path("yolo/images").glob("*/a.png")
    rows = np.loadtxt(f"yolo/labels/{image.parent.name}/a.txt")
    boxes = np.c_[rows[:, 1:3] - rows[:, 3:] / 2, rows[:, 3:]] * [96, 64, 96, 64]
    classes = (data["names"][int(number)] for number in rows[:, 0])
    assert list(zip(classes, boxes.round(3).tolist(), strict=True)) == expected

    rows = csv.DictReader(Path("labels.csv").read_text().splitlines())
    edges = "x", "y", "width", "height"
    assert [(row["category"], [float(row[key]) for key in edges]) for row in rows] == expected


def test_coco_ids_names_and_splits_come_through_predict(cli, detector):
    write_pictures(Path("photos"), ["x/a.png", "b.png"])
    images = [
        {"cocoid": 391895, "filename": "x/a.png", "split": "val"},
        {"cocoid": 7, "filename": "b.png", "split": "restval"},
    ]
    captioned = [image | {"sentences": [{"raw": "A dog"}]} for image in images]
    Path("karpathy.json").write_text(json.dumps({"images": captioned}))
    cli("predict", "photos", "--untrained", "--detector", detector, "--captions=karpathy.json")
    found = coco("predictions", pictures="photos")["images"]
    assert [(own["id"], own["file_name"], own["split"]) for own in found] == [
        (391895, "x/a.png", "val"),
        (7, "b.png", "train"),
    ]
    assert [own["id"] for own in coco("predictions", split="train")["images"]] == [7]
    cg.export("predictions", "yolo", "yolo", min_confidence=0)
    copies = sorted(str(path) for path in Path("yolo").glob("images/*/*"))
    assert copies == ["yolo/images/train/b.png", "yolo/images/val/x_a.png"]


def test_without_its_picture_a_sample_goes_only_into_a_table(predictions):
    folder = predictions(line(word("a dog"), name="trip/a", source="features.h5"))
    for format in ("coco", "yolo"):
        with pytest.raises(cg.InputError, match=r"'trip/a' is not .* --pictures"):
            cg.export(folder, format, "out/labels")
    assert not Path("out/labels").exists()
    cg.export(folder, "csv", "labels.csv")
    assert Path("labels.csv").read_text().splitlines()[1].startswith("trip/a,")


def test_a_picture_is_one_even_if_a_video_model_grounded_it(predictions):
    track = [{"frame": 0, "box": RIGHT, "seconds": None, "confidence": 0.8}]
    (image,) = coco(predictions(line(word("a dog", RIGHT, track=track))))["images"]
    assert (image["file_name"], "frame" in image) == ("photos/a.png", False)


def test_stored_pictures_that_are_named_like_segments_keep_their_own_files(predictions):
    names = ["scan_segment_01", "scan_segment_02"]
    write_pictures(Path(), files := [f"{name}.png" for name in names])
    lines = (line(word("a dog"), name=n, source="features.h5", picture=f"{n}.png") for n in names)
    assert [image["file_name"] for image in coco(predictions(*lines))["images"]] == files


def turned(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    draw_picture().save(path, exif=exif)


def transparent(path):
    picture = Image.new("RGBA", (96, 64))
    picture.paste(draw_picture(size=(40, 40)))
    picture.save(path)


def twelve_bits(path):
    Image.fromarray(np.asarray(draw_picture().convert("L"), np.uint16) * 16).save(path)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.jpg", turned),
        ("a.png", transparent),
        ("a.png", twelve_bits),
        ("a.jpg", lambda path: draw_picture().convert("CMYK").save(path)),
        ("a.tiff", lambda path: draw_picture().save(path)),
    ],
)
@pytest.mark.parametrize("pictures", [None, "odd"])
def test_a_plain_reader_sees_what_the_detector_saw(predictions, name, write, pictures):
    Path("odd").mkdir()
    write(source := Path("odd", name))
    seen = open_picture(source)
    folder = predictions(line(word("a dog"), source=str(source), size=seen.size))
    (entry,) = coco(folder, pictures=pictures)["images"]
    assert (entry["width"], entry["height"]) == seen.size
    cg.export(folder, "yolo", "yolo")
    for path in (Path(pictures or ".", entry["file_name"]), *Path("yolo").glob("images/*/*")):
        with Image.open(path) as file:
            assert (file.mode, dict(file.getexif())) == ("RGB", {})
            assert np.abs(np.asarray(file, int) - np.asarray(seen)).mean() < 2


@pytest.mark.parametrize("caption", ["a ball rolls past a ball", "two balls"])
def test_a_video_gives_frames_with_track_ids(cli, caption):
    write_clip(Path("clip.mp4"), CROSSING)
    store = write_store(Path("features.h5"), {"clip_segment_00": features_of(CROSSING)})
    cli("predict", store, "--untrained", "--caption", caption, "--pictures=.", "--no_mp4")
    file, tracks = coco("predictions"), {}
    frames = {image["id"]: image for image in file["images"]}
    for label in file["annotations"]:
        (x, y, width, height), frame = label["bbox"], frames[label["image_id"]]
        point = cg.TrackPoint(0, (x, y, x + width - 1, y + height - 1), frame["seconds"])
        tracks.setdefault(label["track_id"], []).append(point)
        assert label["attributes"] == {"track_id": label["track_id"]}  # as CVAT reads it
        assert Image.open(frame["file_name"]).getpixel((x + width / 2, y + height / 2))[1] < 60
    assert sorted((followed(t, CROSSING), len(t)) for t in tracks.values()) == [
        ([0], 10),
        ([1], 10),
    ]
    cg.export("predictions", "yolo", "yolo", min_confidence=0)
    ids = {number for path in Path("yolo").glob("tracks/*/*") for number in np.loadtxt(path)[:, 5]}
    assert ids == set(tracks)


def test_names_stay_text(predictions):
    odd = ["no", "null", "1e3", "=cmd", "a: b"]
    folder = predictions(line(word("=1+1 dog"), name="../../@up", source="photos/a.png"))
    cg.export(folder, "yolo", "out/yolo", categories={own: [] for own in odd} | {"- x": ["dog"]})
    assert yaml.safe_load(Path("out/yolo/data.yaml").read_text())["names"] == [*odd, "- x"]
    assert [path.parts[:3] for path in Path().rglob("*.txt")] == [("out", "yolo", "labels")]
    cg.export(folder, "csv", "labels.csv", categories={"@dog": ["dog"]})
    (row,) = csv.DictReader(Path("labels.csv").read_text().splitlines())
    assert (row["category"], row["phrases"]) == ("'@dog", "'=1+1 dog")


@pytest.mark.parametrize(
    ("format", "output", "file"),
    [
        ("coco", "mine.json", "mine.json"),
        ("csv", "mine.csv", "mine.csv"),
        ("yolo", "yolo", "yolo/labels/train/a.txt"),
    ],
)
def test_it_can_be_repeated_but_replaces_a_correction_only_if_told_to(
    cli, predictions, format, output, file
):
    args = "export", predictions(line(word("a dog"), split="train")), "--format", format
    for _ in range(2):
        cli(*args, "--output", output)
    Path(file).write_text("corrected")
    assert "would be replaced" in cli(*args, "--output", output, status=2).err
    assert Path(file).read_text() == "corrected"
    cli(*args, "--output", output, "--overwrite")
    assert Path(file).read_text() != "corrected"


def test_it_does_not_replace_the_predictions(predictions):
    with pytest.raises(cg.InputError, match="the predictions themselves"):
        cg.export(
            predictions(line(word("a dog"))), "csv", "predictions/predictions.jsonl", overwrite=True
        )


def test_predictions_of_the_first_release_are_read_but_get_no_score(predictions):
    old = {key: value for key, value in word("dog").items() if key not in ("confidence", "phrase")}
    plain = {
        "id": "a",
        "source": "photos/a.jpg",
        "overlay": None,
        "caption": "a dog",
        "size": [96, 64],
    }
    folder = predictions(plain | {"words": [old | {"position": 1}]})
    (label,) = coco(folder)["annotations"]
    assert (label["bbox"], "score" in label) == ([0, 10, 40, 40], False)
    with pytest.raises(cg.InputError, match="have no `confidence`"):
        cg.export(folder, "coco", "sure.json")


@pytest.mark.parametrize(
    "bad",
    [
        [],
        {"id": "b"},
        line(word("a dog", [1, 2, 3])),
        line(word("a dog", [1, 2, 3, float("nan")])),
        line(word("a dog", confidence=80)),
        line(word("a dog"), size=[0, 0]),
        line(word("a dog"), start="soon"),
    ],
)
def test_a_bad_line_is_named_and_nothing_is_written(predictions, bad):
    with pytest.raises(cg.InputError, match=r"predictions\.jsonl, line 2"):
        coco(predictions(line(word("a dog")), bad))
    assert not Path("coco.json").exists()
