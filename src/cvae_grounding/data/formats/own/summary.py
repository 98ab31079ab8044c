"""Logs what was read from a captions file, so that a user can see a misreading."""

import logging
from collections import Counter

from cvae_grounding.core.errors import counted, listed
from cvae_grounding.core.segments import is_segment_id, video_of
from cvae_grounding.data.formats.own.samples import CaptionsFile, MatchedRows, SegmentsFile

log = logging.getLogger(__name__)

_SHOWN_CHARACTERS = 120
_SHOWN_FIELDS = 8


def report_captions(file: CaptionsFile, splits: bool = True) -> None:
    samples, sizes = file.samples, Counter(file.splits_in_use.values())
    what = counted(len(samples), "picture")
    if any(is_segment_id(sample.id) for sample in samples):
        videos = {video_of(sample.id) for sample in samples}
        what = f"{counted(len(samples), 'segment')} of {counted(len(videos), 'video')}"
    captions = counted(sum(len(sample.sentences) for sample in samples), "caption")
    by_split = ", ".join(f"{sizes[name]:,} {name}" for name in ("train", "val", "test"))
    rule = "Splits" if file.splits else "It names no splits, so they go by id"
    _report(file.source, f"{what}, {captions}." + (f" {rule}: {by_split}." if splits else ""))


def report_segments(file: SegmentsFile) -> None:
    segments = counted(sum(len(spans) or 1 for spans in file.spans.values()), "segment")
    _report(file.source, f"{segments} of {counted(len(file.spans), 'video')}.")


def _report(source: MatchedRows, counts: str) -> None:
    """The file's text goes through `repr`, so that no character of it acts on the terminal."""
    reading, meanings = source.reading, []
    for meaning, fields in ({"id": ()} | source.fields).items():
        names = listed([f"`{repr(name[:40])[1:-1]}`" for name in fields], _SHOWN_FIELDS)
        meanings.append(f"ignored: {names}" if meaning == "ignored" else f"{meaning} from {names}")
    log.info(f"Read {reading.path}: {reading.layout}, in {reading.encoding}.")
    log.info(f"  Fields: {'; '.join(meanings)}")
    log.info(f"  {counts}")
    for line in reading.notices.lines():
        log.warning(f"  {line}")
    row = next((row for row in source.rows if row.sentences), source.rows[0])
    name = (source.found[row.name] or row.name)[:_SHOWN_CHARACTERS]
    times = f" from {row.span[0]:g} to {row.span[1]:g} s" if row.span else ""
    caption = f" is captioned {row.texts[0].strip()[:_SHOWN_CHARACTERS]!r}" if row.texts else ""
    log.info(f"  Example: {name!r}{times}{caption}")
