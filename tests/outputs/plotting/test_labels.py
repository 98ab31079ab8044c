from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st

from cvae_grounding.outputs.plotting.labels import LabelPlacer
from tests import boxes


def cells(label):
    left, top, right, bottom = map(round, label)
    return {(x, y) for x in range(left, right) for y in range(top, bottom)}


@given(st.lists(st.tuples(boxes.BOXES, st.integers(1, 50)), min_size=1, max_size=15))
def test_labels_lie_apart_and_within_the_picture(wanted):
    placer = LabelPlacer((40, 30), height=3)
    placed = [cells(label) for own in wanted if (label := placer.place(*own))]
    assert len(placed) >= min(len(wanted), 3)
    assert all(label <= cells((0, 0, 40, 30)) for label in placed)
    assert not any(a & b for a, b in combinations(placed, 2))
