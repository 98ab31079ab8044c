"""`extract`: plan the samples, copy those that the store has already, and compute the rest."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from cvae_grounding.core.errors import counted, listed
from cvae_grounding.core.io.folders import path_text
from cvae_grounding.core.io.stamps import is_same, may_be_same, stamp_of
from cvae_grounding.core.io.videos import Video
from cvae_grounding.core.segments import Span, segment_id, split_segment_id, video_of
from cvae_grounding.features.extraction.decoding import (
    Worker,
    picture_worker,
    segment_worker,
    spread,
)
from cvae_grounding.features.extraction.extractor import Extractor, SegmentFrame
from cvae_grounding.features.extraction.job import Job, Outcomes
from cvae_grounding.features.extraction.launchers import Launch
from cvae_grounding.features.extraction.runtime import devices
from cvae_grounding.features.extraction.settings import ExtractorSettings
from cvae_grounding.features.extraction.shards import Shard
from cvae_grounding.features.origin import SampleOrigin
from cvae_grounding.features.store import FeatureStore
from cvae_grounding.features.store_writer import Dtype

log = logging.getLogger(__name__)

Segments = Mapping[str, Mapping[int, Span]]
"""By video, the span of each segment by its index. A video without any is one segment."""


def extract(
    job: Job,
    files: Mapping[str, Path],
    segments: Segments,
    classes: Sequence[str],
    settings: ExtractorSettings,
    *,
    same_ranking: bool = False,
    shard: Shard | None = None,
    device: str | None = None,
    batch_size: int | None = None,
    launch: Launch | None = None,
) -> str:
    """Run the detector on `files`, which are by id. Everything is checked before a model loads.

    Args:
        classes: The names to store a classifier for. Boxes are ranked by these too.
        same_ranking: Keep earlier samples only if their boxes were ranked by the same names.
        launch: The other processes that share the work, if this is the first of several.
    """
    names = tuple(dict.fromkeys([*classes, *settings.names]))
    settings, shard_name = replace(settings.with_full_paths(), names=names), str(shard or "")
    if shard is not None:
        files, total = {name: path for name, path in files.items() if shard.holds(name)}, len(files)
        log.info(f"Shard {shard} has {len(files):,} of the {counted(total, 'file')}.")
    samples = _plan(files, segments if settings.video else None)
    kept: dict[str, SampleOrigin] = {}
    if earlier := job.earlier:
        obstacle = _obstacle(earlier, settings, shard_name, same_ranking, job.overwrite)
        if obstacle is None:
            kept = _samples_to_keep(job, earlier, samples)
        elif job.overwrite:
            log.info(f"{job.output}: {obstacle}. All files are extracted again.")
        else:
            raise job.refusal(obstacle)
        if not job.overwrite and (classifier := earlier.classifier()):
            classes = tuple(dict.fromkeys([*classes, *classifier.names]))
    extractors = [Extractor(settings, name, batch_size) for name in devices(device)]
    extractor, count = extractors[0], 1 if launch else extractors[0].runtime.workers
    workers = [_worker(each, samples) for _ in range(count) for each in extractors]
    more = f", in the first of {launch.processes} processes" if launch else ""
    log.info(f"Computing in {', '.join(str(each.runtime) for each in extractors)}{more}.")

    def produce(ids: list[str]) -> Outcomes:
        if earlier:
            yield from ((name, earlier.read(name)) for name in ids if name in kept)
        paths = {name: Path(samples[name].file) for name in ids if name not in kept}
        others = launch.workers((settings, samples)) if launch else []
        yield from spread(paths, 1 if settings.video else extractor.batch_size, workers + others)
        if launch:
            launch.dismiss()

    inputs = settings if same_ranking else replace(settings, names=ExtractorSettings.names)
    classifier = extractor.classifier(classes)
    dtype: Dtype = "int8" if settings.keeps_all else "float16"
    layout = extractor.layout
    return job.write(kept | samples, produce, layout, classifier, inputs, dtype, shard_name)


def serve(launch: Launch, device: str | None, batch_size: int | None) -> None:
    """Work for the first process of a launch."""
    launch.serve(lambda plan: _worker(Extractor(plan[0], device, batch_size), plan[1]))


def _worker(extractor: Extractor, samples: Mapping[str, SampleOrigin]) -> Worker:
    def decode(video: Video, name: str) -> Iterator[SegmentFrame]:
        index, origin = split_segment_id(name)[1], samples[name]
        return extractor.decode(video, origin.span, index=index, segments=origin.segments)

    if extractor.settings.video:
        return segment_worker(decode, lambda _, frames: extractor.segment(frames))
    return picture_worker(extractor.input_sizes, lambda _, pictures: extractor.detect(pictures))


def _plan(files: Mapping[str, Path], segments: Segments | None) -> dict[str, SampleOrigin]:
    """By id, a sample for each picture or, given `segments`, for each segment of each video."""
    samples = {}
    for name, path in tqdm(files.items(), "Reading files", unit="", leave=False, disable=None):
        file, stamp = str(path.parent.resolve() / path.name), stamp_of(path)
        if segments is None:
            samples[name] = SampleOrigin(file, stamp)
            continue
        spans = segments.get(name, {})
        indices = sorted(spans) or [0]
        for n in indices:
            samples[segment_id(name, n)] = SampleOrigin(file, stamp, spans.get(n), indices[-1] + 1)
    return samples


def _obstacle(
    earlier: FeatureStore,
    settings: ExtractorSettings,
    shard: str,
    same_ranking: bool,
    same_precision: bool,
) -> str | None:
    """Why new samples cannot be stored beside the earlier ones, if they cannot."""
    if shard and earlier.origin.shard != shard:
        held = f"shard {earlier.origin.shard}" if earlier.origin.shard else "a whole store"
        return f"is {held}, and each shard needs an --output of its own"
    lacks_times = earlier.layout.video and earlier.timing(next(iter(earlier.ids))) is None
    if not (earlier.layout.extractor and earlier.origin.samples) or lacks_times:
        return "has no record of the files that it was made from"
    before = ExtractorSettings.from_json(earlier.layout.extractor)
    conflicts = before.conflicts(settings)
    if same_ranking and before.names != settings.names:
        conflicts.append("other --classes")
    if same_precision and before.precision != settings.precision:
        conflicts.append(f"--precision {before.precision}, not {settings.precision}")
    made_with = f"was made with {'; '.join(conflicts)}. Only the same options can add to it"
    return made_with if conflicts else None


def _samples_to_keep(
    job: Job, earlier: FeatureStore, samples: Mapping[str, SampleOrigin]
) -> dict[str, SampleOrigin]:
    """The earlier samples that are unchanged and, without `overwrite`, those of other files."""
    file_id = video_of if earlier.layout.video else str
    files = set(map(file_id, samples))
    spans = {(file_id(name), origin.span) for name, origin in samples.items()}
    others, unchanged, lost = {}, {}, []
    for name in earlier.ids:
        old, new = earlier.origin.of(name), samples.get(name)
        if file_id(name) not in files:
            others[name] = old
        elif (file_id(name), old.span) not in spans:
            lost.append(name)
        if new is None:
            continue
        is_copy = old.stamp and may_be_same(old.stamp, new.stamp)
        if not (job.overwrite or is_copy or old.file == path_text(new.file)):
            raise job.refusal(
                f"its {name!r} is {old.file or 'another file'}, not {new.file}. For both in one "
                "store, extract the folder that holds both"
            )
        same_place = (old.span, old.segments) == (new.span, new.segments)
        if same_place and is_same(old.stamp, new.stamp, Path(new.file)):
            unchanged[name] = new
    if lost and not job.overwrite:
        raise job.refusal(f"has segments that these times lack ({listed(lost, 3)})")
    added = len(samples.keys() - earlier.ids)
    log.info(
        f"{job.output}: {added:,} new and {len(samples) - added - len(unchanged):,} changed "
        f"samples to extract, {len(unchanged):,} unchanged to keep, and {len(others):,} of other "
        f"files to {'drop' if job.overwrite else 'keep'}."
    )
    return unchanged if job.overwrite else others | unchanged
