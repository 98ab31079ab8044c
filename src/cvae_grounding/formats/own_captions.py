"""A user's captions, with any splits, times and boxes. docs/own-data.md has the format."""

import math
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.limits import check_caption
from cvae_grounding.core.samples import Box, Mention, Sample, Sentence
from cvae_grounding.core.segments import is_segment_id, segment_id, video_of
from cvae_grounding.formats.own_captions_ids import IdMatcher, without_suffix
from cvae_grounding.formats.own_captions_rows import Row, parse_json, read_rows
from cvae_grounding.text.english import tokenize

Span = tuple[float, float]

_NUMBER = re.compile(
    r"""(\d{1,9}(\.\d*)?|\.\d+)([eE][-+]?\d\d?)?
    | \d{1,9},(\d\d?|\d{4,})  # a decimal comma; 1,200 could be either kind
    | (\d{1,9}:){1,2}\d\d?([.,]\d+)?  # m:s or h:m:s
    """,
    re.VERBOSE,
)
_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(frozen=True)
class CaptionsFile:
    """What a captions file says.

    Attributes:
        samples: In the order of their ids. A mention's label is its word as it stands.
        splits: `train`, `val` or `test` by sample id; empty if the file names no splits.
    """

    samples: list[Sample]
    splits: dict[str, str]


@dataclass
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


def read_captions(path: Path, ids: Collection[str] = (), video: bool = False) -> CaptionsFile:
    """Read a file whose rows name the samples of a feature store.

    Args:
        path: The file.
        ids: The store's ids, to which names are matched. Any other name only loses its extension.
        video: The store holds segments, so a row without times is about a whole video.
    """
    rows = read_rows(path)
    entries: dict[str, _Entry] = {}
    for row, (sample_id, span) in zip(rows, _identify(rows, ids, video), strict=True):
        entry = entries.setdefault(sample_id, _Entry(row.where, span))
        entry.sentences += _sentences(row)
        entry.agree("split", _split(row), row.where)
        entry.agree("size", _size(row), row.where)
    if not any(entry.sentences for entry in entries.values()):
        raise InputError(f"{path}: has no captions. Put them in a field named `caption`.")
    splits = {name: e.facts["split"] for name, e in entries.items() if "split" in e.facts}
    for name, entry in entries.items():
        if splits and name not in splits:
            raise InputError(f"{entry.where}: has no split, though other rows do. Give it one.")
    samples = [
        Sample(name, tuple(entry.sentences), entry.facts.get("size"), entry.span)
        for name, entry in sorted(entries.items())
    ]
    return CaptionsFile(samples, splits)


def read_spans(path: Path) -> dict[str, list[Span]]:
    """Each video's segments, in the order that numbers them; none if its rows have no times."""
    rows = read_rows(path)
    return _in_order([(without_suffix(_name(row)), _span(row)) for row in rows], rows)


def _identify(rows: list[Row], ids: Collection[str], video: bool) -> list[tuple[str, Span | None]]:
    """Each row's sample id and span."""
    matcher = IdMatcher({*ids, *map(video_of, ids)} if video else ids)
    named = [
        (matcher.find(name, row.where) or without_suffix(name), _span(row))
        for row in rows
        for name in [_name(row)]
    ]
    spans, identified = _in_order(named, rows), []
    for row, (name, span) in zip(rows, named, strict=True):
        if is_segment_id(name) or not (video or span):
            identified.append((name, span))
            continue
        if video and segment_id(name, max(len(spans[name]), 1)) in ids:
            raise InputError(
                f"{row.where}: the features have more segments of {name!r} than this file. Give "
                "the `start` and `end` of each, as `cvae-ground extract --segments` had them."
            )
        identified.append((segment_id(name, spans[name].index(span) if span else 0), span))
    return identified


def _in_order(named: list[tuple[str, Span | None]], rows: Iterable[Row]) -> dict[str, list[Span]]:
    """Segments are numbered by time, so that the order of the rows does not matter."""
    spans: dict[str, set[Span]] = {name: set() for name, _ in named}
    for name, span in named:
        if span is not None:
            spans[name].add(span)
    for row, (name, span) in zip(rows, named, strict=True):
        if span is None and spans[name]:
            raise InputError(f"{row.where}: has no times, as other rows of {name!r} do. Add them.")
    return {name: sorted(found) for name, found in spans.items()}


