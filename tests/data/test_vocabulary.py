"""Classes of several words."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import cvae_grounding as cg
from cvae_grounding.core.batch import NO_CLASS
from cvae_grounding.data.vocabulary import Vocabulary

WORDS = st.sampled_from(["hot", "dog", "bun"])


@given(
    st.lists(st.lists(WORDS, min_size=1, max_size=3).map(" ".join), unique=True),
    st.lists(WORDS, max_size=8),
)
def test_the_longest_class_is_taken_from_left_to_right(classes, tokens):
    expected = []
    while rest := tokens[len(expected) :]:
        fitting = [name for name in classes if rest[: name.count(" ") + 1] == name.split()]
        name = max(fitting, key=len, default="")
        expected += [NO_CLASS] * name.count(" ") + [classes.index(name) if name else NO_CLASS]
    assert Vocabulary((), tuple(classes)).classes_of(tokens) == expected


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("traffic light", "Traffic Lights"),
        ("traffic_light", "traffic light"),
        ("traffic light", "traffic-lights"),
        ("wine glass", "wine glasses"),
        ("french fries", "french fries"),
        ("fire man", "fire men"),
    ],
)
def test_other_spellings(name, text):
    assert Vocabulary((), ("light", name)).classes_of(text.split())[-1] == 1


@pytest.mark.parametrize(("beside", "is_perfect"), [("hot dogs", True), ("dogs", False)])
def test_one_that_a_caption_has_without_a_box_is_not_held_against_precision(beside, is_perfect):
    box = (0, 0, 9, 9)
    tokens = cg.tokenize(f"a cat and {beside}")
    boxed = cg.Sentence(("a", "hot", "dog"), (cg.Mention(2, "hot dog", (box,)),))
    samples = [
        cg.Sample("a", (cg.Sentence(tokens, (cg.Mention(1, "cat", (box,)),)),)),
        cg.Sample("b", (boxed,)),
    ]
    words = (cg.GroundedWord(0, "cat", box), cg.GroundedWord(2, "hot dog", box))
    metric = cg.GroundingF1(samples)
    metric.update(
        {"a": [cg.GroundedSentence((), words)], "b": [cg.GroundedSentence((), words[1:])]}
    )
    assert (metric.compute()["f1_all"] == 1) == is_perfect
