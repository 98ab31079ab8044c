import pytest

from cvae_grounding import GroundedSentence, GroundedWord, Mention, Sample, Sentence
from cvae_grounding.core.samples import GivenPhrase
from cvae_grounding.metrics.phrases import has_boxed_phrases, score_phrases, share_found

LEFT, RIGHT, HALF_OF_LEFT = (0, 0, 9, 9), (20, 0, 29, 9), (0, 0, 4, 9)
TOKENS = ("a", "man", "and", "a", "man", "on", "a", "quay", "today")
PHRASES = (
    GivenPhrase(0, 2, (LEFT,), (0,)),
    GivenPhrase(3, 5, (RIGHT,), (0,)),
    GivenPhrase(6, 8, (LEFT,), (0,)),
    GivenPhrase(8, 9),
)
SAMPLES = [Sample("a", (Sentence(TOKENS, phrases=PHRASES),))]


@pytest.mark.parametrize(
    ("boxes", "right", "pairs"),
    [
        ({1: LEFT, 4: RIGHT, 7: HALF_OF_LEFT}, 3, 1),  # an IoU of exactly 0.5 is right
        ({1: LEFT, 4: LEFT, 7: LEFT}, 2, 0),
        ({1: LEFT, 4: RIGHT}, 2, 1),
        ({}, 0, 0),
    ],
)
def test_phrases_and_look_alike_pairs(boxes, right, pairs):
    words = tuple(GroundedWord(at, TOKENS[at], box) for at, box in boxes.items())
    predictions = {"a": [GroundedSentence(TOKENS, words)]} if boxes else {}
    assert score_phrases(SAMPLES, predictions) == {
        "phrase_accuracy": pytest.approx(right / 3),
        "phrase_pairs": pairs,
    }


def test_nested_phrases_are_each_judged_by_their_own_box():
    tokens = ("a", "man", "in", "a", "hat")
    given = (GivenPhrase(0, 5, (LEFT,), (0,)), GivenPhrase(3, 5, (HALF_OF_LEFT,), (0,)))
    words = (
        GroundedWord(4, "hat", RIGHT, extent=(3, 5)),
        GroundedWord(1, "man", LEFT, extent=(0, 5)),
    )
    samples = [Sample("a", (Sentence(tokens, phrases=given),))]
    assert score_phrases(samples, {"a": [GroundedSentence(tokens, words)]}) == {
        "phrase_accuracy": 0.5
    }


def test_a_phrase_is_found_if_its_end_is():
    assert share_found(SAMPLES, lambda _: [(1, 2), (3, 6), (8, 9)]) == pytest.approx(1 / 3)


def test_boxes_of_single_words_are_no_phrases():
    assert has_boxed_phrases(SAMPLES)
    assert not has_boxed_phrases([Sample("a", (Sentence(TOKENS, (Mention(1, "man", (LEFT,)),)),))])
