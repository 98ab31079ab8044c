"""A YOLO dataset's classes and labels, as Ultralytics, CVAT, Label Studio and others save them."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.files import expecting, read_text, read_yaml
from cvae_grounding.core.io.folders import find_files
from cvae_grounding.core.io.pictures import PICTURE_SUFFIXES, upright_size
from cvae_grounding.core.samples import Instances
from cvae_grounding.data.formats.coco import Entry
from cvae_grounding.data.formats.own.names import SPLITS

_NAME_LISTS = ("obj.names", "classes.txt", "labels/classes.txt")
_SPLIT = "|".join(SPLITS)
# A folder that is no part of a picture's name, as in labels/train, valid/images or obj_train_data.
_LAYOUT = re.compile(rf"labels|images|({_SPLIT})\d*|obj_({_SPLIT})_data", re.IGNORECASE)
_NO_LABELS = re.compile(
    rf"classes|{_SPLIT}|readme.*", re.IGNORECASE
)  # unless a picture is so named
_BOX_FIELDS = (4, 5)  # after the class; the fifth is a confidence
_LARGEST_FRACTION = 1.5  # a box may stick out of its picture


def read_data_yaml(path: Path) -> dict[str, Any]:
    """A YOLO dataset's `data.yaml`. Its `names` may be a list or a mapping, and become a list."""
    with expecting(path, "a YOLO dataset's data.yaml"):
        data = read_yaml(path)
        return {**data, "names": [str(data["names"][n]) for n in range(len(data["names"]))]}


def read_yolo(path: Path) -> tuple[list[str], list[Entry]]:
    """The classes, and each picture that has a label file. `path` is the folder or its YAML."""
    folder = path if path.is_dir() else path.parent
    names = _names(folder) if path.is_dir() else read_data_yaml(path)["names"]
    pictures = {_place(name): file for name, file in find_files(folder, PICTURE_SUFFIXES).items()}
    entries = []
    for relative, file in find_files(folder, {".txt"}).items():
        name, split = place = _place(relative)
        is_aside = "/" not in relative or file.name in _NAME_LISTS
        if place in pictures or not (is_aside and _NO_LABELS.fullmatch(name)):
            size = upright_size(pictures[place]) if place in pictures else None
            entries.append(Entry(str(file), name, size, split, _instances(file, len(names))))
    return names, entries


def _names(folder: Path) -> list[str]:
    for place in (folder, folder.parent) if folder.name == "labels" else (folder,):
        configs = sorted([*place.glob("*.yaml"), *place.glob("*.yml")])
        configs = [file for file in configs if re.search("^names:", read_text(file), re.MULTILINE)]
        if len(configs) > 1:
            raise InputError(f"{place}: has {configs[0].name} and {configs[1].name}. Name one.")
        if configs:
            return list(read_data_yaml(configs[0])["names"])
        for file in filter(Path.is_file, (place / name for name in _NAME_LISTS)):
            return [line.strip() for line in read_text(file).rstrip().split("\n")]
    raise InputError(
        f"{folder}: has no data.yaml, classes.txt or obj.names, so its classes are unknown. Name "
        "the whole YOLO folder, or a COCO file."
    )


def _place(relative: str) -> tuple[str, str | None]:
    """A picture's name and split, from its path or its label file's."""
    *folders, stem = relative.split("/")
    split = None
    while folders and (match := _LAYOUT.fullmatch(folders[0])):
        split = SPLITS.get((match[1] or match[2] or "").lower(), split)
        del folders[0]
    return "/".join([*folders, stem]), split


def _instances(file: Path, classes: int) -> Instances:
    rows = np.array(list(_rows(file, classes))).reshape(-1, 5)
    return Instances(rows[:, 0].astype(int), rows[:, 1:], np.zeros(len(rows), bool))


def _rows(file: Path, classes: int) -> Iterator[list[float]]:
    """A class and the edges of a box, or of the box around a polygon."""
    for number, line in enumerate(read_text(file).split("\n"), 1):
        if not line.strip():
            continue
        with expecting(f"{file}, line {number}", "a YOLO label"):
            kind, *values = map(float, line.split())
            if kind not in range(classes):
                raise ValueError(f"its class is {kind:g}, but the last is {classes - 1}")
            if len(values) in _BOX_FIELDS:
                centre, sides = np.reshape(values[:4], (2, 2))
                points = np.array([centre - sides / 2, centre + sides / 2])
            elif len(values) > max(_BOX_FIELDS) and len(values) % 2 == 0:
                points = np.reshape(values, (-1, 2))
            else:
                raise ValueError(f"{len(values)} numbers are neither a box nor a polygon")
            if not (np.abs(points) <= _LARGEST_FRACTION).all():
                raise ValueError("its numbers are not fractions of the picture")
        yield [kind, *points.min(0), *points.max(0)]
