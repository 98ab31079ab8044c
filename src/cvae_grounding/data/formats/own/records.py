"""What the reader of a layout yields."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from cvae_grounding.core.io.videos import FrameRule


class Record(NamedTuple):
    """A row of a table, an object in JSON, or a subtitle.

    Attributes:
        where: The file and the place in it, for messages.
        fields: Values by the file's own names.
        segment: The segment's index in its video, in a layout that numbers them.
    """

    where: str
    fields: dict[str, Any]
    segment: int | None = None


class Notices:
    """What was left out, mended or doubtful: a count and the first case of each kind."""

    def __init__(self) -> None:
        self._kinds: dict[str, tuple[int, str]] = {}

    def add(self, kind: str, case: str) -> None:
        count, first = self._kinds.get(kind, (0, case))
        self._kinds[kind] = count + 1, first

    def lines(self) -> list[str]:
        return [
            f"{kind}: {first}" if count == 1 else f"{kind}: {count:,}, such as {first}"
            for kind, (count, first) in self._kinds.items()
        ]


@dataclass
class Reading:
    """A file's records, and what else its reader knows.

    Attributes:
        layout: The layout, in words.
        presets: By meaning, the fields that the layout fixes. An empty tuple rules all out.
        frames: How frames are taken from the segments of this layout.
    """

    path: Path
    layout: str = ""
    encoding: str = ""
    records: list[Record] = field(default_factory=list)
    presets: dict[str, tuple[str, ...]] = field(default_factory=dict)
    frames: FrameRule = "auto"
    notices: Notices = field(default_factory=Notices)
