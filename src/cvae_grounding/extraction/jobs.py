"""Filling a feature store from files. One that cannot be read is listed and left out."""

import hashlib
import logging
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
from tqdm import tqdm

from cvae_grounding.core.errors import InputError, counted
from cvae_grounding.core.layout import FeatureLayout
from cvae_grounding.core.segments import segment_id, split_segment_id
from cvae_grounding.extraction import decoding
from cvae_grounding.extraction.additions import Additions
from cvae_grounding.extraction.decoding import Cut, Segment, Unreadable
from cvae_grounding.extraction.extractor import Extractor
from cvae_grounding.extraction.output import file_stamp, file_stamps, reusable
from cvae_grounding.extraction.settings import ExtractorSettings
from cvae_grounding.extraction.squashing import Size, Squashed
from cvae_grounding.features.sample import Classifier, Features
from cvae_grounding.features.store import FeatureStore, read_origin
from cvae_grounding.features.store_writer import StoreWriter
from cvae_grounding.formats.own.samples import Spans
from cvae_grounding.io.videos import Video, middles

log = logging.getLogger(__name__)


class Job:
    """One run that writes a store, or carries on with it.

    Args:
        shard: Which share of a larger job it is, as `I/N`.
        earlier: The store that it replaces. Extraction keeps that one's unchanged samples.
        any_names: Keep them even if their boxes were ranked by other names.

    Attributes:
        written: The samples in the store, once it is finished.
        failures: Why each file or segment was left out.
    """

    def __init__(
        self,
        output: Path,
        batch_size: int = 1,
        shard: str = "",
        earlier: FeatureStore | None = None,
        any_names: bool = False,
    ) -> None:
        self._output, self._batch_size, self._shard = output, batch_size, shard
        self._earlier, self._any_names = earlier, any_names
        self.written = 0
        self.failures: list[str] = []

    def pictures(
        self, extractor: Extractor, files: Mapping[str, Path], classifier: Classifier
    ) -> None:
        with self._extracting(extractor, classifier, file_stamps(files)):
            self._each_picture(
                files, extractor.input_sizes, lambda images: extractor.pictures(images.values())
            )

    def videos(
        self,
        extractor: Extractor,
        files: Mapping[str, Path],
        segments: Mapping[str, Spans],
        classifier: Classifier,
    ) -> None:
        """A video that is not in `segments` is one segment."""
        counts = {name: max(segments.get(name) or [0]) + 1 for name in files}

        def cut(video: Video, sample_id: str) -> Cut:
            name, index = split_segment_id(sample_id)
            span = (segments.get(name) or {0: (video.start, video.duration)})[index]
            position = (index, counts[name], *video.fractions(span))
            return Cut(extractor.frame_times(video, span), position, video.frame_rate)

        paths, stamps = {}, {}
        for name, stamp in file_stamps(files).items():
            spans: Mapping[int, object] = segments.get(name) or {0: "whole"}
            for index in sorted(spans):
                paths[segment_id(name, index)] = files[name]
                stamps[segment_id(name, index)] = f"{stamp} {spans[index]} of {counts[name]}"

        def extract(segment: Segment) -> Features:
            if segment.id in kept and self._earlier is not None:
                deque(segment.frames, maxlen=0)  # they are decoded only for their timing
                features = self._earlier.read(segment.id)
            else:
                features = extractor.frames(segment.frames, segment.cut.position)
            return replace(features, timing=segment.timing)

        with self._extracting(extractor, classifier, stamps) as kept:
            self._each_segment(paths, cut, extractor.input_sizes, extract)

    def copy(self, stores: Sequence[FeatureStore], classifier: Classifier | None) -> None:
        """The samples of stores that were made alike, with this classifier."""
        sources = {sample_id: store for store in stores for sample_id in store.ids}
        known = {name: stamp for s in stores for name, stamp in read_origin(s).stamps.items()}
        stamps = {sample_id: known.get(sample_id, "") for sample_id in sources} if known else {}
        layout, dtype = stores[0].layout, _dtype(stores)
        timed = all(store.timing(next(iter(store.ids))) for store in stores)
        inputs = [(store.path.resolve(), file_stamp(store.path)) for store in stores]
        with self._writing(layout, classifier, inputs, stamps, len(sources), dtype, "Copying"):
            for sample_id, store in sources.items():
                if sample_id not in self._writer.ids:
                    features = store.read(sample_id)
                    self._add(sample_id, features if timed else replace(features, timing=None))

    def add(
        self,
        store: FeatureStore,
        additions: Additions,
        files: Mapping[str, Path],
        layout: FeatureLayout,
        classifier: Classifier | None,
    ) -> None:
        """The samples named in `files`, with what `additions` see in those files."""

        def cut(video: Video, sample_id: str) -> Cut:
            features = store.read(sample_id)
            start, end = np.asarray(features.position)[2:].astype(float) * video.duration
            return Cut(middles((start, end), features.frame_count), ())

        def to_segment(segment: Segment) -> Features:
            return additions.to_segment(store.read(segment.id), segment.frames, self._batch_size)

        def to_pictures(images: dict[str, Squashed]) -> list[Features]:
            return additions.to_pictures([*map(store.read, images)], [*images.values()])

        # A sample whose file has changed since its regions were made gets a stamp that fits none.
        known = read_origin(store).stamps
        stamps = {
            sample_id: known[sample_id] if known.get(sample_id, "").startswith(now) else f"{now}?"
            for sample_id, now in file_stamps(files).items()
        }
        inputs = store.path.resolve(), file_stamp(store.path), layout, additions.names
        with self._writing(layout, classifier, inputs, stamps, len(files), _dtype([store])):
            if store.layout.video:
                self._each_segment(files, cut, additions.sizes, to_segment)
            else:
                self._each_picture(files, additions.sizes, to_pictures)

    @contextmanager
    def _extracting(
        self, extractor: Extractor, classifier: Classifier, stamps: Mapping[str, str]
    ) -> Iterator[set[str]]:
        """Writing, with the ids of the earlier store's unchanged samples.

        Those are already in place, except for segments whose timing that store lacks.
        """
        settings, earlier, kept = extractor.settings, self._earlier, []
        if earlier is not None and reusable(earlier, settings, self._any_names):
            before = read_origin(earlier).stamps
            kept = [name for name, stamp in stamps.items() if before.get(name) == stamp]
            new, gone = len(stamps.keys() - before.keys()), len(before.keys() - stamps.keys())
            log.info(
                f"{self._output}: {new:,} new and {len(stamps) - new - len(kept):,} changed "
                f"samples to extract, {len(kept):,} unchanged to keep, {gone:,} gone to drop."
            )
        if self._any_names:
            settings = replace(settings, names=ExtractorSettings.names)
        with self._writing(extractor.layout, classifier, settings, stamps, len(stamps)):
            for sample_id in kept:
                if earlier is None or sample_id in self._writer.ids:
                    continue
                if not settings.video or earlier.timing(sample_id) is not None:
                    self._add(sample_id, earlier.read(sample_id))
            self._progress.reset(len(stamps) - len(self._writer.ids))  # for an honest forecast
            yield set(kept)

    @contextmanager
    def _writing(
        self,
        layout: FeatureLayout,
        classifier: Classifier | None,
        inputs: object,
        stamps: Mapping[str, str],
        total: int,
        dtype: Literal["float16", "float32"] = "float16",
        activity: str = "Extracting",
    ) -> Iterator[None]:
        """A partial store is continued only if it was made from the same `inputs`.

        Samples whose stamp has changed since are done again.
        """
        job = hashlib.sha256(ascii(inputs).encode()).hexdigest()
        self._writer = StoreWriter(
            self._output, layout.provenance, dtype, layout.extractor, job, stamps, self._shard
        )
        with self._writer:
            if changed := self._writer.changed:
                log.info(f"The files of {counted(changed, 'finished sample')} have changed.")
            if done := len(self._writer.ids):
                log.info(f"Continuing {self._output}: {done:,} of {total:,} are done.")
            try:
                with tqdm(desc=activity, total=total - done, unit="") as self._progress:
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

    def _leave_out(self, unreadable: Unreadable) -> None:
        self.failures.append(str(unreadable.error))
        self._progress.update(unreadable.samples)

    def _to_do(self, files: Mapping[str, Path]) -> dict[str, Path]:
        return {name: path for name, path in files.items() if name not in self._writer.ids}

    def _each_picture(
        self,
        files: Mapping[str, Path],
        sizes: Sequence[Size],
        extract: Callable[[dict[str, Squashed]], list[Features]],
    ) -> None:
        decoded = decoding.picture_batches(self._to_do(files), sizes, self._batch_size)
        with closing(decoded):
            for images in decoded:
                if isinstance(images, Unreadable):
                    self._leave_out(images)
                    continue
                for sample_id, features in zip(images, extract(images), strict=True):
                    self._add(sample_id, features)

    def _each_segment(
        self,
        files: Mapping[str, Path],
        cut: Callable[[Video, str], Cut],
        sizes: Sequence[Size],
        extract: Callable[[Segment], Features],
    ) -> None:
        decoded = decoding.segments(self._to_do(files), cut, sizes, 2 * self._batch_size)
        with closing(decoded):
            for segment in decoded:
                if isinstance(segment, Unreadable):
                    self._leave_out(segment)
                    continue
                try:
                    features = extract(segment)
                except InputError as error:
                    self._leave_out(Unreadable(InputError(f"{segment.id}, of {error}")))
                else:
                    self._add(segment.id, features)


def _dtype(stores: Sequence[FeatureStore]) -> Literal["float16", "float32"]:
    """The type in which a copy keeps the stores' regions without loss."""
    firsts = (store.read(next(iter(store.ids))) for store in stores)
    return "float16" if all(first.regions.dtype == np.float16 for first in firsts) else "float32"
