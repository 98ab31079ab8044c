"""Small boxes for property tests, and their overlap by counting pixels."""

from fractions import Fraction
from itertools import product

from hypothesis import strategies as st

_EDGES = st.lists(st.integers(0, 11), min_size=2, max_size=2).map(sorted)
BOXES = st.tuples(_EDGES, _EDGES).map(lambda xy: (xy[0][0], xy[1][0], xy[0][1], xy[1][1]))


def pixels(box):
    x1, y1, x2, y2 = map(int, box)
    return set(product(range(x1, x2 + 1), range(y1, y2 + 1)))


def counted_iou(a, b):
    return Fraction(len(pixels(a) & pixels(b)), len(pixels(a) | pixels(b)))
