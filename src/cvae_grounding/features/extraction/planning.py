"""From the options of `cvae-ground extract` to a job. Files are checked before a model loads."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from tqdm import tqdm

from cvae_grounding.core.errors import InputError, counted, listed
from cvae_grounding.core.io.folders import Listing, find_files, path_text
from cvae_grounding.core.io.pictures import PICTURE_SUFFIXES
from cvae_grounding.core.io.stamps import stamp_of
from cvae_grounding.core.io.videos import VIDEO_SUFFIXES, FrameRule
from cvae_grounding.core.segments import Span, is_segment_id, segment_id, video_of
from cvae_grounding.data.formats.own.agreement import require_same_files
from cvae_grounding.data.formats.own.ids import IdMatcher
from cvae_grounding.data.formats.own.layouts.folder import SIDECAR_SUFFIXES
from cvae_grounding.data.formats.own.samples import ACTIVITYNET_PREFIX, Spans
from cvae_grounding.features.extraction.additions import Additions
from cvae_grounding.features.extraction.annotations import Annotations
from cvae_grounding.features.extraction.detector import Detector
from cvae_grounding.features.extraction.earlier import earlier_store, samples_to_keep, would_lose
from cvae_grounding.features.extraction.extractor import Extractor
from cvae_grounding.features.extraction.jobs import Job, Plan
from cvae_grounding.features.extraction.runtime import Runtime
from cvae_grounding.features.extraction.settings import (
    ExtractorSettings,
    Precision,
    located,
    with_cnn,
)
from cvae_grounding.features.extraction.shards import (
    Shard,
    conflicts_between,
    join_classifiers,
    require_joinable,
)
from cvae_grounding.features.origin import Origin, sample_stamp
from cvae_grounding.features.store import FeatureStore
from cvae_grounding.text.nouns import EVERYDAY_NOUNS

log = logging.getLogger(__name__)


def extract(
    source: Path,
    output: Path,
    annotations: Annotations,
    settings: ExtractorSettings,
    frames: FrameRule | None,
    device: str | None,
    batch_size: int | None,
    shard: Shard | None = None,
    overwrite: bool = False,
) -> Job:
    """Run the detector on the pictures in `source`, or on its videos."""
    batch_size = batch_size or Runtime(device, "fp32").batch_size
    job, earlier = Job(output, batch_size, overwrite), earlier_store(output)
    files, video = _media(
        source, bool(annotations.segments or frames or settings.fps), [*annotations.paths, output]
    )
    named, spans, rule = dict(files), {}, settings.frames
    if video and (segments := annotations.read_segments(files, source)) is not None:
        spans, rule = segments.spans, segments.source.reading.frames
        files = {name: files[found] for name, found in segments.videos.items()}
        # The captions are matched as `fit` will match them: to the ids that the store will have.
        used = set(segments.videos.values())
        named = {name: path for name, path in named.items() if name not in used}
        named |= {segment_id(n, index): files[n] for n in files for index in spans[n] or [0]}
    classes = annotations.read_classes(named, video, named.get) or EVERYDAY_NOUNS
    settings = replace(
        settings.with_full_paths(),
        names=tuple(dict.fromkeys([*classes, *settings.names])),
        video=video,
        frames=frames or rule,
    )
    if shard is not None:  # only now, so that all shards have the same classes
        files, total = {name: path for name, path in files.items() if shard.holds(name)}, len(files)
        log.info(f"Shard {shard} has {len(files):,} of the {counted(total, 'file')}.")
    files, origin = _samples(files, spans if video else None, str(shard or ""))
    same_ranking = annotations.classes is not None
    kept = samples_to_keep(earlier, origin, settings, same_ranking, overwrite) if earlier else []
    if not files and not kept:
        job.leave_empty(settings, origin)
        return job
    extractor = Extractor(settings, device, batch_size)
    log.info(f"Computing in {extractor.runs_in}.")
    if earlier and not overwrite and (before := earlier.classifier()):
        classes = tuple(dict.fromkeys([*classes, *before.names]))
    plan = Plan(
        files, origin, spans, same_ranking, earlier if kept or not overwrite else None, kept
    )
    job.extract(extractor, plan, extractor.classifier(classes))
    return job


def _samples(
    files: Mapping[str, Path], segments: Mapping[str, Spans] | None, shard: str
) -> tuple[dict[str, Path], Origin]:
    """By sample id, its file; and what the store records of them. Pictures have no `segments`."""
    paths: dict[str, Path] = {}
    stamps: dict[str, str] = {}
    for name, path in tqdm(files.items(), "Reading files", unit="", leave=False, disable=None):
        stamp = stamp_of(path)
        if segments is None:
            own = {name: sample_stamp(stamp)}
        else:
            spans: Mapping[int, Span | None] = segments.get(name) or {0: None}
            count = max(spans) + 1
            own = {segment_id(name, n): sample_stamp(stamp, spans[n], count) for n in sorted(spans)}
        stamps |= own
        paths |= dict.fromkeys(own, path)
    places = {name: path_text(path.parent.resolve() / path.name) for name, path in paths.items()}
    return paths, Origin(stamps, places, shard)


def amend(
    regions_from: Path,
    output: Path,
    annotations: Annotations,
    source: Path | None,
    cnn: str | None,
    appearance: str | None,
    precision: Precision,
    device: str | None,
    batch_size: int | None,
    overwrite: bool = False,
) -> Job:
    """Copy a store, with a classifier for other classes, or with features from further models."""
    store, runtime = FeatureStore(regions_from), Runtime(device, precision)
    layout, job = store.layout, Job(output, batch_size or runtime.batch_size, overwrite)
    if (earlier := earlier_store(output)) and not (overwrite or output.samefile(store.path)):
        raise would_lose(earlier, "is another store")
    settings = ExtractorSettings.from_json(layout.extractor) if layout.extractor else None
    classes = annotations.read_classes(store.ids, layout.video, store.origin.file)
    if classes is None:
        classifier = store.classifier()
    elif settings is not None:
        classifier = Detector(settings, Runtime(device, "fp32")).classifier(classes)
    else:
        raise InputError(
            f"{store.path}: was not made by `cvae-ground extract`, so its detector cannot score "
            "other classes. Leave out --classes and --captions."
        )
    if source is None or not (cnn or appearance):
        job.copy([store], classifier, store.origin.shard)
        return job
    if output.exists() and output.samefile(store.path):
        raise InputError(f"{output}: would lose any sample whose file is unreadable. Name another.")
    files = _files_of(store, source)
    require_same_files(store, files)
    cnn, appearance = cnn and located(cnn), appearance and located(appearance)
    if cnn:
        layout = replace(layout, provenance=with_cnn(layout.provenance, cnn))
    if settings is not None:
        added = replace(
            settings, cnn=cnn or settings.cnn, appearance=appearance or settings.appearance
        )
        layout = replace(layout, extractor=added.to_json())
    job.add(
        store,
        Additions(ExtractorSettings(cnn=cnn, appearance=appearance), runtime),
        files,
        layout,
        classifier,
    )
    return job


def join(parts: Sequence[Path], output: Path, overwrite: bool = False) -> Job:
    """Write the samples of all `parts` to one store."""
    job, earlier = Job(output, overwrite=overwrite), earlier_store(output)
    require_joinable(stores := [FeatureStore(path) for path in parts])
    if not (stores := [store for store in stores if store.ids]):
        raise InputError(f"{parts[0]}: has no samples, and nor has any other part. Check them.")
    if earlier is not None and not overwrite:
        joined = {name: store.origin.stamps.get(name) for store in stores for name in store.ids}
        stamps = earlier.origin.stamps
        if lost := [name for name in earlier.ids if joined.get(name, "") != stamps.get(name)]:
            what = counted(len(lost), "sample")
            raise would_lose(earlier, f"has {what} that no part has ({listed(lost)})")
        if conflicts := conflicts_between(earlier, stores[0]):
            raise would_lose(earlier, f"was made with {conflicts}")
    job.copy(stores, join_classifiers(stores))
    return job


def _media(source: Path, video: bool, known: Sequence[Path]) -> tuple[dict[str, Path], bool]:
    """The files to extract, and whether they are videos. A store holds only one kind.

    All else in `source` is reported, except the `known` files and folders of captions.
    """
    listing = Listing(source.absolute())
    pictures, videos = {} if video else listing.find(PICTURE_SUFFIXES), listing.find(VIDEO_SUFFIXES)
    suffixes = PICTURE_SUFFIXES if pictures else VIDEO_SUFFIXES
    sidecars = [find_files(path, SIDECAR_SUFFIXES).values() for path in known if path.is_dir()]
    if source.is_dir():
        listing.report_passed_over(suffixes, [*known, *chain(*sidecars)])
    if not pictures and not videos:
        wanted = " ".join(sorted(VIDEO_SUFFIXES if video else PICTURE_SUFFIXES | VIDEO_SUFFIXES))
        kind = "videos" if video else "pictures or videos"
        raise InputError(f"{source}: has no {kind} ({wanted}). Check the path.")
    if pictures and videos:
        log.warning(
            f"{source}: a store holds pictures or videos, not both. To extract its "
            f"{counted(len(videos), 'video')} instead, pass --frames or --segments."
        )
    return pictures or videos, not pictures


def _match(
    names: Iterable[str], files: Mapping[str, Path], listing: Path, source: Path
) -> dict[str, Path]:
    """The file of each name in `listing`."""
    matcher, found, missing = IdMatcher(files, ACTIVITYNET_PREFIX), {}, []
    for name in names:
        if known := matcher.find(name, listing):
            found[name] = files[known]
        else:
            missing.append(name)
    lacking = f"of the files in {listing} ({listed(missing)})"
    if not found:
        raise InputError(f"{source}: has none {lacking}. Check both.")
    if missing:
        log.warning(f"{source}: lacks {len(missing):,} {lacking}.")
    used = set(found.values())
    if unused := [name for name, path in files.items() if path not in used]:
        what = counted(len(unused), "file")
        log.warning(f"{source}: passed over {what} that {listing} lacks: {listed(unused)}")
    return found


def _files_of(store: FeatureStore, source: Path) -> dict[str, Path]:
    """The picture or video of each of a store's samples."""
    if not store.layout.video:
        pictures = find_files(source.absolute(), PICTURE_SUFFIXES)
        return _match(store.ids, pictures, store.path, source)
    if not store.layout.positions or not all(map(is_segment_id, store.ids)):
        raise InputError(
            f"{store.path}: does not say where in which video its segments lie. "
            "Extract the videos afresh, without --regions_from."
        )
    names = {sample_id: video_of(sample_id) for sample_id in store.ids}
    videos = find_files(source.absolute(), VIDEO_SUFFIXES)
    files = _match(dict.fromkeys(names.values()), videos, store.path, source)
    return {sample_id: files[name] for sample_id, name in names.items() if name in files}
