"""Overlap, against counting pixels."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from cvae_grounding import GroundedWord, Mention
from cvae_grounding.metrics.boxes import iou, word_hits
from tests.boxes import BOXES, counted_iou, pixels


@given(st.lists(BOXES, min_size=1, max_size=5), BOXES)
def test_iou_is_the_share_of_pixels_in_common(boxes, other):
    wanted = [float(counted_iou(box, other)) for box in boxes]
    assert iou(np.array(boxes, float), np.array(other, float)) == pytest.approx(wanted)


@given(st.lists(st.tuples(st.lists(BOXES, max_size=3), BOXES), max_size=5))
@example([([(0, 0, 3, 3)], (0, 0, 3, 1)), ([(0, 0, 3, 3)], (0, 0, 3, 2)), ([(1,) * 4], (1,) * 4)])
def test_a_word_is_hit_by_more_than_half_of_any_true_box(cases):
    pairs = [(Mention(0, "x", tuple(true)), GroundedWord(0, "x", box)) for true, box in cases]
    assert word_hits(pairs) == [
        any(counted_iou(box, one) > 0.5 and len(pixels(box)) > 1 for one in true)
        for true, box in cases
    ]
