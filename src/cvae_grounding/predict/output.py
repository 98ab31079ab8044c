"""What `predict` writes: `predictions.jsonl`, `overlays/` and `report.html`."""

import json
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cvae_grounding.core.errors import InputError
from cvae_grounding.formats.output_folder import OutputFolder, Stems
from cvae_grounding.formats.own.album import Album
from cvae_grounding.io.files import write_text
from cvae_grounding.io.signals import uninterrupted
from cvae_grounding.plotting.report import Report
from cvae_grounding.predict.inputs import Input
from cvae_grounding.predict.movies import Movies
from cvae_grounding.predict.result import Result

log = logging.getLogger(__name__)

_MOST_FAILURES_SHOWN = 20
_PREDICTIONS, _REPORT = "predictions.jsonl", "report.html"


class Output:
    """Takes results in any order, and writes their lines in the order of their numbers.

    Attributes:
        written: How many results it has.
        failures: Why each input was left out.
        language: That of the captions.
        movies: The videos with their boxes.
    """

    def __init__(
        self,
        folder: Path,
        min_confidence: float = 0.0,
        least_confident_first: bool = False,
        mp4: bool = True,
    ) -> None:
        self.folder, self._output = folder, OutputFolder(folder)
        self._output.require_free(_PREDICTIONS, _REPORT)
        self._report = Report("Grounded captions", least_confident_first)
        self._min_confidence, self.language = min_confidence, "en"
        self._lines: dict[int, str] = {}
        self._overlays: set[str] = set()
        self._stems = Stems()
        self.movies, self._mp4 = Movies(self._output), mp4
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
            if self.movies:  # they take long, and a kill is not to lose the predictions
                self._write_lines()
                self.failures += self.movies.write()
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
        result = result.confident(self._min_confidence)
        with uninterrupted():
            overlay = self._overlay_name(item.id) if result.pictures else None
            if overlay is not None:
                with self._output.writing(overlay):
                    result.save(self.folder / overlay)
            line: dict[str, Any] = {"id": item.id, "source": str(item.path), "overlay": overlay}
            line |= {"text": result.written} | result.to_dict()
            self.add_line(number, line | self._facts(item, result))
            self.written += 1
            if self._mp4:
                self.movies.add(number, result)
            if album.folder is None or result.pictures:
                self._report.add(item.id if item.store else str(item.path), result)

    def add_line(self, number: int, line: dict[str, Any]) -> None:
        self._lines[number] = f"{json.dumps(line)}\n"

    def _facts(self, item: Input, result: Result) -> dict[str, object]:
        """What `export` needs besides the boxes."""
        facts = dict(item.facts)
        if item.store is not None and (file := result.pictures.file) is not None:
            facts["picture"] = str(file).removeprefix(f"{Path.cwd()}{os.sep}")
        return facts if self.language == "en" else facts | {"language": self.language}

    def _overlay_name(self, sample_id: str) -> str:
        """A plain name that no other input has in any case, nor any file of the user's."""
        while not self._output.is_free(name := f"overlays/{self._stems.take(sample_id)}.jpg"):
            pass
        self._overlays.add(name)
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
            self._write_lines()
            with self._output.writing(_REPORT):
                self._report.write(self.folder / _REPORT, self.written, notes)
            kept = self._overlays | self.movies.written.keys()
            self._output.remove_others("overlays/", kept)  # of earlier runs

    def _write_lines(self) -> None:
        for name, numbers in self.movies.written.items():
            for number in numbers:
                self.add_line(number, json.loads(self._lines[number]) | {"video": name})
        lines = (self._lines[number] for number in sorted(self._lines))
        with self._output.writing(_PREDICTIONS):
            write_text(self.folder / _PREDICTIONS, "".join(lines))
