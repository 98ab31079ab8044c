"""The labelled pictures that every format is written from."""

import pickle
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import IO, NamedTuple

from cvae_grounding.core.errors import counted
from cvae_grounding.core.samples import Box
from cvae_grounding.metrics.table import align
from cvae_grounding.outputs.exporting.categories import Categories
from cvae_grounding.outputs.exporting.images import ImageFile
from cvae_grounding.outputs.exporting.merging import merge, votes_in
from cvae_grounding.outputs.result import Result, SampleInfo


class Outline(NamedTuple):
    """An object's mask: the x and y of the corners of each of its parts, and its area in pixels."""

    polygons: list[list[list[float]]]
    area: float


class Label(NamedTuple):
    """`box` is x, y, width and height, within the picture. Only videos have track ids."""

    category: str
    box: Box
    confidence: float | None
    phrases: list[str]
    track_id: int | None
    outline: Outline | None = None


class LabelledImage(NamedTuple):
    sample: SampleInfo
    size: tuple[int, int]
    file: ImageFile
    labels: list[Label]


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
    """Categories are numbered only once all are known, so labels wait in the file `scratch`.

    Args:
        min_confidence: None if the boxes have no confidence.
    """

    def __init__(
        self, categories: Categories, min_confidence: float | None, scratch: IO[bytes]
    ) -> None:
        self.categories, self._min_confidence, self._scratch = categories, min_confidence, scratch
        self.summary = ExportSummary()
        self._names: set[str] = set()
        self._tracks = 0

    @property
    def category_ids(self) -> dict[str, int]:
        """COCO's ids, in the order of YOLO's classes."""
        return self.categories.ids or {name: n for n, name in enumerate(sorted(self._names), 1)}

    def add(self, results: Sequence[Result], files: Sequence[ImageFile], is_wanted: bool) -> None:
        """Label one clip. An unwanted one adds only its categories, so that splits share ids."""
        summary, labels = self.summary if is_wanted else ExportSummary(), defaultdict(list)
        sample, size = results[0].sample, results[0].size
        for thing in merge(list(votes_in(results, self.categories, summary.unlisted))):
            self._tracks += 1
            track_id = None if files[0].frame is None else self._tracks
            for frame, point in thing.track.items():
                confidence, box = round(point.confidence, 4), _corner_and_size(point.box, size)
                if confidence < (self._min_confidence or 0) or min(box[2:]) <= 0:
                    summary.below[thing.category] += 1
                    continue
                self._names.add(thing.category)
                summary.kept[thing.category] += 1
                summary.merged[thing.category] += len(thing.phrases[frame]) - 1
                score = None if self._min_confidence is None else confidence
                phrases = list(dict.fromkeys(thing.phrases[frame]))
                labels[frame].append(Label(thing.category, box, score, phrases, track_id))
        for file in files if is_wanted else ():
            summary.pictures += 1
            about = sample if file.frame is None else sample._replace(coco_id=None)
            pickle.dump(LabelledImage(about, size, file, labels[file.frame or 0]), self._scratch)

    def rewrite(self, images: Iterable[LabelledImage], scratch: IO[bytes]) -> None:
        """Replace each image by one of `images`, which then wait in another file."""
        for image in images:
            pickle.dump(image, scratch)
        self._scratch = scratch

    def __iter__(self) -> Iterator[LabelledImage]:
        self._scratch.seek(0)
        return (pickle.load(self._scratch) for _ in range(self.summary.pictures))


def _corner_and_size(box: Box, size: tuple[int, int]) -> Box:
    """Our boxes include their last pixel, so they end one further on."""
    left, top, right, bottom = (
        round(min(max(edge, 0.0), side), 2)
        for edge, side in zip((box[0], box[1], box[2] + 1, box[3] + 1), size * 2, strict=True)
    )
    return left, top, round(right - left, 2), round(bottom - top, 2)
