"""COCO's JSON for detection."""

import json
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import Any, TextIO

from cvae_grounding.exporting.dataset import Dataset
from cvae_grounding.exporting.images import ImageWriter, with_file_names
from cvae_grounding.formats.output_folder import OutputFolder
from cvae_grounding.io.files import replacing

_INFO = {"description": "Boxes that cvae-grounding placed from captions. They are model-labelled."}


def write_coco(dataset: Dataset, output: OutputFolder, name: str) -> None:
    """The frames of videos go into a folder beside the file."""
    folder = f"{Path(name).stem}-frames"
    frames = (f"{folder}/{file}" for own, file in with_file_names(dataset) if own.frame is not None)
    output.require_free(name, *frames)
    writer, written = ImageWriter(output), set()
    for picture, file in with_file_names(dataset):
        if picture.frame is not None and writer.write(picture, f"{folder}/{file}"):
            written.add(f"{folder}/{file}")
    categories = ({"id": number, "name": own} for own, number in dataset.category_ids.items())
    with (
        output.writing(name),
        replacing(output.path / name) as scratch,
        scratch.open("w", encoding="utf-8") as text,
    ):
        text.write(f'{{"info": {json.dumps(_INFO)}, "licenses": []')
        _write_list(text, "categories", categories)
        _write_list(text, "images", _images(dataset, folder))
        _write_list(text, "annotations", _annotations(dataset))
        text.write("}\n")
    output.remove_others(f"{folder}/", written)
    writer.report()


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


def _images(dataset: Dataset, folder: str) -> Iterator[dict[str, Any]]:
    for number, (picture, file) in zip(_image_ids(dataset), with_file_names(dataset), strict=True):
        is_frame = picture.frame is not None
        yield {
            "id": number,
            "file_name": f"{folder}/{file}" if is_frame else picture.name,
            "width": picture.size[0],
            "height": picture.size[1],
            "split": picture.split,
            "video": picture.name if is_frame else None,
            "frame": picture.frame,
            "seconds": picture.seconds,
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
