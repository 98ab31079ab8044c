"""What a store records of the files that its samples came from."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from cvae_grounding.core.segments import Span

_SPAN = re.compile(r"; \((\S+), (\S+)\) of ")


@dataclass(frozen=True)
class Origin:
    """It is empty for features that `extract` did not make.

    Attributes:
        stamps: By id, what `sample_stamp` gives.
        files: By id, the full path of the picture or video when it was extracted.
        shard: Which share of a larger job the store is, as `I/N`.
        folders: The store's folder when it was written, and now.
    """

    stamps: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)
    shard: str = ""
    folders: tuple[str, str] = ("", "")

    def file(self, sample_id: str) -> Path | None:
        """Where its picture or video should be. It may have moved along with the store."""
        if not (path := self.files.get(sample_id)):
            return None
        then, now = self.folders
        if then != now:
            moved = Path(os.path.normpath(Path(now, os.path.relpath(path, then))))
            if moved.exists():
                return moved
        return Path(path)

    def file_stamp(self, sample_id: str) -> str:
        """The `stamp_of` its picture or video. Empty if that is not known."""
        return self.stamps.get(sample_id, "").partition(";")[0]

    def span(self, sample_id: str) -> Span | None:
        """The seconds at which a segment was cut from its video, if it was."""
        match = _SPAN.search(self.stamps.get(sample_id, ""))
        return (float(match[1]), float(match[2])) if match else None

    def is_whole_video(self, sample_id: str) -> bool:
        return "; whole of " in self.stamps.get(sample_id, "")


def sample_stamp(file_stamp: str, span: Span | None = None, segments: int = 0) -> str:
    """A text that changes with the file, and with a segment's place among its video's."""
    return f"{file_stamp}; {span or 'whole'} of {segments}" if segments else f"{file_stamp};"
