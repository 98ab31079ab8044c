"""Reading `predictions.jsonl` a picture at a time, wherever in it that picture's captions are."""

import json
import logging
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from cvae_grounding.core.errors import InputError, counted
from cvae_grounding.core.io.files import expecting, require_file
from cvae_grounding.core.io.outputs import UNFINISHED
from cvae_grounding.core.io.pictures import PICTURE_SUFFIXES
from cvae_grounding.core.io.videos import VIDEO_SUFFIXES
from cvae_grounding.core.predictions import PARTIAL_PREDICTIONS_FILE, PREDICTIONS_FILE
from cvae_grounding.core.samples import Box, Sentence
from cvae_grounding.core.segments import is_segment_id, video_of
from cvae_grounding.data.formats.own.ids import has_suffix
from cvae_grounding.metrics.boxes import as_box

log = logging.getLogger(__name__)

_KIND = "a line that `cvae-ground predict` wrote"


class Sighting(NamedTuple):
    """Where a phrase is on one frame: one box, or one for each member of a group."""

    boxes: list[Box]
    confidence: float


class Word(NamedTuple):
    """A grounded phrase. A picture's only frame is 0."""

    position: int
    lemma: str
    phrase: str
    is_group: bool
    by_frame: dict[int, Sighting]


class Caption(NamedTuple):
    """`segment` tells apart the captions of a video's overlapping segments."""

    sentence: Sentence
    words: list[Word]
    segment: int = 0


class Predicted(NamedTuple):
    """A picture or segment with all its captions.

    Attributes:
        file: Its picture or video, if that is known.
        seconds: The time of each frame of a video that has a box, if known. None for a picture.
        stamp: The `stamp_of` that file when the boxes were found. Empty if it is not known.
        start: When a segment begins, in seconds, if that is known.
    """

    id: str
    file: str | None
    size: tuple[int, int]
    split: str | None
    coco_id: int | str | None
    language: str
    seconds: dict[int, float | None] | None
    captions: list[Caption]
    stamp: str = ""
    start: float | None = None


class PredictionsFile:
    """It holds only where each picture's lines begin.

    Args:
        path: The file, or its folder.

    Attributes:
        is_rated: Whether its boxes have a confidence.
    """

    def __init__(self, path: Path) -> None:
        self.path = path / PREDICTIONS_FILE if path.is_dir() else path
        if path.is_dir() and not self.path.exists():
            _refuse_unfinished(path)
        require_file(self.path, "Name the folder that `cvae-ground predict` wrote.")
        # By picture or video and then by sample, the numbers and offsets of the lines.
        self._lines: dict[tuple[str, str], dict[str, list[tuple[int, int]]]] = {}
        failed = offset = unrated = 0
        with self.path.open("rb") as file:
            for number, text in enumerate(file, 1):
                if text.strip():
                    line = self._parse(text, number)
                    with expecting(self._where(number), _KIND):
                        failed += "error" in line
                        unrated += sum("confidence" not in word for word in line["words"])
                        if "error" not in line:
                            name = str(line["id"])
                            key = str(line["source"]), video_of(name)
                            samples = self._lines.setdefault(key, {})
                            samples.setdefault(name, []).append((number, offset))
                offset += len(text)
        if not self._lines:
            raise InputError(f"{self.path}: has no predictions. Run `cvae-ground predict` again.")
        if failed:
            log.warning(f"{self.path}: passed over {counted(failed, 'line')} with an `error`.")
        self.is_rated = not unrated

    def __len__(self) -> int:
        return len(self._lines)

    def __iter__(self) -> Iterator[list[Predicted]]:
        """Each picture by itself, and all the segments of each video together."""
        with self.path.open("rb") as file:
            for samples in self._lines.values():
                yield [
                    _joined([self._read(file, *place) for place in places])
                    for places in samples.values()
                ]

    def _where(self, number: int) -> str:
        return f"{self.path}, line {number}"

    def _parse(self, text: bytes, number: int) -> Any:
        try:
            return json.loads(text.decode("utf-8-sig"))
        except (ValueError, RecursionError):
            raise InputError(
                f"{self._where(number)}: not one whole JSON object in UTF-8. Save it so, or run "
                "`cvae-ground predict` again."
            ) from None

    def _read(self, file: BinaryIO, number: int, offset: int) -> Predicted:
        file.seek(offset)
        line = self._parse(file.readline(), number)
        with expecting(self._where(number), _KIND):
            return _predicted(line)


def _refuse_unfinished(folder: Path) -> None:
    for pattern in (PARTIAL_PREDICTIONS_FILE, f"{UNFINISHED}*/{PARTIAL_PREDICTIONS_FILE}"):
        for partial in folder.glob(pattern):
            raise InputError(
                f"{folder}: `cvae-ground predict` has not finished. Run it again or, for only the "
                f"part that was done, name {partial}."
            )


def _joined(parts: list[Predicted]) -> Predicted:
    """The lines of one sample."""
    timed = [part.seconds for part in parts if part.seconds is not None]
    return parts[0]._replace(
        seconds={frame: time for own in timed for frame, time in own.items()} if timed else None,
        captions=[caption for part in parts for caption in part.captions],
    )


def _predicted(line: dict[str, Any]) -> Predicted:
    sentence = Sentence(tuple(line["caption"].split(" ")), text=str(line.get("text", "")))
    width, height = map(int, line["size"])
    if min(width, height) < 1:
        raise ValueError(f"its size is {line['size']}")
    file = line["source"] if has_suffix(line["source"]) else line.get("picture")
    entries = [entry for word in line["words"] for entry in (*word.get("track", ()), word)]
    seconds = None
    suffix = Path(file or "").suffix.lower()
    is_video = suffix in VIDEO_SUFFIXES or is_segment_id(str(line["id"]))
    is_video |= any("track" in entry or "seconds" in entry or entry["frame"] for entry in entries)
    if is_video and suffix not in PICTURE_SUFFIXES:  # a video model gives a picture a track too
        times = ((int(entry["frame"]), entry.get("seconds")) for entry in entries)
        seconds = {frame: None if time is None else float(time) for frame, time in times}
    words = [_word(word, sentence) for word in line["words"]]
    return Predicted(
        id=str(line["id"]),
        file=file and str(file),
        size=(width, height),
        split=line.get("split") and str(line["split"]),
        coco_id=line["coco_id"] if isinstance(line.get("coco_id"), int | str) else None,
        language=str(line.get("language", "en")),
        seconds=seconds,
        captions=[Caption(sentence, words)],
        stamp=str(line.get("stamp", "")),
        start=float(line["start"]) if "start" in line else None,
    )


def _word(word: dict[str, Any], sentence: Sentence) -> Word:
    if not 0 <= (position := int(word["position"])) < len(sentence.tokens):
        raise ValueError(f"its caption has no word at {position}")
    confidence = word["confidence" if "confidence" in word else "probability"]
    is_group, by_frame = bool(word.get("members")), {}
    for entry in (word, *word.get("track", ())):
        if boxes := entry.get("members") if is_group else [entry["box"]]:
            sighting = Sighting(
                list(map(as_box, boxes)), float(entry.get("confidence", confidence))
            )
            edges = (edge for box in sighting.boxes for edge in box)
            if not (0 <= sighting.confidence <= 1 and all(map(math.isfinite, edges))):
                raise ValueError(f"the box or the confidence of {word['word']!r} is out of range")
            by_frame[int(entry["frame"])] = sighting
    phrase = str(word.get("phrase") or word["word"])
    return Word(position, str(word["label"]).lower(), phrase, is_group, by_frame)
