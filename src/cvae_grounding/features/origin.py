"""What a store records of the files that its samples came from."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

from cvae_grounding.core.segments import Span

_SEGMENT = re.compile(r" (?:whole|\((\S+), (\S+)\)) of (\d+)")


class SampleOrigin(NamedTuple):
    """The picture, or the part of a video, that a sample was extracted from. Empty if unknown.

    Attributes:
        file: The file's full path.
        stamp: The `stamp_of` that file.
        span: A segment's start and end, unless it is the whole video.
        segments: How many segments the video has; 0 for a picture.
    """

    file: str = ""
    stamp: str = ""
    span: Span | None = None
    segments: int = 0

    def to_text(self) -> str:
        """All but the path, as a store's `stamps` holds it."""
        segment = f" {self.span or 'whole'} of {self.segments}" if self.segments else ""
        return f"{self.stamp};{segment}"

    @classmethod
    def from_text(cls, file: str, text: str) -> Self:
        stamp, _, segment = text.partition(";")
        if not (match := _SEGMENT.fullmatch(segment)):
            return cls(file, stamp)
        span = (float(match[1]), float(match[2])) if match[1] else None
        return cls(file, stamp, span, int(match[3]))


@dataclass(frozen=True)
class Origin:
    """The origins of a store's samples. It is empty for features that `extract` did not make.

    Attributes:
        shard: Which share of a larger extraction the store is, as `I/N`.
        folders: The store's folder when it was written, and now.
    """

    samples: Mapping[str, SampleOrigin] = field(default_factory=dict)
    shard: str = ""
    folders: tuple[str, str] = ("", "")

    def of(self, sample_id: str) -> SampleOrigin:
        """If the file has moved along with the store, this gives its new path."""
        sample, (then, now) = self._recorded(sample_id), self.folders
        if sample.file and then != now:
            moved = os.path.normpath(Path(now, os.path.relpath(sample.file, then)))
            if Path(moved).exists():
                return sample._replace(file=moved)
        return sample

    def file(self, sample_id: str) -> Path | None:
        return Path(file) if (file := self.of(sample_id).file) else None

    def file_stamp(self, sample_id: str) -> str:
        return self._recorded(sample_id).stamp

    def span(self, sample_id: str) -> Span | None:
        return self._recorded(sample_id).span

    def is_whole_video(self, sample_id: str) -> bool:
        return self._recorded(sample_id).segments > 0 and self.span(sample_id) is None

    def _recorded(self, sample_id: str) -> SampleOrigin:
        return self.samples.get(sample_id, SampleOrigin())
