"""The true boxes that a user gives with a caption."""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.files import invalid_json, parse_json
from cvae_grounding.core.limits import check_text
from cvae_grounding.core.samples import Box, Mention
from cvae_grounding.core.timing import UNSTATED, Instant
from cvae_grounding.text.tokens import tokenize


def parse_entries(value: Any, field: str, where: str) -> list[Any]:
    """Those of a `boxes` or `phrases` field. In a table, the cell holds their JSON."""
    if isinstance(value, str):
        try:
            value = parse_json(value, f"{where}, `{field}`")
        except json.JSONDecodeError as error:
            raise invalid_json(f"{where}, `{field}`", error) from None
    return value if isinstance(value, list) else [value] if value else []


def mentions_of(entries: list[Any], tokens: Sequence[str], where: str) -> tuple[Mention, ...]:
    found: dict[int, list[tuple[Box, int, Instant | None]]] = {}
    starts = {}
    with reading_box(where, '{"word": "dog", "box": [x1, y1, x2, y2]}'):
        for entry in entries:
            box, position = box_of(entry), _position(entry, tokens, where)
            found.setdefault(position, []).append(box)
            if (length := len(tokenize(entry["word"]))) > 1:
                starts[position] = position + 1 - length
    mentions = []
    for position, own in sorted(found.items()):
        boxes, frames, instants = zip(*own, strict=True)
        start = starts.get(position)
        mentions.append(Mention(position, tokens[position], boxes, frames, start, instants))
    return tuple(mentions)


def box_of(entry: Any) -> tuple[Box, int, Instant | None]:
    """An entry's box, its frame, and any moment in place of that. Call it within `reading_box`."""
    x1, y1, x2, y2 = box = tuple(map(float, entry["box"]))
    if not (all(map(math.isfinite, box)) and x1 <= x2 and y1 <= y2):
        raise ValueError(f"{entry['box']} is not left, top, right, bottom")
    if (frame := int(entry.get("frame", 0))) < 0:
        raise ValueError(f"the frame is {frame}")
    return (x1, y1, x2, y2), frame, None if "frame" in entry else _instant(entry)


def _instant(entry: dict[str, Any]) -> Instant:
    for key, is_frame in (("video_frame", True), ("seconds", False)):
        if entry.get(key) is not None:
            if not 0 <= (value := float(entry[key])) < math.inf or (is_frame and value % 1):
                raise ValueError(f"its `{key}` is {value:g}")
            return Instant(value, is_frame)
    return UNSTATED


@contextmanager
def reading_box(where: str, example: str) -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError, OverflowError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f"{where}: a box cannot be read ({cause}). Write each as {example}."
        ) from None


def _position(entry: dict[str, Any], tokens: Sequence[str], where: str) -> int:
    """The index of a box's word; of a phrase, that of its last word."""
    check_text(entry["word"], where)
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
