"""YouCook2's result files: NAFAE's list of detections, and the dataset server's submission."""

import pickle
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.files import expecting, read_json, replacing, write_json
from cvae_grounding.core.io.pickles import read_pickle
from cvae_grounding.core.predictions import GroundedSentence, GroundedWord, Predictions
from cvae_grounding.core.segments import segment_id
from cvae_grounding.data.formats.youcook2 import SIDE, TrueObject
from cvae_grounding.metrics.boxes import NO_BOX, as_box, track_of


def read_detections(path: Path, frames: Mapping[str, range]) -> Predictions:
    """NAFAE's four parallel lists, pickled or as JSON, with each detection as a word.

    Args:
        frames: The frame numbers of each segment, in order.
    """
    data = read_json(path) if path.suffix.lower() == ".json" else read_pickle(path)
    names, stops = list(frames), [numbers.stop for numbers in frames.values()]
    total = max(stops, default=0)
    words: dict[str, list[GroundedWord]] = {}
    with expecting(path, "NAFAE's lists of frame numbers, classes, boxes and confidences"):
        if isinstance(data, dict) or len(data) != 4 or len(set(map(len, data))) != 1:
            raise ValueError("it does not hold four lists of one length")
        for value, label, box, _ in zip(*data, strict=True):
            number = int(value)
            if not 0 <= number < total:
                raise InputError(
                    f"{path}: it names frame {number}, but the split has frames 0 to {total - 1}. "
                    "Check that the file was made for this split."
                )
            name = names[bisect_right(stops, number)]
            word = GroundedWord(0, str(label), as_box(box), number - frames[name].start)
            words.setdefault(name, []).append(word)
    return {name: [GroundedSentence((), tuple(found))] for name, found in words.items()}


def write_detections(stem: Path, given: Predictions, frames: Mapping[str, range]) -> list[Path]:
    """Write NAFAE's lists as `stem.pkl` and `stem.json`."""
    rows = [
        (numbers[frame], word.label, as_box(box), float(word.probability))
        for name, numbers in frames.items()
        for word in _words(given, name)
        for frame, box in track_of(word)
        if frame < len(numbers)
    ]
    rows.sort(key=lambda row: row[0])
    numbers, labels, boxes, confidences = ([row[column] for row in rows] for column in range(4))
    pickled, plain = stem.with_suffix(".pkl"), stem.with_suffix(".json")
    with replacing(pickled) as scratch:
        arrays = list(np.array(boxes, np.float32))
        scratch.write_bytes(pickle.dumps([numbers, labels, arrays, confidences], protocol=3))
    write_json(plain, [numbers, labels, boxes, confidences])
    return [pickled, plain]


def write_server_submission(
    path: Path,
    box_file: Path,
    given: Predictions,
    objects: Mapping[str, Sequence[TrueObject]],
    frames: Mapping[str, range],
) -> list[Path]:
    """Write a copy of `box_file` with predicted boxes, if it is in the dataset's own schema.

    The server matches objects by their place in that file's lists, so nothing else will do. Each
    object takes the boxes of the first word of its class.
    """
    database = {}
    for video, entry in read_json(box_file)["database"].items():
        segments = {}
        for index, segment in entry.get("segments", {}).items():
            name = segment_id(video, int(index))
            if name not in given or name not in frames:
                continue
            scale = np.array([int(entry["rwidth"]), int(entry["rheight"])] * 2) / SIDE
            tracks = {word.label: dict(track_of(word)) for word in reversed(_words(given, name))}
            for item, true in zip(segment["objects"], objects[name], strict=True):
                track = tracks.get(true.label, {})
                boxes = [track.get(frame, NO_BOX) for frame in range(len(frames[name]))]
                item["boxes"] = [
                    {"xtl": x1, "ytl": y1, "xbr": x2, "ybr": y2, "outside": 0, "occluded": 0}
                    for x1, y1, x2, y2 in (np.reshape(boxes, (-1, 4)) * scale).tolist()
                ]
            segments[index] = segment
        if segments:
            database[video] = entry | {"segments": segments}
    if not database:
        return []
    write_json(path, {"database": database})
    return [path]


def _words(given: Predictions, name: str) -> list[GroundedWord]:
    return [word for sentence in given.get(name, ()) for word in sentence.words]
