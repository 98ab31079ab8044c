"""Caption references and results, in COCO's format and in that of ActivityNet Captions."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from cvae_grounding.core.errors import InputError, counted
from cvae_grounding.core.io.files import expecting, read_json, write_json

log = logging.getLogger(__name__)

EXTERNAL_DATA = {"used": True, "details": "Region features from a pretrained object detector."}
"""The declaration that the official result files carry."""


class TimedCaption(NamedTuple):
    text: str
    start: float
    end: float


TimedCaptions = Mapping[str, Sequence[TimedCaption]]
"""By video."""


def read_coco_references(path: Path) -> dict[str, list[str]]:
    """The captions of each image, without those that VizWiz flags as canned or rejected."""
    references: dict[str, list[str]] = {}
    flagged = 0
    with expecting(path, "a COCO caption reference"):
        for entry in read_json(path)["annotations"]:
            texts = references.setdefault(str(entry["image_id"]), [])
            if True in (entry.get("is_precanned"), entry.get("is_rejected")):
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
    path: Path, captions: Mapping[str, str], ids: Mapping[str, int | str]
) -> None:
    """Ids are as in `ids`, or else integers where possible, as COCO's references have them."""
    results = []
    for name, caption in captions.items():
        default = int(name) if name.isdecimal() and str(int(name)) == name else name
        results.append({"image_id": ids.get(name, default), "caption": caption})
    write_json(path, results)


def read_timed_references(*paths: Path) -> TimedCaptions:
    """The captions of all the files together."""
    references: dict[str, list[TimedCaption]] = {}
    for path in paths:
        with expecting(path, "an ActivityNet Captions reference"):
            for video, entry in read_json(path).items():
                pairs = zip(entry["sentences"], entry["timestamps"], strict=True)
                found = (TimedCaption(_text(text), *map(float, times)) for text, times in pairs)
                references.setdefault(video, []).extend(found)
    return references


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
