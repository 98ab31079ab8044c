"""`extract --regions_from`: a copy of a store, with other classes or with further features."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.pictures import Squashed, squash
from cvae_grounding.core.io.stamps import stamp_of
from cvae_grounding.core.io.videos import Video, middles
from cvae_grounding.features.extraction.additions import Additions
from cvae_grounding.features.extraction.decoding import picture_worker, segment_worker, spread
from cvae_grounding.features.extraction.job import Job, Outcomes, lossless_dtype
from cvae_grounding.features.extraction.runtime import Runtime
from cvae_grounding.features.extraction.settings import (
    ExtractorSettings,
    attended_regions,
    with_cnn,
)
from cvae_grounding.features.extraction.text_encoder import text_encoder
from cvae_grounding.features.sample import Features
from cvae_grounding.features.store import FeatureStore


def amend(
    job: Job,
    store: FeatureStore,
    files: Mapping[str, Path] | None,
    classes: Sequence[str] | None,
    added: ExtractorSettings,
    device: str | None = None,
    batch_size: int | None = None,
) -> str:
    """Copy `store`, keeping its regions.

    Args:
        files: By sample id, the picture or video. None if no network is added.
        classes: The names for a new classifier. None keeps the store's.
        added: Its `cnn` and `appearance` are run on the files, in its `precision`.
    """
    in_place = job.output.exists() and job.output.samefile(store.path)
    if job.earlier and not (job.overwrite or in_place):
        raise job.refusal("is another store")
    if in_place and files is not None:
        raise InputError(
            f"{job.output}: would lose any sample whose file is unreadable. Name another."
        )
    layout, classifier, added = store.layout, store.classifier(), added.with_full_paths()
    if added.cnn:
        layout = replace(layout, provenance=with_cnn(layout.provenance, added.cnn))
    if layout.extractor:
        settings = ExtractorSettings.from_json(layout.extractor)
        if files is not None:
            cnn, appearance = added.cnn or settings.cnn, added.appearance or settings.appearance
            amended = replace(settings, cnn=cnn, appearance=appearance)
            layout = replace(layout, extractor=amended.to_json())
        if classes is not None:
            classifier = text_encoder(settings).classifier(classes)
    elif classes is not None:
        raise InputError(
            f"{store.path}: was not made by `cvae-ground extract`, so its detector cannot score "
            "other classes. Leave out --classes and --captions."
        )
    runtime = Runtime(device, added.precision)
    additions = Additions(added, runtime, attended_regions(layout.extractor))
    batch = batch_size or runtime.batch_size

    def decode(video: Video, name: str) -> Iterator[Squashed]:
        features = store.read(name)
        start, end = np.asarray(features.position)[2:].astype(float) * video.duration
        times = middles((start, end), features.frame_count)
        return (squash(image, additions.sizes) for image in video.frames(times))

    def add_to_segment(name: str, frames: Iterator[Squashed]) -> Features:
        return additions.to_segment(store.read(name), frames, batch)

    def add_to_pictures(names: list[str], pictures: list[Squashed]) -> list[Features]:
        return additions.to_pictures([*map(store.read, names)], pictures)

    def produce(ids: list[str]) -> Outcomes:
        if files is None:
            return ((name, store.read(name)) for name in ids)
        paths = {name: files[name] for name in ids}
        if layout.video:
            return spread(paths, 1, [segment_worker(decode, add_to_segment)] * runtime.workers)
        return spread(
            paths, batch, [picture_worker(additions.sizes, add_to_pictures)] * runtime.workers
        )

    samples = {name: store.origin.of(name) for name in files or store.ids}
    inputs = store.path.resolve(), stamp_of(store.path), added.cnn, added.appearance
    dtype, shard = lossless_dtype(store), store.origin.shard
    return job.write(samples, produce, layout, classifier, inputs, dtype, shard)