def _name(row: Row) -> str:
    name = row.fields["id"]
    if isinstance(name, bool) or not isinstance(name, str | int | float):
        raise InputError(f"{row.where}: the id {name!r} is not text. Write the file's name.")
    if re.fullmatch(r"\d[.,]\d+E\+\d+", str(name)):
        raise InputError(
            f"{row.where}: a spreadsheet has rounded the id to {name}. Format the column as text."
        )
    return str(name)


def _split(row: Row) -> str | None:
    if (split := row.fields.get("split")) is None:
        return None
    if str(split).lower() not in _SPLITS:
        raise InputError(f"{row.where}: the split {split!r} is unknown. Write train, val or test.")
    return _SPLITS[str(split).lower()]


def _size(row: Row) -> tuple[int, int] | None:
    if (size := _pair(row, "width", "height")) is None:
        return None
    if not all(side >= 1 and side.is_integer() for side in size):
        raise InputError(f"{row.where}: the size {size} is not in whole pixels. Correct it.")
    return int(size[0]), int(size[1])


def _span(row: Row) -> Span | None:
    span = _pair(row, "start", "end")
    if span is not None and not 0 <= span[0] < span[1]:
        raise InputError(
            f"{row.where}: a segment from {span[0]:g} to {span[1]:g} s must end after it starts."
        )
    return span


def _pair(row: Row, first: str, second: str) -> tuple[float, float] | None:
    if first not in row.fields and second not in row.fields:
        return None
    return _number(row, first), _number(row, second)


def _number(row: Row, name: str) -> float:
    text = str(row.fields.get(name, ""))
    if not _NUMBER.fullmatch(text):
        raise InputError(f"{row.where}: `{name}` is {text!r}. Write a plain number such as 12.")
    parts = reversed(text.replace(",", ".").split(":"))
    return round(sum(float(part) * 60**place for place, part in enumerate(parts)), 6)


def _sentences(row: Row) -> list[Sentence]:
    texts, boxes = row.fields.get("caption", []), row.fields.get("boxes", [])
    texts = texts if isinstance(texts, list) else [texts]
    if not all(isinstance(text, str) for text in texts):
        raise InputError(f"{row.where}: a caption is not text. Put it in quotes.")
    if isinstance(boxes, str):
        boxes = parse_json(boxes, f"{row.where}, `boxes`")
    sentences = [tokens for tokens in map(tokenize, texts) if tokens]
    for tokens in sentences:
        check_caption(tokens, row.where)
    if not boxes:
        return [Sentence(tokens) for tokens in sentences]
    if len(sentences) != 1:
        raise InputError(f"{row.where}: has boxes, so it needs exactly one caption. Split the row.")
    return [Sentence(sentences[0], _mentions(boxes, sentences[0], row.where))]


def _mentions(entries: Any, tokens: Sequence[str], where: str) -> tuple[Mention, ...]:
    found: dict[int, list[tuple[Box, int]]] = {}
    try:
        for entry in entries if isinstance(entries, list) else [entries]:
            x1, y1, x2, y2 = box = tuple(map(float, entry["box"]))
            if not (all(map(math.isfinite, box)) and x1 <= x2 and y1 <= y2):
                raise ValueError(f"{entry['box']} is not left, top, right, bottom")
            if (frame := int(entry.get("frame", 0))) < 0:
                raise ValueError(f"the frame is {frame}")
            position = _position(entry, tokens, where)
            found.setdefault(position, []).append(((x1, y1, x2, y2), frame))
    except (LookupError, TypeError, ValueError, OverflowError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f"{where}: a box cannot be read ({cause}). "
            'Write each as {"word": "dog", "box": [x1, y1, x2, y2]}.'
        ) from None
    return tuple(
        Mention(position, tokens[position], *zip(*boxes, strict=True))
        for position, boxes in sorted(found.items())
    )


def _position(entry: dict[str, Any], tokens: Sequence[str], where: str) -> int:
    """The index of a box's word; of a phrase, that of its last word."""
    words = tokenize(entry["word"])
    places = [
        end - 1
        for end in range(len(words), len(tokens) + 1)
        if words and tuple(tokens[end - len(words) : end]) == words
    ]
    if not places:
        raise InputError(f"{where}: {entry['word']!r} has a box but is not in the caption. Fix it.")
    occurrence = int(entry.get("occurrence", 1 if len(places) == 1 else 0))
    if not 1 <= occurrence <= len(places):
        raise InputError(
            f"{where}: {entry['word']!r} occurs {len(places)} time(s) in the caption. "
            'Say which one has the box with "occurrence", counting from 1.'
        )
    return places[occurrence - 1]
