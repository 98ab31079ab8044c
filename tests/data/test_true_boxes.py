"""True boxes, in the layouts that labelling tools save."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import cvae_grounding as cg
from cvae_grounding.data.true_boxes import read_true_boxes
from tests.yard import CLASSES

PICTURES = {"a": [0, None, 2], "trip/b 1": [1], "empty": [None]}
A = "0 0.125 0.5 0.2083333 0.8333333\n2 0.625 0.5 0.2083333 0.8333333\n"
B = "1 0.125 0.5 0.2083333 0.8333333"
B_POLYGON = "1 0.0208333 0.0833333 0.2291667 0.0833333 0.1 0.9166667\n"
NAMES = "\n".join(CLASSES) + "\n"
YOLO = {
    "Ultralytics": {
        "data.yaml": "path: ../x\nnames:\n  0: remote\n  1: Stop_Sign\n  2: dog\n",
        "labels/train/a.txt": A,
        "labels/val/trip/b 1.txt": B_POLYGON,
        "labels/train/empty.txt": "",
        "train.txt": "images/train/a.png\n",
    },
    "CVAT": {
        "obj.names": NAMES,
        "obj.data": "classes = 3\n",
        "train.txt": "data/obj_train_data/a.png\n",
        "obj_train_data/a.txt": A,
        "obj_train_data/trip_b_1.txt": B,
        "obj_train_data/empty.txt": "",
    },
    "Label Studio": {
        "classes.txt": NAMES,
        "notes.json": "{}",
        "labels/0a1b2c3d-a.txt": A,
        "labels/9f8e7d6c__b 1.txt": B,
        "labels/00ff00ff-empty.txt": "\n",
    },
    "Roboflow": {
        "data.yaml": f"nc: 3\nnames: {list(CLASSES)}\n",
        "README.roboflow.txt": "This dataset was exported.",
        "train/labels/a_png.rf.0c9f3e.txt": A,
        "valid/labels/trip_b_1_png.rf.77aa01.txt": B,
        "test/labels/empty_png.rf.5d5d5d.txt": "",
    },
    "LabelImg, on Windows": {
        "classes.txt": "\ufeff" + NAMES.replace("\n", "\r\n"),
        "a.txt": A.replace("\n", " 0.93\r\n"),
        "trip/b 1.txt": B,
        "empty.txt": "",
    },
}


@pytest.fixture
def coco(yard, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return yard.write(tmp_path, PICTURES)


def read(path):
    return read_true_boxes(Path(path), cg.FeatureStore("features.h5"))


def as_coco(coco):
    Path("changed.json").write_text(json.dumps(coco))
    return read("changed.json")


def as_yolo(files):
    for name, text in files.items():
        (path := Path("yolo", name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
    return read("yolo")


def assert_right(boxes):
    assert boxes.classes == CLASSES
    assert {name: own.classes.tolist() for name, own in boxes.pictures.items()} == {
        name: [kind for kind in kinds if kind is not None] for name, kinds in PICTURES.items()
    }
    edges = np.concatenate([boxes.pictures[name].edges for name in PICTURES]) * [240, 60, 240, 60]
    expected = [[5, 5, 55, 55], [125, 5, 175, 55], [5, 5, 55, 55]]
    assert edges == pytest.approx(np.array(expected), abs=0.01)


@pytest.mark.parametrize("tool", YOLO)
def test_yolo_folders(coco, tool):
    assert_right(boxes := as_yolo(YOLO[tool]))
    assert boxes.splits.get("trip/b 1") == {"Ultralytics": "val", "Roboflow": "val"}.get(
        tool, "train" if tool == "CVAT" else None
    )


def test_coco_files(coco):
    assert_right(read("boxes.json"))
    coco["images"][0]["file_name"] = "images\\1\\0a1b2c3d-a.png"
    coco["categories"] = [{"id": 9, "name": "things", "supercategory": "none"}] + [
        category | {"supercategory": "things"} for category in reversed(coco["categories"])
    ]
    coco["annotations"][0] |= {"bbox": [], "segmentation": [[5, 5, 55, 5, 30, 55]]}
    coco["annotations"][1] |= {"bbox": [175, 55, -50, -50], "image_id": "0"}
    coco["annotations"].append({"image_id": 2, "category_id": 1, "bbox": [9, 9, 0, 0]})
    assert_right(as_coco(coco))


@pytest.mark.parametrize("format", ["coco", "yolo"])
def test_what_export_wrote_comes_back(coco, cli, format):
    cli("predict", "features.h5", "--untrained", "--classes=boxes.json", "--pictures=photos")
    cg.export("predictions", format, "labels")
    assert_right(read("labels"))


@pytest.mark.parametrize(
    ("part", "change", "message"),
    [
        ("images", {"file_name": "z.png"}, r"1 of its 3 pictures are not in features.h5 \('z.png'"),
        ("images", {"width": 480}, r"image 0: its picture has the size \(480, 60\)"),
        ("images", {"file_name": "empty.jpg"}, "is about 'empty', as changed.json, image 0 is"),
        ("images", {"id": 1}, "have the same id"),
        ("annotations", {"category_id": 7}, "annotation 1: .* category_id 7 is not listed"),
        ("annotations", {"bbox": [0, 0, 900, 9]}, "far outside its picture"),
        ("annotations", {"bbox": [0, 0, float("nan"), 9]}, "lacks a number"),
        ("annotations", {"bbox": [0.1, 0.1, 0.5, 0.5]}, "look like fractions"),
        ("categories", {"name": "?"}, "has no word"),
        ("categories", {"name": None}, "has no name"),
    ],
)
def test_a_coco_file_that_does_not_fit_is_refused(coco, part, change, message):
    coco[part][0] |= change
    with pytest.raises(cg.InputError, match=message):
        as_coco(coco)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("3 0.5 0.5 0.1 0.1", "its class is 3, but the last is 2"),
        ("0 120 30 50 50", "not fractions"),
        ("0 0.5 0.5 0.1", "neither a box nor a polygon"),
        ("dog 0.5 0.5 0.1 0.1", "not a YOLO label"),
    ],
)
def test_a_wrong_yolo_line_is_named(coco, line, message):
    with pytest.raises(cg.InputError, match=f"a.txt, line 2: .*{message}"):
        as_yolo({"classes.txt": NAMES, "a.txt": f"{B}\n{line}"})


def test_yolo_labels_of_a_resized_picture_or_unknown_classes_are_refused(coco):
    with pytest.raises(cg.InputError, match="its classes are unknown"):
        as_yolo({"labels/a.txt": A})
    shutil.copytree("photos", "yolo/images")
    assert list(as_yolo({"classes.txt": NAMES}).pictures) == ["a"]  # the others have no label file
    Image.new("RGB", (640, 640)).save("yolo/images/a.png")
    with pytest.raises(cg.InputError, match=r"has the size \(640, 640\)"):
        read("yolo")
