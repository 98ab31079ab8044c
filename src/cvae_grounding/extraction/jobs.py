"""Filling a feature store from files. One that cannot be read is listed and left out."""

import hashlib
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Literal

import numpy as np
from tqdm import tqdm

from cvae_grounding.core.errors import InputError, counted
from cvae_grounding.core.segments import segment_id, split_segment_id
from cvae_grounding.extraction.cnn import Cnn
from cvae_grounding.extraction.extractor import Extractor
from cvae_grounding.extraction.runtime import batches
from cvae_grounding.extraction.squashing import Decoder, Size, Squashed, squash
from cvae_grounding.features.sample import Classifier, Features
from cvae_grounding.features.store import FeatureStore
from cvae_grounding.features.store_writer import StoreWriter
from cvae_grounding.formats.own.samples import Spans
from cvae_grounding.io.videos import Video, middles

log = logging.getLogger(__name__)


class Job:
    """One run that writes a store, or carries on with it.

    Attributes:
        written: The samples in the store, once it is finished.
        failures: Why each file or segment was left out.
    """

    def __init__(self, output: Path, batch_size: int) -> None:
        self._output, self._batch_size = output, batch_size
        self.written = 0
        self.failures: list[str] = []

    def pictures(
        self, extractor: Extractor, files: Mapping[str, Path], classifier: Classifier
    ) -> None:
        layout = extractor.layout
        with self._writing(layout.provenance, layout.extractor, classifier, files):
            for ids, images in self._opened(files, extractor.input_sizes):
                for sample_id, features in zip(ids, extractor.pictures(images), strict=True):
                    self._add(sample_id, features)

    def videos(
        self,
        extractor: Extractor,
        files: Mapping[str, Path],
        segments: Mapping[str, Spans],
        classifier: Classifier,
    ) -> None:
        """A video that is not in `segments` is one segment."""

        counts = {name: max(spans, default=0) + 1 for name, spans in segments.items()}

        def extract(video: Video, sample_id: str) -> Features:
            name, index = split_segment_id(sample_id)
            spans = segments.get(name) or {0: (video.start, video.duration)}
            frames = video.frames(extractor.frame_times(video, spans[index]))
            position = (index, counts.get(name, 1), *video.fractions(spans[index]))
            return extractor.frames(frames, position)

        ids = {
            segment_id(name, index): path
            for name, path in files.items()
            for index in sorted(segments.get(name) or [0])
        }
        layout = extractor.layout
        with self._writing(layout.provenance, layout.extractor, classifier, ids, segments):
            self._each_segment(ids, extract)

    def copy(self, store: FeatureStore, classifier: Classifier | None) -> None:
        """The same samples with another classifier."""
        layout, files = store.layout, dict.fromkeys(store.ids, store.path.resolve())
        with self._writing(
            layout.provenance, layout.extractor, classifier, files, dtype=_dtype(store)
        ):
            for sample_id in store.ids:
                if sample_id not in self._writer.ids:
                    self._add(sample_id, store.read(sample_id))

    def add_cnn(
        self,
        store: FeatureStore,
        cnn: Cnn,
        files: Mapping[str, Path],
        provenance: str,
        extractor: str,
        classifier: Classifier | None,
    ) -> None:
        """The samples named in `files`, with their grid and global features from `cnn`."""

        def extract(video: Video, sample_id: str) -> Features:
            features = store.read(sample_id)
            start, end = np.asarray(features.position)[2:].astype(float) * video.duration
            frames = video.frames(middles((start, end), features.frame_count))
            squashed = (squash(frame, [cnn.size]) for frame in frames)
            grids = (cnn.grids(batch) for batch in batches(squashed, self._batch_size))
            grid = np.concatenate([cells.mean(1).numpy() for cells in grids])
            return replace(features, grid=grid, global_feature=grid.mean(0))

        regions = store.path.resolve(), _stamp(store.path)
        with self._writing(provenance, extractor, classifier, files, regions, _dtype(store)):
            if store.layout.video:
                self._each_segment(files, extract)
                return
            for ids, images in self._opened(files, [cnn.size]):
                stored = [store.read(sample_id) for sample_id in ids]
                for sample_id, features in zip(ids, cnn.add_to(stored, images), strict=True):
                    self._add(sample_id, features)

    @contextmanager
    def _writing(
        self,
        provenance: str,
        extractor: str,
        classifier: Classifier | None,
        files: Mapping[str, Path],
        inputs: object = None,
        dtype: Literal["float16", "float32"] = "float16",
    ) -> Iterator[None]:
        """A partial store is continued only if it was made from the same `files` and `inputs`.

        Samples whose file has changed since are done again.
        """
        job, total = hashlib.sha256(ascii((files, inputs)).encode()).hexdigest(), len(files)
        by_path = {path: _stamp(path) for path in set(files.values())}
        stamps = {sample_id: by_path[path] for sample_id, path in files.items()}
        with StoreWriter(self._output, provenance, dtype, extractor, job, stamps) as self._writer:
            if changed := self._writer.changed:
                log.info(f"The files of {counted(changed, 'finished sample')} have changed.")
            if done := len(self._writer.ids):
                log.info(f"Continuing {self._output}: {done:,} of {total:,} are done.")
            try:
                with tqdm(desc="Extracting", total=total, initial=done, unit="") as self._progress:
                    yield
            finally:
                for failure in self.failures:
                    log.warning(f"Left out: {failure}")
            if classifier is not None:
                self._writer.add_classifier(classifier)
            self.written = len(self._writer.ids)

    def _add(self, sample_id: str, features: Features) -> None:
        self._writer.add(sample_id, features)
        self._progress.update()

    def _leave_out(self, error: InputError, samples: int = 1) -> None:
        self.failures.append(str(error))
        self._progress.update(samples)

    def _opened(
        self, files: Mapping[str, Path], sizes: Sequence[Size]
    ) -> Iterator[tuple[list[str], list[Squashed]]]:
        """Batches of the pictures still to do. The next is decoded while one is in use."""
        todo = [sample_id for sample_id in files if sample_id not in self._writer.ids]
        with Decoder(sizes) as decoder:
            started: Iterable[dict[str, Future[Squashed]]] = (
                {sample_id: decoder.submit(files[sample_id]) for sample_id in batch}
                for batch in [*batches(todo, self._batch_size), []]
            )
            for batch, _ in pairwise(started):
                images = {}
                for sample_id, opening in batch.items():
                    try:
                        images[sample_id] = opening.result()
                    except InputError as error:
                        self._leave_out(error)
                if images:
                    yield list(images), list(images.values())

    def _each_segment(
        self, files: Mapping[str, Path], extract: Callable[[Video, str], Features]
    ) -> None:
        todo: dict[Path, list[str]] = {}
        for sample_id, path in files.items():
            if sample_id not in self._writer.ids:
                todo.setdefault(path, []).append(sample_id)
        for path, ids in todo.items():
            try:
                video = Video(path)
            except InputError as error:
                self._leave_out(error, len(ids))
                continue
            with video:
                self._segments_of(video, ids, extract)

    def _segments_of(
        self, video: Video, ids: Sequence[str], extract: Callable[[Video, str], Features]
    ) -> None:
        for sample_id in ids:
            try:
                features = extract(video, sample_id)
            except InputError as error:
                self._leave_out(InputError(f"{sample_id}, of {error}"))
            else:
                self._add(sample_id, features)


def _stamp(path: Path) -> str:
    """Changes whenever the file does. A copy may keep the time of writing, but not the ctime."""
    try:
        status = path.stat()
    except OSError:  # reading it will say why
        return "unreadable"
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _dtype(store: FeatureStore) -> Literal["float16", "float32"]:
    """The type in which a copy keeps the store's regions without loss."""
    first = store.read(next(iter(store.ids)))
    return "float16" if first.regions.dtype == np.float16 else "float32"
