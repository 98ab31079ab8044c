"""Writing and reading `predictions.jsonl`, without holding its lines in memory."""

import json
import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from cvae_grounding.core.errors import InputError, counted
from cvae_grounding.core.io.files import expecting, replacing, require_file
from cvae_grounding.core.io.outputs import UNFINISHED
from cvae_grounding.core.segments import video_of
from cvae_grounding.outputs.result import Result

log = logging.getLogger(__name__)

PREDICTIONS = "predictions.jsonl"
_PARTIAL = "predictions.partial.jsonl"


class PredictionsWriter:
    """Appends numbered lines, in any order, to a partial file, which `finish` sorts and renames."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / _PARTIAL
        self._offsets: dict[int, int] = {}

    def add(self, number: int, line: Mapping[str, Any]) -> None:
        with self._path.open("ab", buffering=0) as file:
            offset, rest = file.tell(), f"{json.dumps(line)}\n".encode()
            try:
                while rest:
                    rest = rest[file.write(rest) :]
            except OSError:
                file.truncate(offset)  # a full disk must not leave half a line
                raise
        self._offsets[number] = offset

    def finish(self, videos: Mapping[int, str]) -> None:
        """`videos` has, by a line's number, the MP4 that shows its caption."""
        with (
            self._path.open("rb") as partial,
            replacing(self._path.with_name(PREDICTIONS)) as scratch,
            scratch.open("wb") as whole,
        ):
            for number in sorted(self._offsets):
                partial.seek(self._offsets[number])
                line = partial.readline()
                if number in videos:
                    line = f"{json.dumps(json.loads(line) | {'video': videos[number]})}\n".encode()
                whole.write(line)
        self._path.unlink()


class PredictionsFile:
    """Yields a list of `Result`s for each picture or video, wherever in the file its lines are.

    A video whose segments are in several splits gives a list for each split.

    Args:
        path: The folder that `cvae-ground predict` wrote, or its `predictions.jsonl`.

    Attributes:
        has_confidence: False for a file of the first release.
        classes: The COCO id of each class that `predict --classes` looked for.
    """

    def __init__(self, path: str | Path) -> None:
        path = Path(path).expanduser()
        self.path = path / PREDICTIONS if path.is_dir() else path
        partials = [*path.glob(_PARTIAL), *path.glob(f"{UNFINISHED}*/{_PARTIAL}")]
        if partials and not self.path.exists():
            raise InputError(
                f"{path}: `cvae-ground predict` has not finished. Run it again or, for only the "
                f"part that was done, name {partials[0]}."
            )
        require_file(self.path, "Name the folder that `cvae-ground predict` wrote.")
        self._lines: dict[tuple[str, ...], list[tuple[int, int]]] = defaultdict(list)
        self.has_confidence, failed = True, 0
        self.classes: dict[str, int] = {}
        with self.path.open("rb") as file:
            for number, text in enumerate(file, 1):
                if not text.strip():
                    continue
                with self._parsing(number):
                    failed += "error" in (line := json.loads(text))
                    if "error" not in line:
                        key = line["source"], video_of(line["id"]), line.get("split")
                        self._lines[key].append((number, file.tell() - len(text)))
                        self.has_confidence &= all("confidence" in word for word in line["words"])
                        for name, coco_id in line.get("classes", {}).items():
                            if self.classes.setdefault(name, int(coco_id)) != coco_id:
                                raise ValueError(f"an earlier line has another id for {name!r}")
        if not self._lines:
            raise InputError(f"{self.path}: has no predictions. Run `cvae-ground predict` again.")
        if failed:
            log.warning(f"{self.path}: passed over {counted(failed, 'line')} with an `error`.")

    def __len__(self) -> int:
        return len(self._lines)

    def __iter__(self) -> Iterator[list[Result]]:
        with self.path.open("rb") as file:
            for lines in self._lines.values():
                results = []
                for number, offset in lines:
                    file.seek(offset)
                    with self._parsing(number):
                        results.append(Result.from_line(json.loads(file.readline())))
                yield results

    def _parsing(self, number: int) -> AbstractContextManager[None]:
        return expecting(f"{self.path}, line {number}", "JSON that `cvae-ground predict` wrote")
