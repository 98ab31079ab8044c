"""What overlays, MP4s and the report share: the colours, the marks, and where labels go."""

from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple

from cvae_grounding.core.predictions import GroundedWord, TrackPoint, points_of
from cvae_grounding.core.samples import Box

INK = "#212529"
DOUBTFUL_BELOW = 0.5
"""A box of less confidence is more likely wrong than right."""

_COLOURS = ("#d6336c", "#0b7f96", "#d9620b", "#6741d9", "#2b8a3e", "#1c64d6", "#9c6410", "#ae3ec9")
_MOST_LETTERS = 40
_MOST_ROWS_AWAY = 6  # a label further from its box would be taken for another's


class Mark(NamedTuple):
    """A box to draw, with any label.

    Attributes:
        edges: Its outer edges as fractions of the picture.
        kind: A class of `card.css`. A `note` is a label without a box.
        weight: How strongly a box of the kind `chance` is filled.
    """

    edges: Box
    colour: str
    label: str = ""
    kind: Literal["plain", "lit", "member", "true", "chance", "note"] = "plain"
    doubtful: bool = False
    weight: float = 1


def colour(rank: int) -> str:
    """Of a caption's first, second, ... grounded word. White text can be read on each."""
    return _COLOURS[rank % len(_COLOURS)]


def fractions(box: Box, size: tuple[int, int]) -> Box:
    """A box's outer edges as fractions of the picture, cut to fit it."""
    edges = box[0] / size[0], box[1] / size[1], (box[2] + 1) / size[0], (box[3] + 1) / size[1]
    x1, y1, x2, y2 = (min(max(float(edge), 0), 1) for edge in edges)
    return x1, y1, max(x1, x2), max(y1, y2)


def shortened(text: str) -> str:
    """Keeps the end of a long phrase, where its noun is."""
    return text if len(text) <= _MOST_LETTERS else f"...{text[3 - _MOST_LETTERS :]}"


def point_on(word: GroundedWord, frame: int) -> TrackPoint | None:
    return next((point for point in points_of(word) if point.frame == frame), None)


def word_marks(text: str, rank: int, point: TrackPoint | None, size: tuple[int, int]) -> list[Mark]:
    """The box of a caption's `rank`th grounded word at `point`, and then those of any members."""
    if point is None:
        return []
    fill, doubtful = colour(rank), point.confidence < DOUBTFUL_BELOW
    label = shortened(text) + ("?" if doubtful else "")
    members = (Mark(fractions(box, size), fill, "", "member", doubtful) for box in point.members)
    return [Mark(fractions(point.box, size), fill, label, "plain", doubtful), *members]


def note(text: str) -> Mark:
    """A label for the bottom right corner."""
    return Mark((1, 2, 1, 2), INK, text, "note")


def place_labels(
    marks: Iterable[Mark], size: tuple[int, int], height: float, width_of: Callable[[str], float]
) -> Iterator[tuple[Mark, Box]]:
    """Each mark with its label's edges in a picture of `size`. No label covers another.

    A label goes on an edge of its box or, failing that, row by row away from its top. One that
    finds no room is left out.
    """
    taken: list[Box] = []
    for mark in (mark for mark in marks if mark.label):
        left, top, right, bottom = (e * side for e, side in zip(mark.edges, size * 2, strict=True))
        width, rows = (
            min(width_of(mark.label), size[0]),
            [top - height, top, bottom - height, bottom],
        )
        for step in range(1, _MOST_ROWS_AWAY):
            rows += [top + step * height, top - (step + 1) * height]
        beside = [x for other in taken for x in (other[2], other[0] - width)]
        columns = [left, right - width, *sorted(x for x in beside if left - width < x < right)]
        for x, y in ((x, y) for y in rows for x in columns):
            x, y = min(max(x, 0), size[0] - width), max(min(y, size[1] - height), 0)
            label = x, y, x + width, y + height
            if not any(_overlap(label, other) for other in taken):
                taken.append(label)
                yield mark, label
                break


def _overlap(a: Box, b: Box) -> bool:
    """False for labels that only touch, whatever the rounding."""
    return all(min(a[n + 2], b[n + 2]) - max(a[n], b[n]) > 1e-6 for n in (0, 1))
