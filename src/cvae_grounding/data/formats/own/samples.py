"""From the rows of a captions file to samples, or to the segments of videos."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.samples import Sample
from cvae_grounding.core.segments import Span, is_segment_id, segment_id, video_of
from cvae_grounding.data.formats.own.fields import FieldChooser, Fields
from cvae_grounding.data.formats.own.ids import (
    IdMatcher,
    are_different_files,
    counts_rows,
    has_suffix,
    without_suffix,
)
from cvae_grounding.data.formats.own.layouts import read_records
from cvae_grounding.data.formats.own.names import BARE_IDS, FieldNames, plain
from cvae_grounding.data.formats.own.records import Notices, Reading
from cvae_grounding.data.formats.own.rows import Row, read_row
from cvae_grounding.data.formats.own.splits import split_by_hash

ACTIVITYNET_PREFIX = "v_"
"""ActivityNet's ids begin with this, and its video files often do not."""

_OVERLAP = 0.5  # seconds by which the consecutive rows of a transcript may overlap

Spans = dict[int, Span]
"""A video's segments by index. Empty if the whole video is one."""


class MatchedRows(NamedTuple):
    """A file's rows, and how they were read."""

    reading: Reading
    fields: Fields
    rows: list[Row]
    found: dict[str, str | None]  # by a row's name, the id of its picture or video, if it has one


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
    source: MatchedRows
    row_ids: list[str]

    @cached_property
    def splits_in_use(self) -> dict[str, str]:
        return self.splits or split_by_hash(sample.id for sample in self.samples)


class SegmentsFile(NamedTuple):
    """By the file's name for each video, its segments and, if it was found, its id."""

    spans: dict[str, Spans]
    videos: dict[str, str]
    source: MatchedRows
    row_ids: list[str]  # the id that each row's segment gets in a store

    def captions(self) -> CaptionsFile:
        return _gather(self.source, self.row_ids)


def read_captions(
    path: Path,
    ids: Collection[str] = (),
    video: bool = False,
    fields: str | None = None,
    stills: Collection[str] = (),
) -> CaptionsFile:
    """Read a file whose rows name the samples of a feature store, or the files in a folder.

    Args:
        path: The file, or a folder with one for each picture or video.
        ids: The ids to which names are matched. Any other name only loses its extension.
        video: The ids are those of videos or segments. A row without times is about a whole video.
        fields: The user's names for the fields, as `FieldNames` takes them.
        stills: With `video`, those of the ids that are pictures all the same.
    """
    source = _read(path, ids, video, fields, needs_captions=True, stills=stills)
    return _gather(source, _sample_ids(source, ids, video))


def _gather(source: MatchedRows, row_ids: list[str]) -> CaptionsFile:
    """Group the rows into samples."""
    path = source.reading.path
    if not any(row.sentences for row in source.rows):
        used = ", ".join(f"`{name}`" for name in source.fields["caption"])
        raise InputError(f"{path}: has no captions in {used}. Check that it is the right file.")
    rows_of = defaultdict(list)
    for row, name in zip(source.rows, row_ids, strict=True):
        rows_of[name].append(row)
    splits = {name: split for name, rows in rows_of.items() if (split := _agreed(rows, "split"))}
    for name in (name for name in rows_of if splits and name not in splits):
        where = rows_of[name][0].record.where
        raise InputError(f"{where}: has no split, though other rows do. Give it one.")
    coco_ids = {name: r[0].coco_id for name, r in rows_of.items() if r[0].coco_id is not None}
    if len(set(map(str, coco_ids.values()))) < len(rows_of):  # they must tell all samples apart
        coco_ids = {}
    samples = [
        Sample(
            name, tuple(s for r in rows for s in r.sentences), _agreed(rows, "size"), rows[0].span
        )
        for name, rows in sorted(rows_of.items())
    ]
    return CaptionsFile(samples, splits, coco_ids, source, row_ids)


def read_segments(
    path: Path, ids: Collection[str] = (), fields: str | None = None, needs_captions: bool = False
) -> SegmentsFile:
    """Read where the segments of the videos `ids` start and end."""
    source = _read(path, ids, True, fields, needs_captions)
    spellings: dict[str, str] = {}  # a video keeps the first name that the file gives it
    names, videos = [], {}
    for row in source.rows:
        found = source.found[row.name]
        spelling = row.name if has_suffix(found) else without_suffix(row.name)
        names.append(spellings.setdefault(found or spelling, spelling))
        if found is not None:
            videos[names[-1]] = found
    spans, indices = _segments(names, source.rows)
    if not any(spans.values()):  # whole videos keep the ids of their files
        return SegmentsFile(spans, videos, source, _sample_ids(source, (), video=True))
    return SegmentsFile(spans, videos, source, list(map(segment_id, names, indices)))


