"""Caption references and results, in COCO's format and in that of ActivityNet Captions."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from cvae_grounding.core.errors import InputError, counted
from cvae_grounding.core.io.files import expecting, read_json, write_json
from cvae_grounding.data.formats.own.names import FLAGS, is_set, plain

log = logging.getLogger(__name__)

EXTERNAL_DATA = {"used": True, "details": "Region features from a pretrained object detector."}
"""The declaration that the official result files carry."""


@dataclass(frozen=True, slots=True)
class TimedCaption:
    text: str
    start: float
    end: float


TimedCaptions = Mapping[str, Sequence[TimedCaption]]
"""By video."""


def is_coco_results(path: Path) -> bool:
    return isinstance(read_json(path), list)


def read_coco_references(path: Path) -> dict[str, list[str]]:
    """The captions of each image, without those that VizWiz flags as canned or rejected."""
    references: dict[str, list[str]] = {}
    flagged = 0
    with expecting(path, "a COCO caption reference"):
        for entry in read_json(path)["annotations"]:
            texts = references.setdefault(str(entry["image_id"]), [])
            if any(is_set(value) for name, value in entry.items() if plain(name) in FLAGS):
                flagged += 1
            else:
                texts.append(_text(entry["caption"]))
    if flagged:
        bare = sum(not texts for texts in references.values())
        log.warning(
            f"{path}: left out {counted(flagged, 'caption')} flagged as canned or rejected"
            + (f", and {counted(bare, 'image')} with no other." if bare else ".")
        )
    return references


def read_coco_results(path: Path) -> dict[str, str]:
    """The one caption of each image."""
    captions: dict[str, str] = {}
    with expecting(path, "a COCO caption result"):
        for entry in read_json(path):
            name = str(entry["image_id"])
            if name in captions:
                raise InputError(f"{path}: image {name} has several captions. Keep one of them.")
            captions[name] = _text(entry["caption"])
    return captions


def write_coco_results(
    path: Path, captions: Mapping[str, str], ids: Mapping[str, int | str] | None = None
) -> None:
    """The official scorer needs each id in the type that its reference file has.

    That is as in `ids`, and otherwise an integer wherever the sample's id spells one.
    """

    def image_id(name: str) -> int | str:
        if ids and name in ids:
            return ids[name]
        return int(name) if name.isdecimal() and str(int(name)) == name else name

    write_json(path, [{"image_id": image_id(name), "caption": captions[name]} for name in captions])


def read_timed_references(path: Path) -> TimedCaptions:
    with expecting(path, "an ActivityNet Captions reference"):
        return {
            video: [
                TimedCaption(_text(text), float(start), float(end))
                for text, (start, end) in zip(entry["sentences"], entry["timestamps"], strict=True)
            ]
            for video, entry in read_json(path).items()
        }


def read_timed_results(path: Path) -> TimedCaptions:
    with expecting(path, "a caption result in COCO's or ActivityNet's format"):
        return {
            video: [
                TimedCaption(_text(entry["sentence"]), *map(float, entry["timestamp"]))
                for entry in entries
            ]
            for video, entries in read_json(path)["results"].items()
        }


def write_timed_results(path: Path, captions: TimedCaptions) -> None:
    results = {
        video: [{"sentence": item.text, "timestamp": [item.start, item.end]} for item in items]
        for video, items in captions.items()
    }
    write_json(path, {"version": "VERSION 1.0", "external_data": EXTERNAL_DATA, "results": results})


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"the caption {value!r} is not text")
    return value
