"""A few lines on what was read, in which a user can see a misreading."""

import logging
from collections import Counter
from typing import Any

from cvae_grounding.core.errors import counted, listed
from cvae_grounding.core.segments import is_segment_id, video_of
from cvae_grounding.data.formats.own.samples import CaptionsFile, SegmentsFile, Source

log = logging.getLogger(__name__)

_SHOWN_CHARACTERS = 120
_SHOWN_FIELDS = 8
_SHOWN_NAMES = 5
_MEANINGS = {"length": "duration", "coco_id": "COCO id", "flag": "canned or rejected"}


def report_captions(file: CaptionsFile, splits: bool = True) -> None:
    samples, sizes = file.samples, Counter(file.splits_in_use.values())
    if any(is_segment_id(sample.id) for sample in samples):
        videos = {video_of(sample.id) for sample in samples}
        what = f"{counted(len(samples), 'segment')} of {counted(len(videos), 'video')}"
    else:
        what = counted(len(samples), "picture")
    captions = counted(sum(len(sample.sentences) for sample in samples), "caption")
    by_split = ", ".join(f"{sizes[name]:,} {name}" for name in ("train", "val", "test"))
    rule = "Splits" if file.splits else "It names no splits, so they go by id"
    _report(file.source, f"{what}, {captions}." + (f" {rule}: {by_split}." if splits else ""))


def report_segments(file: SegmentsFile) -> None:
    segments = counted(sum(len(spans) or 1 for spans in file.spans.values()), "segment")
    _report(file.source, f"{segments} of {counted(len(file.spans), 'video')}.")


def _report(source: Source, counts: str) -> None:
    reading, fields = source.reading, source.fields
    used = {"folder": (fields.folder,) if fields.folder else (), "id": (), "caption": ()}
    meanings = "; ".join(
        f"{_MEANINGS.get(meaning, meaning)} from {_quoted(names)}"
        for meaning, names in (used | fields.used).items()
        if names
    )
    ignored = f"; ignored: {_quoted(fields.ignored)}" if fields.ignored else ""
    log.info(f"Read {reading.path}: {reading.layout}, in {reading.encoding}.")
    log.info(f"  Fields: {meanings}{ignored}")
    log.info(f"  {counts}")
    for line in (*reading.notices.lines(), *_unmatched(source)):
        log.warning(f"  {line}")
    log.info(f"  Example: {_example(source)}")


def _unmatched(source: Source) -> list[str]:
    missing = [repr(name[:_SHOWN_CHARACTERS]) for name, known in source.found.items() if not known]
    named = {video_of(known) for known in source.found.values() if known}
    unnamed = sorted(repr(known) for known in source.available if video_of(known) not in named)
    return [
        f"{kind}: {len(names):,} ({listed(names, _SHOWN_NAMES)})"
        for kind, names in (
            ("Names that match no picture or video", missing),
            ("Pictures or videos that it does not name", unnamed),
        )
        if names and source.available
    ]


def _example(source: Source) -> str:
    row = next((row for row in source.rows if row.sentences), source.rows[0])
    parts = [_shown(source.found[row.name] or row.name)]
    if row.span is not None:
        parts.append(f"from {row.span[0]:g} to {row.span[1]:g} s")
    if row.texts:
        parts.append(f"is captioned {_shown(row.texts[0])}")
    values = row.record.fields
    texts = [name for name in source.fields.ignored if isinstance(values.get(name), str)]
    ignored = [f"`{name[:40]}` {_shown(values[name], 40)}" for name in texts if values[name]]
    beside = f"; ignored there: {listed(ignored, _SHOWN_NAMES)}" if ignored else ""
    return f"{' '.join(parts)}{beside}"


def _shown(text: Any, most: int = _SHOWN_CHARACTERS) -> str:
    """Quoted, so that no character of it can act on the terminal."""
    text = text.strip()
    return repr(text if len(text) <= most else f"{text[:most]}...")


def _quoted(names: tuple[str, ...]) -> str:
    return listed([f"`{repr(name[:40])[1:-1]}`" for name in names], _SHOWN_FIELDS)
