"""What `predict` writes: `predictions.jsonl`, `overlays/` and `report.html`."""

import logging
import os
import shutil
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

from cvae_grounding.core.errors import InputError, counted
from cvae_grounding.core.io.outputs import ResultsFolder
from cvae_grounding.core.io.signals import uninterrupted
from cvae_grounding.core.io.stamps import stamp_of
from cvae_grounding.data.formats.own.album import Album
from cvae_grounding.grounding.predict.inputs import OVERLAYS, Input
from cvae_grounding.outputs.jsonl import PREDICTIONS, PredictionsWriter
from cvae_grounding.outputs.plotting.movie import write_movie
from cvae_grounding.outputs.plotting.report import Report
from cvae_grounding.outputs.result import Result, SampleInfo
from cvae_grounding.outputs.stems import Stems

log = logging.getLogger(__name__)

REPORT = "report.html"
_MOST_FAILURES_SHOWN = 20
_MOST_RESULTS_PRINTED, _MOST_BOXES_PRINTED = 20, 12


class Output:
    """Takes results in any order, and writes their lines in the order of their numbers.

    It prints as a summary of what it wrote and, if they are few, as the results themselves.

    Attributes:
        album: The pictures or videos behind stored samples.
        written: How many results it has.
        failures: Why each input was left out.
        language: That of the captions.
        movies: By a line's number, the MP4 that shows it, once that is written.
    """

    def __init__(
        self,
        folder: Path,
        pictures: Path | None,
        min_confidence: float,
        least_confident_first: bool,
        mp4: bool,
        overwrite: bool,
    ) -> None:
        self.folder, self.min_confidence, self._mp4 = folder, min_confidence, mp4
        self._results = ResultsFolder(folder, (PREDICTIONS, REPORT, OVERLAYS), overwrite)
        self.report = Report("Grounded captions", least_confident_first)
        self._stems, self._stamp_of = Stems(), cache(stamp_of)
        self._by_video: dict[Path, dict[int, Result]] = defaultdict(dict)
        self.album, self.written, self.language = Album(pictures), 0, "en"
        self.failures: list[str] = []
        self._printed: dict[int, str] = {}
        self.movies: dict[int, str] = {}

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Results are added within the block. Earlier ones stay in place unless it succeeds."""
        with self._results.writing(keep_unfinished=True) as stage:
            self._lines = PredictionsWriter(stage)
            yield
            if not self.written:
                shutil.rmtree(stage)
                self._warn_of_failures()
                raise InputError("No input could be used, for the reasons above.")
            try:
                self._write_movies()
            finally:  # they take long, and the predictions are whole without them
                with uninterrupted():
                    self._lines.finish(self.movies)
                    self.report.write(stage / REPORT, self.written, self._warn_of_failures())
                    self._results.publish_results()

    def add(self, number: int, item: Input, result: Result) -> None:
        result = replace(result.confident(self.min_confidence), sample=self._sample(item, result))
        if result.sample.overlay:
            result.save(self._results.stage / result.sample.overlay)
        self._lines.add(number, result.to_line())
        self.written += 1
        name = item.sample.id if item.store else str(item.path)
        name += "" if (score := result.sample.score) is None else f" (score {score:.2f})"
        if self.written <= _MOST_RESULTS_PRINTED:
            self._printed[number] = _described(name, result)
        if self.album.folder is None or result.pictures:
            self.report.add(name, result)
        if self._mp4 and (video := result.pictures.video):  # only its words are held until the end
            pictures = result.pictures.unopened()
            words = Result(
                result.tokens,
                result.words,
                size=result.size,
                pictures=pictures,
                sample=result.sample,
            )
            self._by_video[video.resolve()][number] = words

    def add_error(self, item: Input, cause: str) -> None:
        """A line for each caption of an input that could not be used."""
        for number, sentence in item.captions.items():
            assert sentence is not None
            line = {"id": item.sample.id, "source": item.sample.source, "overlay": None}
            line |= {"text": sentence.text, "caption": " ".join(sentence.tokens), "size": None}
            self._lines.add(number, {**line, "words": [], "error": cause})

    def _sample(self, item: Input, result: Result) -> SampleInfo:
        """With the name of its overlay, and what `export` needs to find and check its picture."""
        classes, score = result.sample.classes, result.sample.score
        sample = item.sample._replace(language=self.language, classes=classes, score=score)
        span = result.pictures.span
        if item.store is None:
            stamp = self._stamp_of(item.path)
        else:
            stamp = item.store.origin.file_stamp(sample.id)
            span = item.store.origin.span(sample.id) or span
            if file := result.pictures.file or item.file:
                sample = sample._replace(picture=str(file).removeprefix(f"{Path.cwd()}{os.sep}"))
        overlay = f"{OVERLAYS}/{self._stems.take(sample.id)}.jpg" if result.pictures else None
        start = round(span[0], 3) if span else None
        return sample._replace(overlay=overlay, stamp=stamp or None, start=start)

    def _write_movies(self) -> None:
        stems = Stems()
        for video, results in self._by_video.items():
            name = f"{OVERLAYS}/{stems.take(video.name)}.mp4"
            try:
                write_movie(video, list(results.values()), self._results.stage / name)
                self.movies |= dict.fromkeys(results, name)
            except InputError as error:
                self.failures.append(f"the MP4 of {error}")

    def _warn_of_failures(self) -> list[str]:
        """Log what was left out, and return the notes on that for the report."""
        if lacking := self.album.lacking:
            log.warning(
                f"{self.album.folder}: has no picture of {len(lacking):,} samples, such as "
                f"{next(iter(lacking))!r}. They are only in {PREDICTIONS}."
            )
        notes = [f"Left out: {failure}" for failure in self.failures]
        for note in notes:
            log.warning(note)
        if len(notes) > _MOST_FAILURES_SHOWN:
            notes[_MOST_FAILURES_SHOWN:] = [f"{len(notes):,} inputs in all were left out."]
        return notes

    def __str__(self) -> str:
        left_out = f" Left out: {len(self.failures):,}, listed above." if self.failures else ""
        are_few = self.written <= _MOST_RESULTS_PRINTED
        lines = [text for _, text in sorted(self._printed.items()) if are_few]
        lines.append(f"Wrote {counted(self.written, 'prediction')} to {self.folder}.{left_out}")
        if count := len(set(self.movies.values())):
            lines.append(f"Wrote {counted(count, 'video')} with boxes to {self.folder / OVERLAYS}")
        return "\n".join([*lines, f"The report is {self.folder / REPORT}"])


def _described(name: str, result: Result) -> str:
    """For a terminal, which would obey the control characters that a file's name may hold."""
    caption, *boxes = repr(result).split("\n")
    if (more := len(boxes) - _MOST_BOXES_PRINTED) > 1:
        boxes[_MOST_BOXES_PRINTED:] = [f"  and {more:,} more"]
    title = f"{name if name.isprintable() else ascii(name)}: {caption}"
    return "\n".join([title.removesuffix(": "), *(boxes or ["  nothing was found"])])