def _read(
    path: Path,
    ids: Collection[str],
    video: bool,
    option: str | None,
    needs_captions: bool,
    stills: Collection[str] = (),
) -> MatchedRows:
    names = FieldNames(option)
    files = set(map(video_of, ids)) if video else ids
    prefix = ACTIVITYNET_PREFIX if video else ""
    videos = IdMatcher(set(files) - set(stills) if video else (), prefix)
    reading = read_records(path, names, matcher := IdMatcher(files, prefix), videos)
    if video:  # a row may also name a segment
        matcher = IdMatcher({*ids, *files}, prefix)
    fields = FieldChooser(reading, matcher).choose(names, needs_captions, video)
    rows = []
    reading.records.reverse()
    while reading.records:  # each row takes the place of its record in memory
        if row := read_row(reading.records.pop(), fields, reading.notices):
            rows.append(row)
    if not rows:
        raise InputError(f"{path}: has no rows. Check that it is the right file.")
    found = _match(rows, matcher, reading.notices)
    if "id" not in names.named and plain(fields["id"][0]) in BARE_IDS:
        _refuse_row_numbers(path, fields["id"][0], rows, found)
    named = {video_of(known) for known in found.values() if known}
    for known in sorted(known for known in files if video_of(known) not in named):
        reading.notices.add("Pictures or videos that it does not name", repr(known))
    return MatchedRows(reading, fields, rows, found)


def _match(rows: Sequence[Row], matcher: IdMatcher, notices: Notices) -> dict[str, str | None]:
    """The id of each name. Names of two different files must not find the same one."""
    found: dict[str, str | None] = {}
    longest: dict[str, str] = {}  # by id, the name that says most about its file
    for row in (row for row in rows if row.name not in found):
        name, where = row.name, row.record.where
        known = found[name] = matcher.find(name, where)
        if known is None and matcher.ids:
            notices.add("Names that match no picture or video", f"{where}, {name[:120]!r}")
        elif known is not None and (other := longest.setdefault(known, name)) != name:
            if are_different_files(name, other):
                raise InputError(
                    f"{where}: {name!r} and {other!r} are different files, but there is only "
                    f"{known!r} for both. Extract a folder that holds both, or remove one's rows."
                )
            if without_suffix(name) != without_suffix(other):
                notices.add("Taken for the same file", f"{where}, {name!r} and {other!r}")
            longest[known] = max(name, other, key=len)
    return found


def _refuse_row_numbers(
    path: Path, field: str, rows: Sequence[Row], found: dict[str, str | None]
) -> None:
    """Numbers that find files by chance give themselves away by a miss, or by their rows' times."""
    names = [row.name for row in rows]
    if len(found) < max(len(rows), 2) or not any(found.values()):
        return
    in_turn = all(
        a.span and b.span and a.span[1] <= b.span[0] + _OVERLAP for a, b in pairwise(rows)
    )
    if in_turn and all(map(str.isdigit, names)):
        cause = "their times follow one another, as in one video"
    elif counts_rows(names) and (missed := [name for name in names if not found[name]]):
        cause = f"no picture or video is called {missed[0]}"
    else:
        return
    raise InputError(
        f"{path}: its `{field}` may only number the rows: {cause}. Name each row's file with its "
        "extension, or name a transcript after its video. If the numbers are the files' names, "
        f"say so with the `fields` option id={field}."
    )


def _agreed(rows: Sequence[Row], attribute: str) -> Any:
    """The split or size that the rows of one sample state, or None."""
    first = None
    for row in rows:
        value = getattr(row, attribute)
        if value is not None and value != (first := first or value):
            raise InputError(
                f"{row.record.where}: its {attribute} is {value}, but an earlier row with the same "
                f"id has {first}. Make them agree."
            )
    return first


def _sample_ids(source: MatchedRows, ids: Collection[str], video: bool) -> list[str]:
    """Each row's picture or segment."""
    rows = source.rows
    names = [source.found[row.name] or without_suffix(row.name) for row in rows]
    spans, indices = _segments(names, rows)
    for at, (row, name) in enumerate(zip(rows, names, strict=True)):
        if (video or row.span) and not is_segment_id(name):
            names[at] = segment_id(name, indices[at])
            if row.record.segment is None and segment_id(name, len(spans[name]) or 1) in ids:
                raise InputError(
                    f"{row.record.where}: the features have more segments of {name!r} than this "
                    "file. Give the `start` and `end` of each, as `extract --segments` had them."
                )
    return names


def _segments(videos: Sequence[str], rows: Sequence[Row]) -> tuple[dict[str, Spans], list[int]]:
    """Each video's segments, and each row's index among them.

    Unless the layout numbers them, they go by time, so that the order of the rows does not matter.
    """
    spans: dict[str, Spans] = {video: {} for video in dict.fromkeys(videos)}
    by_time: dict[str, dict[Span, int]] = defaultdict(dict)
    for video, span in sorted({(v, r.span) for v, r in zip(videos, rows, strict=True) if r.span}):
        by_time[video][span] = len(by_time[video])
    indices = [0] * len(rows)
    for at, (video, row) in enumerate(zip(videos, rows, strict=True)):
        where, given = row.record.where, row.record.segment
        if row.span is not None:
            indices[at] = by_time[video][row.span] if given is None else given
            if spans[video].setdefault(indices[at], row.span) != row.span:
                raise InputError(f"{where}: {video!r} has a second list of segments. Join the two.")
        elif video in by_time:
            raise InputError(f"{where}: has no times, as other rows of {video!r} do. Add them.")
    return spans, indices
