"""The labelled pictures that every format is written from."""

import pickle
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from cvae_grounding.core.errors import counted
from cvae_grounding.core.samples import Box
from cvae_grounding.metrics.table import align
from cvae_grounding.outputs.exporting.categories import Categories
from cvae_grounding.outputs.exporting.merging import Thing, Vote, merge, votes_of
from cvae_grounding.outputs.exporting.predictions import Predicted


class Label(NamedTuple):
    """`box` is x, y, width and height, within the picture. Only videos have track ids."""

    category: str
    box: Box
    confidence: float | None
    phrases: list[str]
    track_id: int | None


class Picture(NamedTuple):
    """A picture, or the `frame` of a video.

    Attributes:
        name: The path that the predictions give it, or else its id.
        file: Where the picture or the video is, if it was found.
        seconds: The time at which a frame was looked at.
        timestamp: The time at which that frame begins to show.
    """

    id: str
    name: str
    file: Path | None
    size: tuple[int, int]
    split: str | None
    labels: list[Label]
    coco_id: int | str | None = None
    frame: int | None = None
    seconds: float | None = None
    timestamp: float | None = None


@dataclass
class ExportSummary:
    """What `export` wrote. It prints as a table, and each counter is by category.

    Attributes:
        pictures: How many pictures and frames were written.
        kept: The labels written.
        merged: Further boxes that went into those.
        below: Objects that were dropped for too little confidence.
        unlisted: Phrases that were dropped for naming none of the categories.
    """

    pictures: int = 0
    kept: Counter[str] = field(default_factory=Counter)
    merged: Counter[str] = field(default_factory=Counter)
    below: Counter[str] = field(default_factory=Counter)
    unlisted: Counter[str] = field(default_factory=Counter)

    def __str__(self) -> str:
        columns = self.kept, self.merged, self.below, self.unlisted
        names = sorted(set().union(*columns), key=lambda n: ([-c[n] for c in columns], n))
        rows = [["category", "kept", "merged in", "dropped: unsure", "dropped: no category"]]
        rows += [[name, *(f"{column[name]:,}" for column in columns)] for name in names]
        rows.append(["(all)", *(f"{column.total():,}" for column in columns)])
        labels = counted(self.kept.total(), "label")
        return f"{align(rows)}\n{labels} in {counted(self.pictures, 'picture')}."


class Dataset:
    """Pictures wait in a temporary file, as no format can be written until all are known.

    Args:
        min_confidence: None if the boxes have no confidence.
        folder: For that file.

    Attributes:
        names: Every category that has a label in any split.
    """

    def __init__(
        self, categories: Categories, min_confidence: float | None, split: str | None, folder: Path
    ) -> None:
        self.categories, self._min_confidence, self._split = categories, min_confidence, split
        self._spool = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._tracks = 0
        self.names: set[str] = set()
        self.summary = ExportSummary()

    def close(self) -> None:
        self._spool.close()

    @property
    def category_ids(self) -> dict[str, int]:
        """As COCO has them, in the order of YOLO's classes."""
        return self.categories.ids or {name: n for n, name in enumerate(sorted(self.names), 1)}

    def wants(self, predicted: Predicted) -> bool:
        return self._split in (None, predicted.split)

    def add(self, predicted: Predicted, file: Path | None, timestamps: Mapping[int, float]) -> None:
        """One of another split only adds its categories."""
        is_wanted, name = self.wants(predicted), predicted.file or predicted.id
        summary = self.summary if is_wanted else ExportSummary()
        is_video = predicted.seconds is not None
        times = {0: None} if predicted.seconds is None else predicted.seconds
        labels: dict[int, list[Label]] = {frame: [] for frame in sorted(times)}
        for thing in merge(list(votes_in(predicted, self.categories, summary.unlisted))):
            self._tracks += 1
            for frame, label in self._labels(thing, predicted.size, summary):
                labels[frame].append(label._replace(track_id=self._tracks) if is_video else label)
        self.names |= summary.kept.keys()
        if not is_wanted:
            return
        summary.pictures += len(labels)
        whole = Picture(predicted.id, name, file, predicted.size, predicted.split, [])
        for frame, own in labels.items():
            if is_video:
                picture = whole._replace(labels=own, frame=frame, seconds=times[frame])
                picture = picture._replace(timestamp=timestamps.get(frame))
            else:
                picture = whole._replace(labels=own, coco_id=predicted.coco_id)
            pickle.dump(picture, self._spool)

    def __iter__(self) -> Iterator[Picture]:
        self._spool.seek(0)
        for _ in range(self.summary.pictures):
            yield pickle.load(self._spool)

    def _labels(
        self, thing: Thing, size: tuple[int, int], summary: ExportSummary
    ) -> Iterator[tuple[int, Label]]:
        for frame, (box, confidence) in thing.track.items():
            confidence, extent = round(confidence, 4), corner_and_size(box, size)
            if confidence < (self._min_confidence or 0) or min(extent[2:]) <= 0:
                summary.below[thing.category] += 1
                continue
            summary.kept[thing.category] += 1
            summary.merged[thing.category] += sum(frame in v.track for v in thing.votes) - 1
            score = None if self._min_confidence is None else confidence
            yield frame, Label(thing.category, extent, score, thing.phrases(frame), None)


def votes_in(
    predicted: Predicted, categories: Categories, unlisted: Counter[str]
) -> Iterator[Vote]:
    """Those of a picture's phrases that name a category. The others are counted in `unlisted`."""
    numbers: dict[tuple[str, ...], int] = {}
    for sentence, words, segment in predicted.captions:
        number = numbers.setdefault(sentence.tokens, len(numbers))
        for word in words:
            name, is_category = categories(sentence, word.position, word.lemma, predicted.language)
            if is_category:
                yield from votes_of(word, number, name, segment)
            else:
                unlisted[name] += 1


def corner_and_size(box: Box, size: tuple[int, int]) -> Box:
    """Our boxes include their last pixel, so they end one further on."""
    left, top, right, bottom = (
        round(min(max(edge, 0.0), side), 2)
        for edge, side in zip((box[0], box[1], box[2] + 1, box[3] + 1), size * 2, strict=True)
    )
    return left, top, round(right - left, 2), round(bottom - top, 2)
