"""What `predict` writes: `predictions.jsonl`, `overlays/` and `report.html`."""

import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.outputs import ResultsFolder
from cvae_grounding.core.io.signals import uninterrupted
from cvae_grounding.core.io.stamps import stamp_of
from cvae_grounding.core.predictions import PREDICTIONS_FILE
from cvae_grounding.data.formats.own.album import Album
from cvae_grounding.data.formats.stems import Stems
from cvae_grounding.grounding.predict.inputs import OVERLAYS, Input
from cvae_grounding.grounding.predict.movies import Movies
from cvae_grounding.outputs.lines import Lines
from cvae_grounding.outputs.plotting.report import Report
from cvae_grounding.outputs.result import Result

log = logging.getLogger(__name__)

_MOST_FAILURES_SHOWN = 20
_REPORT = "report.html"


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
        overwrite: bool = False,
    ) -> None:
        self.folder = folder
        self._output = ResultsFolder(folder, (PREDICTIONS_FILE, _REPORT, OVERLAYS), overwrite)
        self._report = Report("Grounded captions", least_confident_first)
        self._min_confidence, self.language = min_confidence, "en"
        self._stems = Stems()
        self._file_stamps: dict[Path, str] = {}
        self.movies, self._mp4 = Movies(), mp4
        self.written = 0
        self.failures: list[str] = []

    @contextmanager
    def filling(self, album: Album) -> Iterator[None]:
        """Results are added within the block. Earlier ones stay in place unless it succeeds."""
        with self._output.writing(keep_unfinished=True) as stage:
            self._lines = Lines(stage)
            yield
            if not self.written:
                shutil.rmtree(stage)
                self._notes(album)
                raise InputError("No input could be used, for the reasons above.")
            try:
                self.movies.write(stage, self.failures)
            finally:  # they take long, and the predictions are whole without them
                with uninterrupted():
                    self._finish(album)

    @contextmanager
    def or_left_out(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.failures.append(str(error))

    def add(self, number: int, item: Input, result: Result, album: Album) -> None:
        result, overlay = result.confident(self._min_confidence), None
        if result.pictures:
            overlay = f"{OVERLAYS}/{self._stems.take(item.id)}.jpg"
            result.save(self._output.stage / overlay)
        line: dict[str, Any] = {"id": item.id, "source": str(item.path), "overlay": overlay}
        line |= {"text": result.written} | result.to_dict()
        self.add_line(number, line | self._facts(item, result))
        self.written += 1
        if self._mp4:
            self.movies.add(number, result)
        if album.folder is None or result.pictures:
            self._report.add(item.id if item.store else str(item.path), result)

    def add_line(self, number: int, line: dict[str, Any]) -> None:
        self._lines.add(number, line)

    def _facts(self, item: Input, result: Result) -> dict[str, object]:
        """What `export` needs besides the boxes."""
        facts, span = dict(item.facts), result.pictures.span
        if item.store is None:
            if item.path not in self._file_stamps:
                self._file_stamps[item.path] = stamp_of(item.path)
            facts["stamp"] = self._file_stamps[item.path]
        else:
            origin = item.store.origin
            if (file := result.pictures.file or origin.file(item.id)) is not None:
                facts["picture"] = str(file).removeprefix(f"{Path.cwd()}{os.sep}")
            if stamp := origin.file_stamp(item.id):
                facts["stamp"] = stamp
            span = origin.span(item.id) or span
        if span is not None:
            facts["start"] = round(span[0], 3)
        return facts if self.language == "en" else facts | {"language": self.language}

    def _notes(self, album: Album) -> list[str]:
        """Say what was left out, and return that for the report."""
        if album.lacking:
            log.warning(
                f"{album.folder}: has no picture of {len(album.lacking):,} samples, such as "
                f"{next(iter(album.lacking))!r}. They are only in {PREDICTIONS_FILE}."
            )
        notes = [f"Left out: {failure}" for failure in self.failures]
        for note in notes:
            log.warning(note)
        if len(notes) > _MOST_FAILURES_SHOWN:
            notes[_MOST_FAILURES_SHOWN:] = [f"{len(notes):,} inputs in all were left out."]
        return notes

    def _finish(self, album: Album) -> None:
        shown = self.movies.written.items()
        self._lines.finish({n: {"video": name} for name, numbers in shown for n in numbers})
        self._report.write(self._output.stage / _REPORT, self.written, self._notes(album))
        self._output.publish_results()
