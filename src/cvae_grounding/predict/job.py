"""The work of `predict`. An input that cannot be used is listed and left out."""

import json
import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.segments import video_of
from cvae_grounding.features.sample import Features
from cvae_grounding.features.store import FeatureStore
from cvae_grounding.formats.output_folder import OutputFolder
from cvae_grounding.formats.own.ids import IdMatcher, without_suffix
from cvae_grounding.io.files import write_text
from cvae_grounding.io.folders import Listing, find_files
from cvae_grounding.io.pictures import PICTURE_SUFFIXES
from cvae_grounding.io.signals import uninterrupted
from cvae_grounding.io.videos import VIDEO_SUFFIXES
from cvae_grounding.plotting.report import Report
from cvae_grounding.predict.grounder import Grounder
from cvae_grounding.predict.result import Result

log = logging.getLogger(__name__)

_MEDIA = PICTURE_SUFFIXES | VIDEO_SUFFIXES
_STORES = (".h5", ".hdf5")
_FAILURES_IN_REPORT = 20
_PREDICTIONS, _REPORT = "predictions.jsonl", "report.html"


class _Input(NamedTuple):
    """A picture or video file, or one sample of the store at `path`."""

    id: str
    path: Path
    store: FeatureStore | None = None


class PredictionJob:
    """Fills `folder` with `predictions.jsonl`, `overlays/` and `report.html`.

    Args:
        caption: The sentence to ground. Without one, each input is captioned.

    Attributes:
        failures: Why each input was left out.
    """

    def __init__(self, model: Grounder, folder: Path, caption: str | None) -> None:
        model.require(caption)
        self._model, self._folder, self._caption = model, folder, caption
        self._output = OutputFolder(folder)
        self._output.require_free(_PREDICTIONS, _REPORT)
        self._report = Report("Grounded captions")
        self._lines: list[str] = []
        self._overlays: dict[str, str] = {}  # by their names in lower case
        self._stem_uses: Counter[str] = Counter()
        self.failures: list[str] = []

    @property
    def written(self) -> int:
        return len(self._lines)

    def run(self, paths: Sequence[Path], pictures: Path | None) -> None:
        """`pictures` is the folder of what the stores among `paths` were extracted from."""
        album = _Album(pictures)
        inputs: list[_Input] = []
        for path in dict.fromkeys(paths):
            with self._or_left_out():
                inputs += self._inputs(path)
        self._model.require(media=any(item.store is None for item in inputs))
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"{self._folder}: cannot be made ({error.strerror}). Choose another --output_dir."
            ) from None
        try:
            for item in tqdm(inputs, "Predicting", unit="", leave=False, disable=None):
                result = None
                with self._or_left_out():
                    result = self._predict(item, album)
                if result is not None:
                    with uninterrupted():
                        self._add(item, result, shown=pictures is None or bool(result.pictures))
        finally:  # so that an interruption keeps what is done
            with uninterrupted():
                self._finish(album)
        if not self._lines:
            raise InputError("No input could be used, for the reasons above. Nothing was written.")

    def _inputs(self, path: Path) -> list[_Input]:
        if path.suffix.lower() in _STORES and not path.is_dir():
            store = self._model.open_store(path)
            return [_Input(name, path, store) for name in store.ids]
        overlays = (self._folder / "overlays").resolve()  # of an earlier run
        listing = Listing(path)
        files = listing.find(_MEDIA).items()
        inputs = [_Input(name, file) for name, file in files if file.resolve().parent != overlays]
        if not inputs:
            cause = "holds no picture or video" if path.is_dir() else "not a picture or video"
            raise InputError(
                f"{path}: {'overlays go here' if files else cause}. Name files such as .jpg or "
                ".mp4, their folder, or a store (.h5), outside the output's overlays/."
            )
        listing.report_passed_over(_MEDIA)
        return inputs

    def _predict(self, item: _Input, album: "_Album") -> Result:
        source: Path | Features = item.path
        picture = None
        if item.store is not None:
            source = item.store.read(item.id)
            picture = album.find(item.id, source.frame_count)
        if self._caption is None:
            return self._model.caption(source, picture)
        return self._model.ground(source, self._caption, picture)

    def _add(self, item: _Input, result: Result, shown: bool) -> None:
        overlay = self._overlay_name(item.id) if result.pictures else None
        if overlay is not None:
            with self._output.writing(overlay):
                result.save(self._folder / overlay)
        line = {"id": item.id, "source": str(item.path), "overlay": overlay} | result.to_dict()
        self._lines.append(f"{json.dumps(line)}\n")
        if shown:
            self._report.add(item.id if item.store else str(item.path), result)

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

    def _finish(self, album: "_Album") -> None:
        if album.lacking:
            log.warning(
                f"{album.folder}: has no picture of {len(album.lacking):,} samples, such as "
                f"{album.lacking[0]!r}. They are only in predictions.jsonl."
            )
        notes = [f"Left out: {failure}" for failure in self.failures]
        for note in notes:
            log.warning(note)
        if len(notes) > _FAILURES_IN_REPORT:
            notes[_FAILURES_IN_REPORT:] = [f"{len(notes):,} inputs in all were left out."]
        if self._lines:
            with self._output.writing(_PREDICTIONS, _REPORT):
                write_text(self._folder / _PREDICTIONS, "".join(self._lines))
                self._report.write(self._folder / _REPORT, self.written, notes)
            for path in (self._folder / "overlays").glob("*.jpg"):  # of earlier runs too
                name = f"overlays/{path.name}"
                if self._overlays.get(name.casefold()) != name:
                    self._output.remove(name)

    @contextmanager
    def _or_left_out(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.failures.append(str(error))


class _Album:
    """The files that show a store's samples.

    Attributes:
        lacking: The ids that were asked for in vain.
    """

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self.lacking: list[str] = []
        self._pictures = find_files(folder, PICTURE_SUFFIXES) if folder else {}
        self._videos = find_files(folder, VIDEO_SUFFIXES) if folder else {}
        self._matchers = IdMatcher(self._pictures), IdMatcher(self._videos)

    def find(self, sample_id: str, frame_count: int) -> Path | list[Path] | None:
        """A picture, a segment's video, or its frames as the demo or ActivityNet names them."""
        for names in (
            [f"{sample_id}-{frame}" for frame in range(frame_count)],
            [f"{sample_id}/{frame + 1:02d}" for frame in range(frame_count)],
        ):
            if frame_count > 1 and all(name in self._pictures for name in names):
                return [self._pictures[name] for name in names]
        with suppress(InputError):  # several files fit
            if frame_count == 1 and (name := self._matchers[0].find(sample_id, self.folder)):
                return self._pictures[name]
            if name := self._matchers[1].find(video_of(sample_id), self.folder):
                return self._videos[name]
        if self.folder is not None:
            self.lacking.append(sample_id)
        return None
