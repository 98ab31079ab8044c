"""A COCO file of instances, as labelling tools and `export` write it."""

from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cvae_grounding.core.io.files import expecting, read_json
from cvae_grounding.core.samples import Instances
from cvae_grounding.data.formats.own.names import SPLITS, is_set

_KIND = "a COCO file of boxes"
_OVERHANG = 0.5  # of a picture's side, by which a box may stick out


class Entry(NamedTuple):
    """A picture that a file of boxes lists, with its size and its split if those are stated."""

    where: str
    name: str
    size: tuple[int, int] | None
    split: str | None
    instances: Instances


def read_coco(path: Path) -> tuple[list[str], list[Entry]]:
    """The categories in the order of their ids, and every image."""
    coco, entries = read_json(path), []
    with expecting(path, _KIND):
        categories = sorted(_categories(coco), key=lambda category: int(category["id"]))
        classes = {str(category["id"]): index for index, category in enumerate(categories)}
        images = {str(image["id"]): image for image in coco["images"]}
        if len(images) < len(coco["images"]) or len(classes) < len(categories):
            raise ValueError("two images, or two categories, have the same id")
        by_image = defaultdict(list)
        for number, annotation in enumerate(coco["annotations"], 1):
            with expecting(f"{path}, annotation {number}", _KIND):
                for key, known in (("image_id", images), ("category_id", classes)):
                    if str(annotation[key]) not in known:
                        raise ValueError(f"its {key} {annotation[key]!r} is not listed")
                edges = _edges(annotation, _size(images[image_id := str(annotation["image_id"])]))
                kind, is_crowd = classes[str(annotation["category_id"])], annotation.get("iscrowd")
                by_image[image_id].append([kind, *edges, is_set(is_crowd)])
        for image_id, image in images.items():
            rows = np.array(by_image[image_id]).reshape(-1, 6)
            instances = Instances(rows[:, 0].astype(int), rows[:, 1:5], rows[:, 5].astype(bool))
            where, split = f"{path}, image {image_id}", SPLITS.get(str(image.get("split")).lower())
            entries.append(Entry(where, str(image["file_name"]), _size(image), split, instances))
        if nameless := [category["id"] for category in categories if category["name"] is None]:
            raise ValueError(f"the category {nameless[0]} has no name")
        return [str(category["name"]) for category in categories], entries


def _categories(coco: dict[str, Any]) -> list[dict[str, Any]]:
    """Without one that only heads the others, as Roboflow adds."""
    used = {str(annotation.get("category_id")) for annotation in coco["annotations"]}
    listed = coco["categories"]
    headings = {c.get("supercategory") for c in listed if c.get("supercategory") != c["name"]}
    return [c for c in listed if str(c["id"]) in used or c["name"] not in headings]


def _size(image: dict[str, Any]) -> tuple[int, int]:
    if min(size := (int(image["width"]), int(image["height"]))) < 1:
        raise ValueError(f"the size of {image['file_name']!r} is {size}")
    return size


def _edges(annotation: dict[str, Any], size: tuple[int, int]) -> np.ndarray:
    """As fractions of the picture. Some tools give a polygon no box."""
    if annotation.get("bbox"):
        corner, sides = np.array(annotation["bbox"], float).reshape(2, 2)
        points = np.array([corner, corner + sides]) / size
    else:
        points = np.concatenate(annotation["segmentation"]).reshape(-1, 2) / size
    if not (np.abs(points - 0.5) <= 0.5 + _OVERHANG).all():
        raise ValueError("its box lacks a number, or lies far outside its picture")
    return np.concatenate([points.min(0), points.max(0)])
