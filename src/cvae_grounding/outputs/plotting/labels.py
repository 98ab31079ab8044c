"""Places for the labels of boxes, so that none covers another."""

from collections.abc import Iterator

from cvae_grounding.core.samples import Box

_MOST_LETTERS = 40
_MOST_ROWS_AWAY = 6  # a label further from its box would be taken for another's


class LabelPlacer:
    """Hands out free places in a picture of `size`, for labels that are all `height` high."""

    def __init__(self, size: tuple[float, float], height: float) -> None:
        self._size, self._height = size, height
        self._taken: list[Box] = []

    def place(self, box: Box, width: float) -> Box | None:
        """The edges of a label that wide for `box`, or None if there is no room near it."""
        width, height = min(width, self._size[0]), self._height
        for x, y in self._corners(box, width):
            x, y = min(max(x, 0), self._size[0] - width), max(min(y, self._size[1] - height), 0)
            label = x, y, x + width, y + height
            if not any(_overlap(label, other) for other in self._taken):
                self._taken.append(label)
                return label
        return None

    def _corners(self, box: Box, width: float) -> Iterator[tuple[float, float]]:
        """Best first: on an edge of the box, and then row by row away from its top."""
        (left, top, right, bottom), height = box, self._height
        rows = [top - height, top, bottom - height, bottom]
        for step in range(1, _MOST_ROWS_AWAY):
            rows += [top + step * height, top - (step + 1) * height]
        beside = [x for other in self._taken for x in (other[2], other[0] - width)]
        columns = [left, right - width, *sorted(x for x in beside if left - width < x < right)]
        return ((x, y) for y in rows for x in columns)


def shortened(text: str) -> str:
    """Of a long phrase the end is kept, where its noun is."""
    return text if len(text) <= _MOST_LETTERS else f"...{text[3 - _MOST_LETTERS :]}"


def _overlap(a: Box, b: Box) -> bool:
    """Labels that touch do not, whatever the rounding."""
    return all(min(a[n + 2], b[n + 2]) - max(a[n], b[n]) > 1e-6 for n in (0, 1))
