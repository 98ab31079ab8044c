"""The true boxes that a user gives with a caption."""

import json
import math
from collections.abc import Sequence
from typing import Any

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.limits import check_text
from cvae_grounding.core.samples import Box, Mention
from cvae_grounding.io.files import invalid_json, parse_json
from cvae_grounding.text.english import tokenize


def parse_boxes(value: Any, where: str) -> list[Any]:
    """The entries of a `boxes` field. In a table, the cell holds their JSON."""
    if isinstance(value, str):
        try:
            value = parse_json(value, f"{where}, `boxes`")
        except json.JSONDecodeError as error:
            raise invalid_json(f"{where}, `boxes`", error) from None
    return value if isinstance(value, list) else [value] if value else []


def mentions_of(entries: list[Any], tokens: Sequence[str], where: str) -> tuple[Mention, ...]:
    found: dict[int, list[tuple[Box, int]]] = {}
    try:
        for entry in entries:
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
