"""What the reader of a layout yields."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeGuard

from cvae_grounding.core.io.videos import FrameRule

Object = dict[str, Any]


def is_objects(value: Any) -> TypeGuard[list[Object]]:
    return isinstance(value, list) and bool(value) and all(isinstance(v, dict) for v in value)


class Record(NamedTuple):
    """A row of a table, an object in JSON, or a subtitle."""

    where: str  # the file and the place in it, for messages
    fields: Object
    segment: int | None = None  # its index in its video, in a layout that numbers segments
    folder: str = ""  # to which the name of its picture or video is relative
    is_cue: bool = False  # it is a line of subtitles, or of another transcript


class Notices:
    """Warnings about a file: a count and the first case of each kind."""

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
    """A file's records, and what its reader found out about it."""

    path: Path
    layout: str = ""  # in words, for messages
    encoding: str = ""
    records: list[Record] = field(default_factory=list)
    frames: FrameRule = "auto"  # how frames are taken from the segments of this layout
    notices: Notices = field(default_factory=Notices)

    def field_names(self) -> list[str]:
        return list(dict.fromkeys(name for record in self.records for name in record.fields))

    def texts(self, name: str) -> list[str]:
        """A field's texts and numbers, in the order of the records."""
        values = (record.fields.get(name) for record in self.records)
        texts = (str(value).strip() for value in values if isinstance(value, str | int | float))
        return list(filter(None, texts))
