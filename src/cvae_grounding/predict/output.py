"""What `predict` writes: `predictions.jsonl`, `overlays/` and `report.html`."""

import json
import logging
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cvae_grounding.core.errors import InputError
from cvae_grounding.formats.output_folder import OutputFolder
from cvae_grounding.formats.own.ids import without_suffix
from cvae_grounding.io.files import write_text
from cvae_grounding.io.signals import uninterrupted
from cvae_grounding.plotting.report import Report
from cvae_grounding.predict.inputs import Album, Input
from cvae_grounding.predict.result import Result

log = logging.getLogger(__name__)

_MOST_FAILURES_SHOWN = 20
_PREDICTIONS, _REPORT = "predictions.jsonl", "report.html"


class Output:
    """Takes results in any order, and writes their lines in the order of their numbers.

    Attributes:
        written: How many results it has.
        failures: Why each input was left out.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self._output = folder, OutputFolder(folder)
        self._output.require_free(_PREDICTIONS, _REPORT)
        self._report = Report("Grounded captions")
        self._lines: dict[int, str] = {}
        self._overlays: dict[str, str] = {}  # by their names in lower case
        self._stem_uses: Counter[str] = Counter()
        self.written = 0
        self.failures: list[str] = []

    @contextmanager
    def filling(self, album: Album) -> Iterator[None]:
        """Write the files when the block ends, so that even an interruption keeps what is done."""
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"{self.folder}: cannot be made ({error.strerror}). Choose another --output_dir."
            ) from None
        try:
            yield
        finally:
            with uninterrupted():
                self._finish(album)
        if not self.written:
            raise InputError("No input could be used, for the reasons above. Nothing was written.")

    @contextmanager
    def or_left_out(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.failures.append(str(error))

    def add(self, number: int, item: Input, result: Result, album: Album) -> None:
        with uninterrupted():
            overlay = self._overlay_name(item.id) if result.pictures else None
            if overlay is not None:
                with self._output.writing(overlay):
                    result.save(self.folder / overlay)
            line = {"id": item.id, "source": str(item.path), "overlay": overlay}
            self.add_line(number, line | {"text": result.written} | result.to_dict())
            self.written += 1
            if album.folder is None or result.pictures:
                self._report.add(item.id if item.store else str(item.path), result)

    def add_line(self, number: int, line: dict[str, Any]) -> None:
        self._lines[number] = f"{json.dumps(line)}\n"

    def _overlay_name(self, sample_id: str) -> str:
        """A plain name that no other input has in any case, nor any file of the user's."""
        stem = re.sub(r"[^\w-]+", "_", without_suffix(sample_id))[-50:]
        while True:
            self._stem_uses[stem.casefold()] += 1
            number = self._stem_uses[stem.casefold()]
            name = f"overlays/{stem}.jpg" if number == 1 else f"overlays/{stem}-{number}.jpg"
            if name.casefold() not in self._overlays and self._output.is_free(name):
                self._overlays[name.casefold()] = name
                return name

    def _finish(self, album: Album) -> None:
        if album.lacking:
            log.warning(
                f"{album.folder}: has no picture of {len(album.lacking):,} samples, such as "
                f"{album.lacking[0]!r}. They are only in predictions.jsonl."
            )
        notes = [f"Left out: {failure}" for failure in self.failures]
        for note in notes:
            log.warning(note)
        if len(notes) > _MOST_FAILURES_SHOWN:
            notes[_MOST_FAILURES_SHOWN:] = [f"{len(notes):,} inputs in all were left out."]
        if self.written:
            lines = (self._lines[number] for number in sorted(self._lines))
            with self._output.writing(_PREDICTIONS, _REPORT):
                write_text(self.folder / _PREDICTIONS, "".join(lines))
                self._report.write(self.folder / _REPORT, self.written, notes)
            for path in (self.folder / "overlays").glob("*.jpg"):  # of earlier runs too
                name = f"overlays/{path.name}"
                if self._overlays.get(name.casefold()) != name:
                    self._output.remove(name)
