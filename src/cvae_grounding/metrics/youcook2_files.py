"""YouCook2-BB's files: segments and true boxes in NAFAE's layout, and the two kinds of result."""

import pickle
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.files import (
    expecting,
    read_json,
    read_lines,
    replacing,
    require_file,
    write_json,
)
from cvae_grounding.core.io.pickles import read_pickle
from cvae_grounding.core.predictions import GroundedSentence, GroundedWord, Predictions
from cvae_grounding.core.samples import Box
from cvae_grounding.core.segments import segment_id
from cvae_grounding.metrics.boxes import NO_BOX, as_box, boxes_by_frame, track_of
from cvae_grounding.metrics.caption_files import TimedCaption
from cvae_grounding.text.english import singular

SIDE = 224
"""Frames are squashed to this width and height, and all boxes refer to that."""

_LAYOUT = "Point to the folder that holds NAFAE's annotations/ and split/."
_CORNERS = ("xtl", "ytl", "xbr", "ybr")


def read_classes(root: Path) -> tuple[str, ...]:
    return tuple(read_lines(require_file(root / "annotations" / "youcook_cls.txt", _LAYOUT)))


class Annotations:
    """One split. Its result files need it too, since they number frames through the whole split.

    Args:
        lemmas: Word to lemma, for the labels of boxes. Other words are made singular by rule.

    Attributes:
        segments: By id, in NAFAE's order.
        frames: The numbers of each segment's frames, one a second.
    """

    def __init__(self, root: Path, split: str, lemmas: Mapping[str, str] | None = None) -> None:
        known = ", ".join(
            sorted(p.name.removesuffix("_list.txt") for p in root.glob("split/*_list.txt"))
        )
        remedy = f"Choose a split among {known}." if known else _LAYOUT
        videos = read_lines(require_file(root / "split" / f"{split}_list.txt", remedy))
        self.classes, self.lemmas = read_classes(root), lemmas or {}
        self.box_file = root / "annotations" / f"yc2_bb_{split}_annotations.json"
        path = require_file(root / "annotations" / "youcookii_annotations.json", _LAYOUT)
        with expecting(path, "the YouCook2 annotations of the listed videos"):
            database = read_json(path)["database"]
            self.segments = {
                segment_id(video, index): TimedCaption(
                    str(s["sentence"]), *map(float, s["segment"])
                )
                for video in (line.rpartition("/")[2] for line in videos)
                for index, s in enumerate(database[video]["annotations"])
            }
        self.frames: dict[str, range] = {}
        first = 0
        for name, (_, start, end) in self.segments.items():
            self.frames[name] = range(first, first + round(end - start))
            first += len(self.frames[name])

    def lemma(self, word: str) -> str:
        if word in self.lemmas:
            return self.lemmas[word]
        return word if word in self.classes else singular(word.lower(), self.classes)

    def read_boxes(self) -> dict[str, list[tuple[int, str, Box]]]:
        """By segment, the frame, class and box of each visible object. Either schema is read."""
        true: dict[str, list[tuple[int, str, Box]]] = {}
        with expecting(self.box_file, "a YouCook2-BB box file"):
            for video, entry in self._box_database().items():
                is_release = "segments" in entry  # the dataset's own schema, and not NAFAE's
                sides = ("rwidth", "rheight") if is_release else ("width", "height")
                for index, segment in _numbered(entry["segments" if is_release else "annotations"]):
                    if (name := segment_id(video, index)) in self.frames:
                        size = [int(entry[side]) for side in sides]
                        objects = segment["objects"] if is_release else segment
                        true[name] = list(self._visible(video, name, objects, size))
        return true

    def _visible(
        self, video: str, name: str, objects: Any, size: list[int]
    ) -> Iterable[tuple[int, str, Box]]:
        if min(size) <= 0:
            raise ValueError(f"video {video} is {size[0]} × {size[1]} pixels")
        # Dividing first, then truncating, moves some edges by a pixel, as in NAFAE.
        scales = dict(zip(_CORNERS, [SIDE / side for side in size] * 2, strict=True))
        for _, item in _numbered(objects):
            label = self.lemma(item["label"])
            for frame, box in _numbered(item.get("boxes", ())):
                if not box or box["outside"] or box["occluded"] or frame >= len(self.frames[name]):
                    continue
                if label not in self.classes:
                    raise InputError(
                        f"{self.box_file}: the label {item['label']!r} in video {video} is no "
                        "class. Add it to youcook_cls.txt, or map it to a class in a lemma table."
                    )
                yield frame, label, as_box([int(box[key] * scales[key]) for key in _CORNERS])

    def _box_database(self) -> dict[str, Any]:
        return read_json(self.box_file)["database"] if self.box_file.exists() else {}

    def detections(self, given: Predictions) -> list[tuple[int, str, Box, float]]:
        """The frame number, class, box and confidence of each point of each word's track."""
        return [
            (numbers[frame], word.label, as_box(box), float(word.probability))
            for name, numbers in self.frames.items()
            for sentence in given.get(name, ())
            for word in sentence.words
            for frame, box in track_of(word)
            if frame < len(numbers)
        ]

    def read_detections(self, path: Path) -> Predictions:
        """NAFAE's four parallel lists, pickled or as JSON, with each detection as a word."""
        data = read_json(path) if path.suffix.lower() == ".json" else read_pickle(path)
        owners = [name for name, numbers in self.frames.items() for _ in numbers]
        words: dict[str, list[GroundedWord]] = {}
        with expecting(path, "NAFAE's lists of frame numbers, classes, boxes and confidences"):
            if isinstance(data, dict) or len(data) != 4 or len(set(map(len, data))) != 1:
                raise ValueError("it does not hold four lists of one length")
            for number, label, box in zip(map(int, data[0]), data[1], data[2], strict=True):
                if not 0 <= number < len(owners):
                    raise InputError(
                        f"{path}: it names frame {number}, but the split has frames 0 to "
                        f"{len(owners) - 1}. Check that the file was made for this split."
                    )
                name = owners[number]
                word = GroundedWord(0, str(label), as_box(box), number - self.frames[name].start)
                words.setdefault(name, []).append(word)
        return {name: [GroundedSentence((), tuple(found))] for name, found in words.items()}

    def write_detections(self, stem: Path, given: Predictions) -> list[Path]:
        """Write NAFAE's lists as `stem.pkl` and `stem.json`."""
        rows = sorted(self.detections(given), key=lambda row: row[0])
        numbers, labels, boxes, confidences = ([row[column] for row in rows] for column in range(4))
        pickled, plain = stem.with_suffix(".pkl"), stem.with_suffix(".json")
        with replacing(pickled) as scratch:
            arrays = list(np.array(boxes, np.float32))
            scratch.write_bytes(pickle.dumps([numbers, labels, arrays, confidences], protocol=3))
        write_json(plain, [numbers, labels, boxes, confidences])
        return [pickled, plain]

    def write_for_server(self, path: Path, given: Predictions) -> list[Path]:
        """Write a copy of the box file with predicted boxes, if it has the dataset's own schema.

        The server matches objects by their place in that file's lists, so nothing else will do.
        Each object takes the boxes of the first word of its class.
        """
        database: dict[str, Any] = {}
        for video, entry in self._box_database().items():
            for index, segment in entry.get("segments", {}).items():
                if (name := segment_id(video, int(index))) not in given or name not in self.frames:
                    continue
                scale = np.array([int(entry["rwidth"]), int(entry["rheight"])] * 2) / SIDE
                first = {w.label: w for s in reversed(given[name]) for w in reversed(s.words)}
                for item in segment["objects"]:
                    word = first.get(self.lemma(item["label"]), GroundedWord(0, "", NO_BOX))
                    boxes = (
                        np.reshape(boxes_by_frame(word, len(self.frames[name])), (-1, 4)) * scale
                    )
                    item["boxes"] = [
                        dict(zip(_CORNERS, box, strict=True), outside=0, occluded=0)
                        for box in boxes.tolist()
                    ]
                database.setdefault(video, entry | {"segments": {}})["segments"][index] = segment
        if database:
            write_json(path, {"database": database})
        return [path] if database else []


def _numbered(items: Any) -> Iterable[tuple[int, Any]]:
    """A list's items, or those of a dict keyed "0", "1", ..., with their numbers."""
    if isinstance(items, dict):
        return [(int(key), items[key]) for key in sorted(items, key=int)]
    return enumerate(items)
