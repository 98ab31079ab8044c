"""Filling a feature store from files. One that cannot be read is listed and left out."""

import hashlib
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from tqdm import tqdm

from cvae_grounding.core.errors import InputError, counted
from cvae_grounding.core.io.folders import path_text
from cvae_grounding.core.io.stamps import stamp_of
from cvae_grounding.core.io.videos import Video, middles
from cvae_grounding.core.layout import FeatureLayout
from cvae_grounding.core.segments import split_segment_id
from cvae_grounding.data.formats.own.samples import Spans
from cvae_grounding.features.extraction import decoding
from cvae_grounding.features.extraction.additions import Additions
from cvae_grounding.features.extraction.decoding import Cut, Segment, Unreadable
from cvae_grounding.features.extraction.extractor import Extractor
from cvae_grounding.features.extraction.settings import ExtractorSettings
from cvae_grounding.features.extraction.squashing import Size, Squashed
from cvae_grounding.features.origin import Origin
from cvae_grounding.features.sample import Classifier, Features
from cvae_grounding.features.store import FeatureStore
from cvae_grounding.features.store_writer import StoreWriter

log = logging.getLogger(__name__)


class Plan(NamedTuple):
    """What an extraction is to write.

    Attributes:
        files: By sample id, the picture or video.
        origin: What the store will record of those.
        segments: By video. One that has none here is one segment.
        same_ranking: Whether an unfinished store's boxes must have been ranked by the same names.
        kept: The ids to copy from `earlier`, the store that is at the output now.
    """

    files: Mapping[str, Path]
    origin: Origin
    segments: Mapping[str, Spans]
    same_ranking: bool
    earlier: FeatureStore | None
    kept: Sequence[str]


class Job:
    """One run that writes a store, or carries on with it.

    Args:
        overwrite: Discard any unfinished store of another job.

    Attributes:
        written: The samples in the store, once it is finished.
        failures: Why each file or segment was left out.
    """

    def __init__(self, output: Path, batch_size: int = 1, overwrite: bool = False) -> None:
        self._output, self._batch_size, self._overwrite = output, batch_size, overwrite
        self._planned_on = stamp_of(output)
        self.written = 0
        self.failures: list[str] = []

    def extract(self, extractor: Extractor, plan: Plan, classifier: Classifier) -> None:
        """The samples of the plan's files, after those that it keeps of an earlier store."""
        settings, earlier = extractor.settings, plan.earlier
        known = _origin_of([earlier] if earlier else [])
        ids = dict.fromkeys([*plan.kept, *plan.files])
        stamps, files = {**known.stamps, **plan.origin.stamps}, {**known.files, **plan.origin.files}
        origin = replace(
            plan.origin,
            stamps=(stamps := {name: stamps[name] for name in ids}),
            files=(files := {name: files[name] for name in ids}),
        )

        def cut(video: Video, sample_id: str) -> Cut:
            name, index = split_segment_id(sample_id)
            spans = plan.segments.get(name) or {0: (video.start, video.duration)}
            position = (index, max(spans) + 1, *video.fractions(spans[index]))
            return Cut(extractor.frame_times(video, spans[index]), position, video.frame_rate)

        def of_segment(segment: Segment) -> Features:
            features = extractor.frames(segment.frames, segment.cut.position)
            return replace(features, timing=segment.timing)

        if not plan.same_ranking:
            settings = replace(settings, names=ExtractorSettings.names)
        with self._writing(extractor.layout, classifier, settings, origin, len(ids)):
            if earlier is not None:
                self._copy(earlier, plan.kept)
            self._progress.reset(len(ids) - len(self._writer.ids))  # for an honest forecast
            sizes = extractor.input_sizes
            if settings.video:
                self._each_segment(plan.files, cut, sizes, of_segment)
            else:
                self._each_picture(plan.files, sizes, lambda own: extractor.pictures(own.values()))
            if earlier is not None and not self._overwrite:
                # A file that has become unreadable is no reason to lose its features.
                unread = [n for n in ids if n not in self._writer.ids and n in earlier.ids]
                stamps |= {name: known.stamps[name] for name in unread}
                self._copy(earlier, unread)

    def leave_empty(self, settings: ExtractorSettings, origin: Origin) -> None:
        """Write a shard that has no file."""
        layout = FeatureLayout(0, provenance=settings.provenance, extractor=settings.to_json())
        with self._writing(layout, None, settings, origin, 0):
            pass

    def copy(
        self, stores: Sequence[FeatureStore], classifier: Classifier | None, shard: str = ""
    ) -> None:
        """The samples of stores that were made alike, with this classifier."""
        origin = replace(_origin_of(stores), shard=shard)
        layout, total = stores[0].layout, sum(len(store.ids) for store in stores)
        timed = all(store.timing(next(iter(store.ids))) for store in stores)
        inputs = [(store.path.resolve(), stamp_of(store.path)) for store in stores]
        with self._writing(layout, classifier, inputs, origin, total, _dtype(stores), "Copying"):
            for store in stores:
                self._copy(store, store.ids, timed)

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

        origin = replace(_origin_of([store]), shard=store.origin.shard)
        inputs = store.path.resolve(), stamp_of(store.path), layout, additions.names
        with self._writing(layout, classifier, inputs, origin, len(files), _dtype([store])):
            if store.layout.video:
                self._each_segment(files, cut, additions.sizes, to_segment)
            else:
                self._each_picture(files, additions.sizes, to_pictures)

    @contextmanager
    def _writing(
        self,
        layout: FeatureLayout,
        classifier: Classifier | None,
        inputs: object,
        origin: Origin,
        total: int,
        dtype: Literal["float16", "float32"] = "float16",
        activity: str = "Extracting",
    ) -> Iterator[None]:
        """A partial store is continued only if it was made from the same `inputs`.

        Samples whose stamp has changed since are done again.
        """
        job = hashlib.sha256(ascii(inputs).encode()).hexdigest()
        self._writer = StoreWriter(
            self._output, layout.provenance, dtype, layout.extractor, job, origin, self._overwrite
        )
        with self._writer:
            if stamp_of(self._output) != self._planned_on:
                raise InputError(f"{self._output}: another command has just written it. Try again.")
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

    def _copy(self, store: FeatureStore, ids: Iterable[str], timed: bool = True) -> None:
        for sample_id in ids:
            if sample_id not in self._writer.ids:
                features = store.read(sample_id)
                self._add(sample_id, features if timed else replace(features, timing=None))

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


def _origin_of(stores: Sequence[FeatureStore]) -> Origin:
    """Of all their samples, with each file where it is now. Empty if none of them has any."""
    if not any(store.origin.stamps for store in stores):
        return Origin()
    origins = {name: store.origin for store in stores for name in store.ids}
    files = {name: origin.file(name) for name, origin in origins.items()}
    return Origin(
        {name: origin.stamps.get(name, "") for name, origin in origins.items()},
        {name: path_text(file) if file else "" for name, file in files.items()},
    )


def _dtype(stores: Sequence[FeatureStore]) -> Literal["float16", "float32"]:
    """The type in which a copy keeps the stores' regions without loss."""
    firsts = (store.read(next(iter(store.ids))) for store in stores)
    return "float16" if all(first.regions.dtype == np.float16 for first in firsts) else "float32"
