"""From the rows of a captions file to samples, or to the segments of videos."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.samples import Sample, Sentence
from cvae_grounding.core.segments import Span, is_segment_id, segment_id, video_of
from cvae_grounding.data.formats.own.fields import Fields, choose_fields
from cvae_grounding.data.formats.own.ids import (
    IdMatcher,
    are_different_files,
    has_suffix,
    without_suffix,
)
from cvae_grounding.data.formats.own.layouts import read_records
from cvae_grounding.data.formats.own.names import FieldNames, may_be_start
from cvae_grounding.data.formats.own.records import Notices, Reading
from cvae_grounding.data.formats.own.rows import Row, RowReader
from cvae_grounding.data.formats.own.splits import split_by_hash

ACTIVITYNET_PREFIX = "v_"
"""ActivityNet's ids begin with this, and its video files often do not."""

Spans = dict[int, Span]
"""A video's segments by index. Empty if the whole video is one."""


class Source(NamedTuple):
    """How a file was read.

    Attributes:
        found: For each name in the file, the picture or video that it means, if there is one.
        available: All the pictures or videos that there are.
    """

    reading: Reading
    fields: Fields
    rows: list[Row]
    found: dict[str, str | None]
    available: Collection[str]


@dataclass(frozen=True)
class CaptionsFile:
    """What a captions file says.

    Attributes:
        samples: In the order of their ids. A mention's label is its word as it stands.
        splits: `train`, `val` or `test` by sample id; empty if the file names no splits.
        coco_ids: By sample id, the id that a COCO file gives the picture.
        row_ids: The sample id of each of the source's rows.
    """

    samples: list[Sample]
    splits: dict[str, str]
    coco_ids: dict[str, int | str]
    source: Source
    row_ids: list[str]

    @cached_property
    def splits_in_use(self) -> dict[str, str]:
        return self.splits or split_by_hash(sample.id for sample in self.samples)


class SegmentsFile(NamedTuple):
    """Both mappings are by the file's name for a video.

    Attributes:
        spans: Its segments.
        videos: The id that the name means, where there is one.
    """

    spans: dict[str, Spans]
    videos: dict[str, str]
    source: Source


@dataclass(slots=True)
class _Entry:
    """The rows of one sample, gathered."""

    where: str
    span: Span | None
    sentences: list[Sentence] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)

    def agree(self, fact: str, value: object, where: str) -> None:
        if value is not None and self.facts.setdefault(fact, value) != value:
            raise InputError(
                f"{where}: its {fact} is {value}, but an earlier row with the same id has "
                f"{self.facts[fact]}. Make them agree."
            )


def read_captions(
    path: Path, ids: Collection[str] = (), video: bool = False, fields: str | None = None
) -> CaptionsFile:
    """Read a file whose rows name the samples of a feature store, or the files in a folder.

    Args:
        path: The file, or a folder with one for each picture or video.
        ids: The ids to which names are matched. Any other name only loses its extension.
        video: The ids are those of videos or segments. A row without times is about a whole video.
        fields: The user's names for the fields, as `FieldNames` takes them.
    """
    source = _read(path, ids, video, fields, needs_captions=True)
    entries: dict[str, _Entry] = {}
    row_ids = _identify(source, ids, video)
    for row, sample_id in zip(source.rows, row_ids, strict=True):
        where = row.record.where
        if (entry := entries.get(sample_id)) is None:
            entry = entries[sample_id] = _Entry(where, row.span)
        entry.sentences += row.sentences
        entry.agree("split", row.split, where)
        entry.agree("size", row.size, where)
        if row.coco_id is not None:
            entry.facts.setdefault("coco_id", row.coco_id)
    if not any(entry.sentences for entry in entries.values()):
        used = ", ".join(f"`{name}`" for name in source.fields.used["caption"])
        raise InputError(f"{path}: has no captions in {used}. Check that it is the right file.")
    splits, coco_ids = (
        {name: entry.facts[fact] for name, entry in entries.items() if fact in entry.facts}
        for fact in ("split", "coco_id")
    )
    for name, entry in entries.items():
        if splits and name not in splits:
            raise InputError(f"{entry.where}: has no split, though other rows do. Give it one.")
    if len(set(map(str, coco_ids.values()))) < len(entries):  # they must tell all samples apart
        coco_ids = {}
    samples = [
        Sample(name, tuple(entry.sentences), entry.facts.get("size"), entry.span)
        for name, entry in sorted(entries.items())
    ]
    return CaptionsFile(samples, splits, coco_ids, source, row_ids)


