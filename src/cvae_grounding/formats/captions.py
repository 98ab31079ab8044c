"""Caption references and results, in COCO's format and in that of ActivityNet Captions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from cvae_grounding.core.errors import InputError
from cvae_grounding.io.files import expecting, read_json, write_json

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
    """The captions of each image."""
    references: dict[str, list[str]] = {}
    with expecting(path, "a COCO caption reference"):
        for entry in read_json(path)["annotations"]:
            references.setdefault(str(entry["image_id"]), []).append(_text(entry["caption"]))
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


def write_coco_results(path: Path, captions: Mapping[str, str]) -> None:
    """An id that spells an integer is written as one, which the official scorer needs."""
    results = [
        {
            "image_id": int(name) if name.isdecimal() and str(int(name)) == name else name,
            "caption": text,
        }
        for name, text in captions.items()
    ]
    write_json(path, results)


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
