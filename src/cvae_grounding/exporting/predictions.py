"""Reading `predictions.jsonl` a picture at a time, wherever in it that picture's captions are."""

import json
import logging
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from cvae_grounding.core.errors import InputError, counted
from cvae_grounding.core.samples import Box, Sentence
from cvae_grounding.formats.own.ids import has_suffix
from cvae_grounding.io.files import expecting, require_file
from cvae_grounding.io.pictures import PICTURE_SUFFIXES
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
    sentence: Sentence
    words: list[Word]


class Predicted(NamedTuple):
    """A picture or segment with all its captions.

    Attributes:
        file: Its picture or video, if that is known.
        seconds: The time of each frame of a video that has a box, if known. None for a picture.
    """

    id: str
    file: str | None
    size: tuple[int, int]
    split: str | None
    coco_id: int | str | None
    language: str
    seconds: dict[int, float | None] | None
    captions: list[Caption]


class PredictionsFile:
    """It holds only where each picture's lines begin.

    Args:
        path: The file, or its folder.
    """

    def __init__(self, path: Path) -> None:
        self.path = require_file(
            path / "predictions.jsonl" if path.is_dir() else path,
            "Name the folder that `cvae-ground predict` wrote.",
        )
        self._lines: dict[tuple[str, str], list[tuple[int, int]]] = {}  # numbers and offsets
        failed = offset = unrated = 0
        with self.path.open("rb") as file:
            for number, text in enumerate(file, 1):
                if text.strip():
                    line = self._parse(text, number)
                    with expecting(self._where(number), _KIND):
                        failed += "error" in line
                        unrated += sum("confidence" not in word for word in line["words"])
                        if "error" not in line:
                            key = str(line["source"]), str(line["id"])
                            self._lines.setdefault(key, []).append((number, offset))
                offset += len(text)
        if not self._lines:
            raise InputError(f"{self.path}: has no predictions. Run `cvae-ground predict` again.")
        if failed:
            log.warning(f"{self.path}: passed over {counted(failed, 'line')} with an `error`.")
        if unrated:
            log.warning(
                f"{self.path}: has no `confidence`, so `probability` stands in, which is high even "
                "for things that are absent. Run `cvae-ground predict` again."
            )

    def __len__(self) -> int:
        return len(self._lines)

    def __iter__(self) -> Iterator[Predicted]:
        with self.path.open("rb") as file:
            for places in self._lines.values():
                parts = [self._read(file, *place) for place in places]
                timed = [part.seconds for part in parts if part.seconds is not None]
                yield parts[0]._replace(
                    seconds={f: t for own in timed for f, t in own.items()} if timed else None,
                    captions=[caption for part in parts for caption in part.captions],
                )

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


def _predicted(line: dict[str, Any]) -> Predicted:
    sentence = Sentence(tuple(line["caption"].split(" ")), text=str(line.get("text", "")))
    width, height = map(int, line["size"])
    if min(width, height) < 1:
        raise ValueError(f"its size is {line['size']}")
    file = line["source"] if has_suffix(line["source"]) else line.get("picture")
    entries = [entry for word in line["words"] for entry in (*word.get("track", ()), word)]
    seconds = None
    is_picture = Path(file or "").suffix.lower() in PICTURE_SUFFIXES  # a video model's has tracks
    if not is_picture and any("track" in e or "seconds" in e or e["frame"] for e in entries):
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
