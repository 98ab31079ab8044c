"""`cvae-ground extract`: reads the user's files, and hands ids, spans and classes to the job."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from cvae_grounding.core.errors import InputError, counted, listed
from cvae_grounding.core.io.folders import Listing, find_files
from cvae_grounding.core.io.pictures import PICTURE_SUFFIXES
from cvae_grounding.core.io.videos import VIDEO_SUFFIXES, FrameRule
from cvae_grounding.core.segments import is_segment_id, segment_id, video_of
from cvae_grounding.data.formats.own.agreement import require_same_files, require_same_folders
from cvae_grounding.data.formats.own.classes import frequent_nouns, language_of, read_classes
from cvae_grounding.data.formats.own.ids import IdMatcher
from cvae_grounding.data.formats.own.layouts.folder import SIDECAR_SUFFIXES
from cvae_grounding.data.formats.own.samples import (
    ACTIVITYNET_PREFIX,
    CaptionsFile,
    SegmentsFile,
    read_captions,
    read_segments,
)
from cvae_grounding.data.formats.own.summary import report_captions, report_segments
from cvae_grounding.features.extraction.job import Job
from cvae_grounding.features.extraction.settings import (
    DEFAULT_APPEARANCE,
    BoxBias,
    ExtractorSettings,
    Precision,
)
from cvae_grounding.features.extraction.shards import Shard
from cvae_grounding.features.store import FeatureStore
from cvae_grounding.text.nouns import EVERYDAY_NOUNS

log = logging.getLogger(__name__)


def extract(
    source: Path | None = None,
    *,
    output: Path,
    overwrite: bool = False,
    classes: Path | None = None,
    captions: Path | None = None,
    fields: str | None = None,
    detector: str | None = None,
    size: int | None = None,
    box_bias: BoxBias | None = None,
    regions: int | None = None,
    appearance: Annotated[str | None, {"nargs": "?", "const": DEFAULT_APPEARANCE}] = None,
    cnn: str | None = None,
    regions_from: Path | None = None,
    segments: Path | None = None,
    frames: FrameRule | None = None,
    fps: float | None = None,
    device: str | None = None,
    batch_size: int | None = None,
    shard: str | None = None,
    precision: Precision = "auto",
) -> str:
    """Turn pictures or videos into a feature store, or add what is new or changed to one.

    Args:
        source: A folder, or one picture or video.
        output: The store to write.
        overwrite: Drop that store's other samples, or all if the options differ.
        classes: Store a classifier for the names in this file, one a line, not for everyday nouns.
        captions: Or store it for the frequent nouns of these captions.
        fields: The fields of --captions and --segments, such as id=photo,caption=alt_text.
        detector: An OWL-ViT or OWLv2, on the hub or in a folder (google/owlvit-base-patch32).
        size: The side of the detector's input in pixels (768, or an OWLv2's own).
        box_bias: corrected, the default, keeps boxes tight at other sizes than that.
        regions: Keep only so many boxes. The default is all of a picture's, and 32 of a frame's.
        appearance: Add what each region looks like, for better captions. It may name a SigLIP.
        cnn: A timm model for grid and global features, such as resnet50.a1_in1k.
        regions_from: Keep this store's regions, and only add --appearance or --cnn, or change the
            classes.
        segments: Where to cut videos: captions with times, subtitles, or a table of id, start and
            end. The default is the times of --captions.
        frames: auto takes 2 a second and at least 10 a segment, activitynet 10 a segment, and
            youcook2 1 a second.
        fps: Or take this many frames a second.
        device: A torch device. The default is all GPUs, or else all cores.
        batch_size: Pictures or frames at once (8, and on a CPU 1).
        shard: As I/N, do one of N shares of the files, as a job of its own. `join` joins them.
        precision: auto takes the fastest arithmetic that the device has.
    """
    detection = dict(detector=detector, size=size, box_bias=box_bias, regions=regions, fps=fps)  # noqa: C408
    given: dict[str, Any]
    given = {name: value for name, value in detection.items() if value is not None}
    if batch_size is not None and batch_size < 1:
        raise InputError("--batch_size must be 1 or more.")
    if classes and captions:
        raise InputError("Give --classes or --captions, not both.")
    if frames and fps is not None:
        raise InputError("Give --frames or --fps, not both.")
    if fields and not (captions or segments):
        raise InputError("--fields needs --captions or --segments.")
    if regions_from and (given or segments or frames or shard):
        name = next(iter(given), "segments" if segments else "frames" if frames else "shard")
        raise InputError(f"--regions_from keeps the store's regions, so --{name} has no effect.")
    if regions_from and not (cnn or appearance or classes or captions):
        raise InputError("--regions_from needs --appearance, --cnn, --classes or --captions.")
    settings = ExtractorSettings(cnn=cnn, appearance=appearance, precision=precision, **given)

    from cvae_grounding.features.extraction import amending, extracting  # these import torch
    from cvae_grounding.features.extraction.launchers import Launch
    from cvae_grounding.training.cpu import tune_cpu

    tune_cpu()
    if launch := None if shard else Launch.detect():  # a shard is a job of its own
        if regions_from:
            raise InputError("--regions_from runs in one process. Start it without the launcher.")
        device = launch.device(device)
        launch.join()
        if launch.rank:
            extracting.serve(launch, device, batch_size)
            return f"Process {launch.rank} has done its share."
    job = Job(output, overwrite)
    if regions_from is not None:
        store = FeatureStore(regions_from)
        paths = _files_of(store, _required(source)) if cnn or appearance else None
        file = read_captions(captions, store.ids, store.layout.video, fields) if captions else None
        names = _classes(classes, file, store.origin.file)
        return amending.amend(job, store, paths, names, settings, device, batch_size)

    share = None if shard is None else Shard.parse(shard)
    known = [path for path in (classes, captions, segments, output) if path]
    source = _required(source)
    video = bool(segments or frames or fps) or _are_timed(captions, source, fields)
    files, video = _media(source, video, known)
    named, spans, file = files, {}, None
    if video and (path := segments or captions):
        timed = read_segments(path, files, fields, needs_captions=path == captions)
        file = timed.captions() if path == captions else None
        if segments or any(timed.spans.values()):
            _check_segments(timed, files, source, report=file is None)
            frames, spans = frames or timed.source.reading.frames, timed.spans
            # Captions are matched as `fit` will match them: to the ids that the store will have.
            used = set(timed.videos.values())
            named = {name: path for name, path in files.items() if name not in used}
            files = {name: files[found] for name, found in timed.videos.items()}
            named |= {segment_id(n, index): files[n] for n in files for index in spans[n] or [0]}
    if captions and file is None:
        file = read_captions(captions, named, video, fields)
    return extracting.extract(
        job,
        files,
        spans,
        _classes(classes, file, named.get) or EVERYDAY_NOUNS,
        replace(settings, video=video, frames=frames or settings.frames),
        same_ranking=classes is not None,
        shard=share,
        device=device,
        batch_size=batch_size,
        launch=launch,
    )


def _required(source: Path | None) -> Path:
    if source is None:
        raise InputError("Name a folder of pictures or videos, before the options.")
    return source


def _are_timed(captions: Path | None, source: Path, fields: str | None) -> bool:
    """Whether captions time the videos of a folder that has pictures too, such as thumbnails."""
    if captions and (videos := find_files(source, VIDEO_SUFFIXES)):
        with suppress(InputError):  # it is reported when the captions are read
            if find_files(source, PICTURE_SUFFIXES):
                timed = read_segments(captions, videos, fields)
                return any(timed.spans[name] for name in timed.videos)
    return False


def _media(source: Path, video: bool, known: Sequence[Path]) -> tuple[dict[str, Path], bool]:
    """The files to extract, and whether they are videos. A store holds only one kind.

    All else in `source` is reported, except the `known` files and folders of captions.
    """
    listing = Listing(source.absolute())
    pictures, videos = {} if video else listing.find(PICTURE_SUFFIXES), listing.find(VIDEO_SUFFIXES)
    if source.is_dir():
        folders = [path for path in known if path.is_dir()]
        used = [file for path in folders for file in find_files(path, SIDECAR_SUFFIXES).values()]
        listing.report_passed_over(
            PICTURE_SUFFIXES if pictures else VIDEO_SUFFIXES, [*known, *used]
        )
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


def _check_segments(
    file: SegmentsFile, videos: dict[str, Path], source: Path, report: bool
) -> None:
    """Refuse a file that has no times, or that is not about the `videos` in `source`."""
    path = file.source.reading.path
    if not any(file.spans.values()):
        raise InputError(
            f"{path}: no times were found in it. Name them with --fields start=FIELD,end=FIELD "
            "or, to extract each video whole, leave out --segments."
        )
    if report:
        report_segments(file)
    if not file.videos:
        raise InputError(
            f"{source}: has none of the files in {path} ({listed(file.spans)}). Check both."
        )
    require_same_folders(file.source, videos.get)


def _classes(
    classes: Path | None, file: CaptionsFile | None, file_of: Callable[[str], Path | None]
) -> tuple[str, ...] | None:
    """The list of classes, or else the nouns of the training captions in `file`."""
    if file is None:
        return read_classes(classes) if classes else None
    captions = file.source.reading.path
    report_captions(file)
    require_same_folders(file.source, file_of, file.row_ids)
    training = [sample for sample in file.samples if file.splits_in_use[sample.id] == "train"]
    if language_of((one for sample in training for one in sample.sentences), "en") == "en":
        with suppress(InputError):  # there is no noun
            return frequent_nouns(training, captions)
    log.info(
        f"{captions}: its training captions have no English nouns, which are all that the "
        "detector reads. So the classes are everyday nouns, and `fit` learns your own."
    )
    return EVERYDAY_NOUNS


def _files_of(store: FeatureStore, source: Path) -> dict[str, Path]:
    """The picture or video in `source` of each of a store's samples that has one."""
    video = store.layout.video
    if video and not (store.layout.positions and all(map(is_segment_id, store.ids))):
        raise InputError(
            f"{store.path}: does not say where in which video its segments lie. "
            "Extract the videos afresh, without --regions_from."
        )
    available = find_files(source.absolute(), VIDEO_SUFFIXES if video else PICTURE_SUFFIXES)
    matcher = IdMatcher(available, ACTIVITYNET_PREFIX)
    found = {
        name: matcher.find(video_of(name) if video else name, store.path) for name in store.ids
    }
    files = {name: available[known] for name, known in found.items() if known}
    missing = [name for name in found if name not in files]
    lacking = f"of the samples in {store.path} ({listed(missing)})"
    if not files:
        raise InputError(f"{source}: has a file for none {lacking}. Check both.")
    if missing:
        log.warning(f"{source}: has no file for {len(missing):,} {lacking}.")
    if unused := sorted(available.keys() - found.values()):
        what = counted(len(unused), "file")
        log.warning(f"{source}: passed over {what} that {store.path} lacks: {listed(unused)}")
    require_same_files(store, files)
    return files
