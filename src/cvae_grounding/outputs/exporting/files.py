"""The formats that are one file, which refers to its pictures by path: COCO's JSON, and CSV."""

import csv
import json
from collections.abc import Iterable, Iterator
from itertools import chain, count
from pathlib import Path
from typing import Any, TextIO

from cvae_grounding.core.io.files import inert
from cvae_grounding.outputs.exporting.dataset import Dataset

_INFO = {"description": "Boxes that cvae-grounding placed. They are model-labelled."}
_COLUMNS = (
    *("file_name", "id", "coco_id", "split", "picture_width", "picture_height"),
    *("category", "x", "y", "width", "height", "confidence", "phrases"),
    *("frame", "seconds", "track_id"),
)


def write_csv(dataset: Dataset, text: TextIO, root: Path) -> None:
    """A row for each label. File names are relative to `root`."""
    writer = csv.writer(text)
    writer.writerow(_COLUMNS)
    for sample, size, file, labels in dataset:
        name = _relative(file.source, root) if file.source else sample.file or sample.id
        for label in labels:
            row = (
                *(name, sample.id, sample.coco_id, sample.split, *size),
                *(label.category, *label.box, label.confidence, " | ".join(label.phrases)),
                *(file.frame, file.seconds, label.track_id),
            )
            writer.writerow(inert(cell) if isinstance(cell, str) else cell for cell in row)


def write_coco(dataset: Dataset, text: TextIO, root: Path, copies: Path) -> None:
    """File names are relative to `root`, and those of frames to the parent of `copies`."""
    ids, supercategories = _image_ids(dataset), dataset.categories.supercategories
    categories = (
        {"id": number, "name": name, "supercategory": supercategories.get(name, name)}
        for name, number in dataset.category_ids.items()
    )
    text.write(f'{{"info": {json.dumps(_INFO)}, "licenses": []')
    _write_list(text, "categories", categories)
    _write_list(text, "images", _images(dataset, ids, root, copies))
    _write_list(text, "annotations", _annotations(dataset, ids))
    text.write("}\n")


def _write_list(text: TextIO, key: str, entries: Iterable[dict[str, Any]]) -> None:
    """An entry at a time, each on a line, without its keys that have no value."""
    text.write(f',\n"{key}": [')
    for index, entry in enumerate(entries):
        known = {name: value for name, value in entry.items() if value is not None}
        text.write(f"{',' if index else ''}\n{json.dumps(known)}")
    text.write("\n]")


def _image_ids(dataset: Dataset) -> list[int | str]:
    """The user's COCO ids. A picture without one, or with another's, gets the next free number."""
    given = [image.sample.coco_id for image in dataset]
    unused = set(given) - {None}
    fresh = count(max((number for number in unused if isinstance(number, int)), default=0) + 1)
    ids: list[int | str] = []
    for coco_id in given:
        ids.append(coco_id if coco_id is not None and coco_id in unused else next(fresh))
        unused.discard(coco_id)
    return ids


def _images(
    dataset: Dataset, ids: list[int | str], root: Path, copies: Path
) -> Iterator[dict[str, Any]]:
    for image_id, (sample, size, file, _) in zip(ids, dataset, strict=True):
        assert file.source is not None
        path, is_frame = (
            copies / file.name if file.is_copied else file.source,
            file.frame is not None,
        )
        yield {
            "id": image_id,
            "file_name": _relative(path, copies.parent if is_frame else root),
            "width": size[0],
            "height": size[1],
            "split": sample.split,
            "video": _relative(file.source, root) if is_frame else None,
            "frame": file.frame,
            "seconds": file.seconds,
            "timestamp": file.timestamp,
        }


def _annotations(dataset: Dataset, ids: list[int | str]) -> Iterator[dict[str, Any]]:
    numbers, categories = count(1), dataset.category_ids
    for image_id, image in zip(ids, dataset, strict=True):
        for label in image.labels:
            polygons, area = label.outline or ([], round(label.box[2] * label.box[3], 2))
            track = {} if label.track_id is None else {"track_id": label.track_id}
            yield {
                "id": next(numbers),
                "image_id": image_id,
                "category_id": categories[label.category],
                "bbox": label.box,
                "area": area,
                "iscrowd": 0,
                "segmentation": [list(chain(*polygon)) for polygon in polygons],
                "score": label.confidence,
                "phrases": label.phrases,
                **track,
                "attributes": track or None,  # where CVAT looks for it
            }


def _relative(file: Path, folder: Path) -> str:
    """Its path within the folder or, if it lies elsewhere, its full path."""
    for path, base in ((file.absolute(), folder.absolute()), (file.resolve(), folder.resolve())):
        if path.is_relative_to(base) and ".." not in path.relative_to(base).parts:
            return path.relative_to(base).as_posix()
    return str(file.resolve())
