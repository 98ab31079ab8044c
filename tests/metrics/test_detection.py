import numpy as np
import pytest

import cvae_grounding as cg
from cvae_grounding.core.samples import Instances
from cvae_grounding.metrics.detection import average_precision

LEFT, RIGHT = (0, 0, 9, 9), (10, 0, 19, 9)
EDGES = np.array([[0, 0, 0.5, 1], [0.5, 0, 1, 1]])


def scores(boxes, is_crowd=(False, False)):
    """Of a picture with two dogs and no cat. The boxes are all dogs, surest first."""
    words = [cg.GroundedWord(0, "dog", box, confidence=0.9**n) for n, box in enumerate(boxes)]
    truth = {"a": Instances(np.array([1, 1]), EDGES, np.array(is_crowd))}
    found = {"a": [cg.GroundedSentence(("dog",), tuple(words))]}
    return average_precision(["cat", "dog"], truth, found, {"a": (20, 10)})


def test_it_is_cocos():
    assert scores([LEFT, RIGHT]) == pytest.approx({"ap50": 1, "ap": 1})
    assert scores([]) == {"ap50": 0, "ap": 0}
    assert scores([LEFT, LEFT, RIGHT])["ap50"] == pytest.approx((51 + 50 * 2 / 3) / 101)
    assert scores([(0, 0, 6.2, 9), (10, 0, 16.2, 9)]) == pytest.approx({"ap50": 1, "ap": 0.5})


def test_boxes_in_a_crowd_do_not_count():
    assert scores([RIGHT, RIGHT, LEFT], is_crowd=(False, True))["ap50"] == pytest.approx(1)
