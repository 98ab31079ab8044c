"""From the options of `cvae-ground extract` to a job. Files are checked before a model loads."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from cvae_grounding.core.errors import InputError, counted, listed
from cvae_grounding.core.segments import is_segment_id, segment_id, video_of
from cvae_grounding.extraction.additions import Additions
from cvae_grounding.extraction.annotations import Annotations
from cvae_grounding.extraction.detector import Detector
from cvae_grounding.extraction.extractor import Extractor
from cvae_grounding.extraction.jobs import Job
from cvae_grounding.extraction.output import replaceable
from cvae_grounding.extraction.runtime import Runtime
from cvae_grounding.extraction.settings import (
    ExtractorSettings,
    Precision,
    located,
    with_cnn,
)
from cvae_grounding.extraction.shards import Shard, join_classifiers, require_joinable
from cvae_grounding.features.store import FeatureStore, read_origin
from cvae_grounding.formats.own.ids import IdMatcher
from cvae_grounding.formats.own.layouts.folder import SIDECAR_SUFFIXES
from cvae_grounding.formats.own.samples import ACTIVITYNET_PREFIX
from cvae_grounding.io.folders import Listing, find_files
from cvae_grounding.io.pictures import PICTURE_SUFFIXES
from cvae_grounding.io.videos import VIDEO_SUFFIXES, FrameRule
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
) -> Job:
    """Run the detector on the pictures in `source`, or on its videos."""
    earlier = replaceable(output, shard)
    files, video = _media(
        source, bool(annotations.segments or frames or settings.fps), [*annotations.paths, output]
    )
    ids, spans, rule = set(files), {}, settings.frames
    if (segments := annotations.read_segments(files, source)) is not None:
        spans, rule = segments.spans, segments.source.reading.frames
        files = {name: files[found] for name, found in segments.videos.items()}
        # The captions are matched as `fit` will match them: to the ids that the store will have.
        ids -= set(segments.videos.values())
        ids |= {segment_id(name, index) for name in files for index in spans[name] or [0]}
    classes = annotations.read_classes(ids, video) or EVERYDAY_NOUNS
    settings = replace(
        settings,
        names=tuple(dict.fromkeys([*classes, *settings.names])),
        video=video,
        frames=frames or rule,
    )
    batch_size = batch_size or Runtime(device, "fp32").batch_size
    job = Job(output, batch_size, str(shard or ""), earlier, annotations.captions is not None)
    if shard is not None:  # only now, so that all shards have the same classes
        files, total = {name: path for name, path in files.items() if shard.holds(name)}, len(files)
        log.info(f"Shard {shard} has {len(files):,} of the {counted(total, 'file')}.")
        if not files:
            return job
    extractor = Extractor(settings, device, batch_size)
    log.info(f"Computing in {extractor.runs_in}.")
    if video:
        job.videos(extractor, files, spans, extractor.classifier(classes))
    else:
        job.pictures(extractor, files, extractor.classifier(classes))
    return job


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
) -> Job:
    """Copy a store, with a classifier for other classes, or with features from further models."""
    replaceable(output)
    store, runtime = FeatureStore(regions_from), Runtime(device, precision)
    layout, job = (
        store.layout,
        Job(output, batch_size or runtime.batch_size, read_origin(store).shard),
    )
    settings = ExtractorSettings.from_json(layout.extractor) if layout.extractor else None
    classes = annotations.read_classes(store.ids, layout.video)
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
        job.copy([store], classifier)
        return job
    if output.exists() and output.samefile(store.path):
        raise InputError(f"{output}: would lose any sample whose file is unreadable. Name another.")
    files = _files_of(store, source)
    cnn, appearance = cnn and located(cnn), appearance and located(appearance)
    if cnn:
        layout = replace(layout, provenance=with_cnn(layout.provenance, cnn))
    if settings is not None:
        added = replace(
            settings, cnn=cnn or settings.cnn, appearance=appearance or settings.appearance
        )
        layout = replace(layout, extractor=added.to_json())
    job.add(store, Additions(cnn, appearance, runtime), files, layout, classifier)
    return job


def join(parts: Sequence[Path], output: Path) -> Job:
    """Write the samples of all `parts` to one store."""
    stores, earlier = [FeatureStore(path) for path in parts], replaceable(output)
    require_joinable(stores)
    joined = {sample_id for store in stores for sample_id in store.ids}
    if earlier is not None and (lost := [name for name in earlier.ids if name not in joined]):
        raise InputError(
            f"{output}: has {counted(len(lost), 'sample')} that no part has ({listed(lost)}). Name "
            "it among the parts too, or name another --output."
        )
    job = Job(output)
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
