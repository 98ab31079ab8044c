"""The lines of `predictions.jsonl`, which go to disk as they come."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cvae_grounding.core.io.files import replacing
from cvae_grounding.core.predictions import PARTIAL_PREDICTIONS_FILE, PREDICTIONS_FILE


class Lines:
    """Takes numbered lines in any order. Only `finish` gives the file its real name."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / PARTIAL_PREDICTIONS_FILE
        self._offsets: dict[int, int] = {}
        self._size = 0

    def add(self, number: int, line: Mapping[str, Any]) -> None:
        data = f"{json.dumps(line)}\n".encode()
        with self._path.open("ab", buffering=0) as file:
            try:
                rest = memoryview(data)
                while rest:
                    rest = rest[file.write(rest) :]
            except OSError:
                file.truncate(self._size)  # a full disk is not to leave half a line
                raise
        self._offsets[number] = self._size
        self._size += len(data)

    def finish(self, additions: Mapping[int, Mapping[str, Any]]) -> None:
        """Write the lines in the order of their numbers, with any further keys of each."""
        with (
            self._path.open("rb") as partial,
            replacing(self._path.with_name(PREDICTIONS_FILE)) as scratch,
            scratch.open("wb") as whole,
        ):
            for number in sorted(self._offsets):
                partial.seek(self._offsets[number])
                line = partial.readline()
                if number in additions:
                    line = f"{json.dumps({**json.loads(line), **additions[number]})}\n".encode()
                whole.write(line)
        self._path.unlink()
