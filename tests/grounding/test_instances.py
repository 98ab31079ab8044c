import numpy as np
import pytest

import cvae_grounding as cg
from tests.balls import write_store

LEFT, RIGHT, BOTH = (10, 10, 89, 89), (200, 10, 279, 89), (5, 5, 289, 99)
SPOT, FAR = (20, 20, 39, 39), (0, 150, 319, 239)  # the spot lies on the left ball
LOGITS = {BOTH: -1, LEFT: -1.2, SPOT: -1.3, RIGHT: -1.5, FAR: -6}


@pytest.mark.parametrize("text", ["two balls", "balls", "three balls"])
def test_a_member_is_neither_a_box_around_several_nor_a_part_of_one(tmp_path, text):
    logits = LOGITS if text != "three balls" else {b: LOGITS[b] for b in (BOTH, LEFT, RIGHT)}
    photo = cg.Features((320, 240), np.array(list(logits)), np.c_[list(logits.values())])
    model = cg.untrained(write_store(tmp_path / "features.h5", {"photo": photo}))
    (word,) = model.ground(photo, text).words
    assert (word.box, word.members) == (BOTH, (LEFT, RIGHT))


def test_nor_is_it_in_a_video(tmp_path):
    boxes, logits = [BOTH, LEFT, RIGHT] * 3, [-1, -1.2, -1.5] * 3
    frames = np.repeat(range(3), 3)
    clip = cg.Features((320, 240), np.array(boxes), np.c_[logits], frames=frames, frame_count=3)
    model = cg.untrained(write_store(tmp_path / "features.h5", {"clip": clip}))
    (word,) = model.ground(clip, "two balls").words
    assert [point.members for point in word.track] == [(LEFT, RIGHT)] * 3
