from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st

from cvae_grounding.outputs.plotting.style import Mark, fractions, place_labels
from tests import boxes


def cells(label):
    left, top, right, bottom = map(round, label)
    return {(x, y) for x in range(left, right) for y in range(top, bottom)}


@given(st.lists(st.tuples(boxes.BOXES, st.integers(1, 50)), min_size=1, max_size=15))
def test_labels_lie_apart_and_within_the_picture(wanted):
    marks = [Mark(fractions(box, (40, 30)), "red", "x" * width) for box, width in wanted]
    placed = [cells(label) for _, label in place_labels(marks, (40, 30), 3, len)]
    assert len(placed) >= min(len(wanted), 3)
    assert all(label <= cells((0, 0, 40, 30)) for label in placed)
    assert not any(a & b for a, b in combinations(placed, 2))
