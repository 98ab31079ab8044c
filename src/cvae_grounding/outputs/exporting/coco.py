"""COCO's JSON for detection."""

import json
from collections.abc import Hashable, Iterable, Iterator, Mapping
from itertools import count
from pathlib import Path
from typing import Any, TextIO

from PIL import Image

from cvae_grounding.core.io.files import replacing
from cvae_grounding.core.io.outputs import OutputFolder
from cvae_grounding.outputs.exporting.dataset import Dataset, Picture
from cvae_grounding.outputs.exporting.images import image_files, name_within

_INFO = {"description": "Boxes that cvae-grounding placed from captions. They are model-labelled."}


def write_coco(dataset: Dataset, output: OutputFolder, name: str, pictures: Path | None) -> None:
    """Frames, and pictures that other programs would misread, go into a folder beside the file.

    Names are relative to `pictures` or, without that or for frames, to the file's own folder.
    """
    folder, files = f"{Path(name).stem}-frames", {}
    for image in image_files(dataset):
        picture = image.picture
        if isinstance(file := image.content, Image.Image):
            image.write(output.stage / folder)
            file = output.path / folder / image.name
        root = pictures if pictures and picture.frame is None else output.path
        files[_key(picture)] = name_within(file, root)
    categories = (
        {
            "id": number,
            "name": own,
            "supercategory": dataset.categories.supercategories.get(own, own),
        }
        for own, number in dataset.category_ids.items()
    )
    with replacing(output.stage / name) as scratch, scratch.open("w", encoding="utf-8") as text:
        text.write(f'{{"info": {json.dumps(_INFO)}, "licenses": []')
        _write_list(text, "categories", categories)
        _write_list(text, "images", _images(dataset, files, pictures or output.path))
        _write_list(text, "annotations", _annotations(dataset))
        text.write("}\n")
    output.publish(name)


def _key(picture: Picture) -> Hashable:
    return picture.file, picture.id, picture.frame


def _write_list(text: TextIO, key: str, entries: Iterable[dict[str, Any]]) -> None:
    """An entry at a time, each on a line, without its keys that have no value."""
    text.write(f',\n"{key}": [')
    for index, entry in enumerate(entries):
        known = {name: value for name, value in entry.items() if value is not None}
        text.write(f"{',' if index else ''}\n{json.dumps(known)}")
    text.write("\n]")


def _image_ids(dataset: Dataset) -> list[int | str]:
    """The user's own. A picture without one, or with another's, gets the next free number."""
    given = [picture.coco_id for picture in dataset]
    unused = set(given) - {None}
    fresh = count(max((own for own in unused if isinstance(own, int)), default=0) + 1)
    ids: list[int | str] = []
    for own in given:
        ids.append(own if own is not None and own in unused else next(fresh))
        unused.discard(own)
    return ids


def _images(
    dataset: Dataset, files: Mapping[Hashable, str], root: Path
) -> Iterator[dict[str, Any]]:
    for number, picture in zip(_image_ids(dataset), dataset, strict=True):
        video = None if picture.frame is None else picture.file
        yield {
            "id": number,
            "file_name": files[_key(picture)],
            "width": picture.size[0],
            "height": picture.size[1],
            "split": picture.split,
            "video": video and name_within(video, root),
            "frame": picture.frame,
            "seconds": picture.seconds,
            "timestamp": picture.timestamp,
        }


def _annotations(dataset: Dataset) -> Iterator[dict[str, Any]]:
    numbers, categories = count(1), dataset.category_ids
    for image_id, picture in zip(_image_ids(dataset), dataset, strict=True):
        for label in picture.labels:
            yield {
                "id": next(numbers),
                "image_id": image_id,
                "category_id": categories[label.category],
                "bbox": label.box,
                "area": round(label.box[2] * label.box[3], 2),
                "iscrowd": 0,
                "segmentation": [],
                "score": label.confidence,
                "phrases": label.phrases,
                "track_id": label.track_id,
            }
