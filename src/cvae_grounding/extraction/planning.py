"""From the options of `cvae-ground extract` to a job. Files are checked before a model loads."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import h5py

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.segments import is_segment_id, video_of
from cvae_grounding.extraction.cnn import Cnn
from cvae_grounding.extraction.detector import Detector
from cvae_grounding.extraction.extractor import Extractor
from cvae_grounding.extraction.jobs import Job
from cvae_grounding.extraction.runtime import Runtime
from cvae_grounding.extraction.segments import read_segments
from cvae_grounding.extraction.settings import ExtractorSettings, Precision, located, with_cnn
from cvae_grounding.features.store import FeatureStore
from cvae_grounding.formats.own_captions import read_captions
from cvae_grounding.formats.own_captions_classes import frequent_nouns, read_classes
from cvae_grounding.formats.own_captions_ids import IdMatcher
from cvae_grounding.io.folders import find_files
from cvae_grounding.io.pictures import PICTURE_SUFFIXES
from cvae_grounding.io.videos import VIDEO_SUFFIXES, FrameRule
from cvae_grounding.text.nouns import EVERYDAY_NOUNS

log = logging.getLogger(__name__)


def class_list(classes: Path | None, captions: Path | None) -> tuple[str, ...] | None:
    if classes is not None:
        return read_classes(classes)
    if captions is not None:
        return frequent_nouns(read_captions(captions).samples, captions)
    return None


def extract(
    source: Path,
    output: Path,
    classes: Sequence[str] | None,
    settings: ExtractorSettings,
    segments: Path | None,
    frames: FrameRule | None,
    device: str | None,
    batch_size: int,
) -> Job:
    """Run the detector on the pictures in `source`, or on its videos."""
    _check_output(output)
    files, video = _media(source, video=bool(segments or frames))
    spans, rule = read_segments(segments) if segments else ({}, settings.frames)
    if segments is not None:
        files = _match(spans, files, segments, source)
    classes = classes or EVERYDAY_NOUNS
    settings = replace(
        settings,
        names=tuple(dict.fromkeys([*classes, *settings.names])),
        video=video,
        frames=frames or rule,
    )
    extractor, job = Extractor(settings, device, batch_size), Job(output, batch_size)
    if video:
        job.videos(extractor, files, spans, extractor.classifier(classes))
    else:
        job.pictures(extractor, files, extractor.classifier(classes))
    return job


def amend(
    regions_from: Path,
    output: Path,
    classes: Sequence[str] | None,
    source: Path | None,
    cnn: str | None,
    precision: Precision,
    device: str | None,
    batch_size: int,
) -> Job:
    """Copy a store, with a classifier for other classes or with features from a CNN."""
    _check_output(output)
    store, runtime = FeatureStore(regions_from), Runtime(device, precision)
    layout, job = store.layout, Job(output, batch_size)
    settings = ExtractorSettings.from_json(layout.extractor) if layout.extractor else None
    if classes is None:
        classifier = store.classifier()
    elif settings is not None:
        classifier = Detector(settings, runtime).classifier(classes)
    else:
        raise InputError(
            f"{store.path}: was not made by `cvae-ground extract`, so its detector cannot score "
            "other classes. Leave out --classes and --captions."
        )
    if cnn is None or source is None:
        job.copy(store, classifier)
        return job
    if output.exists() and output.samefile(store.path):
        raise InputError(f"{output}: would lose any sample whose file is unreadable. Name another.")
    files, cnn = _files_of(store, source), located(cnn)
    extractor = replace(settings, cnn=cnn).to_json() if settings else ""
    provenance = with_cnn(layout.provenance, cnn)
    job.add_cnn(store, Cnn(cnn, runtime), files, provenance, extractor, classifier)
    return job


def _check_output(output: Path) -> None:
    if output.is_dir() or (output.is_file() and output.stat().st_size and not h5py.is_hdf5(output)):
        raise InputError(f"{output}: exists and is not a feature store. Name a new .h5 file.")


def _media(source: Path, video: bool) -> tuple[dict[str, Path], bool]:
    """The files to extract, and whether they are videos. A store holds only one kind."""
    pictures = {} if video else find_files(source.absolute(), PICTURE_SUFFIXES)
    videos = find_files(source.absolute(), VIDEO_SUFFIXES)
    if not pictures and not videos:
        suffixes = " ".join(sorted(VIDEO_SUFFIXES if video else PICTURE_SUFFIXES | VIDEO_SUFFIXES))
        kind = "videos" if video else "pictures or videos"
        raise InputError(f"{source}: has no {kind} ({suffixes}). Check the path.")
    if pictures and videos:
        log.warning(
            f"{source}: its {len(videos):,} videos are passed over, as it also has pictures. "
            "To extract the videos instead, pass --frames or --segments."
        )
    return pictures or videos, not pictures


def _match(
    names: Iterable[str], files: Mapping[str, Path], listing: Path, source: Path
) -> dict[str, Path]:
    """The file of each name in `listing`. ActivityNet's files often lack its ids' `v_`."""
    matcher, found, missing = IdMatcher(files), {}, []
    for name in names:
        if known := matcher.find(name, listing) or matcher.find(name.removeprefix("v_"), listing):
            found[name] = files[known]
        else:
            missing.append(name)
    listed = ", ".join(missing[:20]) + (", ..." if len(missing) > 20 else "")
    if not found:
        raise InputError(f"{source}: has none of the files in {listing} ({listed}). Check both.")
    if missing:
        log.warning(f"{source}: lacks {len(missing):,} of the files in {listing} ({listed}).")
    if unused := len(files) - len(set(found.values())):
        log.info(f"{source}: {unused:,} of its files are not in {listing}, and are passed over.")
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