def read_segments(path: Path, ids: Collection[str] = (), fields: str | None = None) -> SegmentsFile:
    """Read where the segments of the videos `ids` start and end. The file needs no captions."""
    source = _read(path, ids, True, fields, needs_captions=False)
    spellings: dict[str, str] = {}  # a video keeps the first name that the file gives it
    names, videos = [], {}
    for row in source.rows:
        found = source.found[row.name]
        own = row.name if has_suffix(found) else without_suffix(row.name)
        names.append(spellings.setdefault(found or own, own))
        if found is not None:
            videos[names[-1]] = found
    spans: dict[str, Spans] = {name: {} for name in names}
    for name, row, index in zip(names, source.rows, _number(names, source.rows), strict=True):
        if row.span is not None:
            spans[name][index] = row.span
    return SegmentsFile(spans, videos, source)


def _read(
    path: Path, ids: Collection[str], video: bool, option: str | None, needs_captions: bool
) -> Source:
    names = FieldNames(option)
    available = set(map(video_of, ids)) if video else ids
    prefix = ACTIVITYNET_PREFIX if video else ""
    reading = read_records(path, names, matcher := IdMatcher(available, prefix))
    if video:  # a row may also name a segment
        matcher = IdMatcher({*ids, *available}, prefix)
    fields = choose_fields(reading, names, matcher, needs_captions)
    if video and "start" not in fields.used | reading.presets | names.named:
        for name in filter(may_be_start, fields.ignored):
            raise InputError(
                f"{path}: its field {name[:60]!r} may hold the captions' times. Name the fields "
                "that do, in seconds, with the `fields` option start=FIELD,end=FIELD. If there are "
                "none, give start= alone."
            )
    rows = list(filter(None, map(RowReader(fields, reading.notices), reading.records)))
    if not rows:
        raise InputError(f"{path}: has no rows. Check that it is the right file.")
    return Source(reading, fields, rows, _match(rows, matcher, reading.notices), available)


def _match(rows: Sequence[Row], matcher: IdMatcher, notices: Notices) -> dict[str, str | None]:
    """The id of each name. Two different files of the captions must not find the same one."""
    found: dict[str, str | None] = {}
    fullest: dict[str, str] = {}  # by id, the name that has said most about its file
    for row in rows:
        if (name := row.name) in found:
            continue
        where = row.record.where
        if (known := found.setdefault(name, matcher.find(name, where))) is None:
            continue
        other = fullest.setdefault(known, name)
        if other == name:
            continue
        if are_different_files(name, other):
            raise InputError(
                f"{where}: {name!r} and {other!r} are different files, but there is only "
                f"{known!r} for both. Extract a folder that holds both, or remove the rows of one."
            )
        if without_suffix(name) != without_suffix(other):
            notices.add("Taken for the same file", f"{where}, {name!r} and {other!r}")
        fullest[known] = max(name, other, key=len)
    return found


def _identify(source: Source, ids: Collection[str], video: bool) -> list[str]:
    """Each row's sample id."""
    rows = source.rows
    names = [source.found[row.name] or without_suffix(row.name) for row in rows]
    if not video and not any(row.span for row in rows):
        return names
    numbers, counts = _number(names, rows), defaultdict[str, int](int)
    for name, number in zip(names, numbers, strict=True):
        counts[name] = max(counts[name], number + 1)
    identified = []
    for row, name, number in zip(rows, names, numbers, strict=True):
        if is_segment_id(name) or not (video or row.span):
            identified.append(name)
            continue
        if video and row.record.segment is None and segment_id(name, counts[name]) in ids:
            raise InputError(
                f"{row.record.where}: the features have more segments of {name!r} than this file. "
                "Give the `start` and `end` of each, as `cvae-ground extract --segments` had them."
            )
        identified.append(segment_id(name, number))
    return identified


def _number(names: Sequence[str], rows: Sequence[Row]) -> list[int]:
    """Each row's index among its video's segments.

    Unless the layout numbers them, they go by time, so that the order of the rows does not matter.
    """
    spans: dict[str, set[Span]] = defaultdict(set)
    for name, row in zip(names, rows, strict=True):
        if row.span is not None:
            spans[name].add(row.span)
    by_time = {(name, span): n for name in spans for n, span in enumerate(sorted(spans[name]))}
    numbered: dict[tuple[str, int], Span] = {}
    numbers = []
    for name, row in zip(names, rows, strict=True):
        where, _, given = row.record
        if row.span is None:
            if name in spans:
                raise InputError(f"{where}: has no times, as other rows of {name!r} do. Add them.")
            numbers.append(0)
            continue
        numbers.append(by_time[name, row.span] if given is None else given)
        if numbered.setdefault((name, numbers[-1]), row.span) != row.span:
            raise InputError(f"{where}: {name!r} has a second list of segments. Join the two.")
    return numbers
