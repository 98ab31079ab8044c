"""Of several balls that the detector likes about equally, words pick the one that they mean."""

import numpy as np
import pytest

import cvae_grounding as cg

# From left to right. The last region is around all three, and the detector likes that too.
BALLS = [(10, 100, 50, 140), (110, 10, 190, 90), (250, 170, 310, 230)]
CUP, AROUND = (200, 180, 240, 230), (10, 10, 310, 230)


def features(seed):
    rng = np.random.default_rng(seed)
    logits = np.full((5, 2), -9.0)
    logits[:3, 0], logits[3, 1], logits[4, 0] = rng.uniform(-1.5, -1, 3), -1, -1.5
    order = rng.permutation(5)
    return cg.Features((320, 240), np.array([*BALLS, CUP, AROUND], float)[order], logits[order])


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("which") / "features.h5"
    with cg.StoreWriter(path, "owlvit, made up", "float32") as store:
        store.add("balls", features(0))
        store.add_classifier(cg.Classifier(("ball", "cup"), np.eye(2), np.zeros(2)))
    return cg.untrained(path, "cpu")


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("the ball on the left", [0]),
        ("the ball on the right", [2]),
        ("the ball in the middle", [1]),
        ("the second ball from the right", [1]),
        ("the third ball from the left", [2]),
        ("the top ball", [1]),
        ("the lowest ball", [2]),
        ("the smallest ball", [0]),
        ("the second largest ball", [2]),
        ("the tallest ball and the leftmost ball", [1, 0]),
        ("the ball to the right of the cup", [2]),
        ("the ball next to the cup", [2]),
    ],
)
def test_the_ball_that_is_meant(model, text, meant):
    for seed in range(8):
        words = [word for word in model.ground(features(seed), text).words if word.label == "ball"]
        assert [word.box for word in words] == [BALLS[n] for n in meant], seed


def test_a_group_takes_the_first_ranks(model):
    for seed in range(8):
        (word,) = model.ground(features(seed), "the two balls on the right").words
        assert sorted(word.members) == BALLS[1:]


def test_other_phrases_of_the_batch_are_left_alone(model):
    alone = model.ground(features(0), "a ball")
    beside, _ = model.ground(features(0), ["a ball", "the ball on the left"])
    assert alone.to_dict() == beside.to_dict()


def test_a_sentence_of_absent_things_is_refused(model):
    with pytest.raises(cg.InputError, match="only says what is not there"):
        model.ground(features(0), "no balls")
