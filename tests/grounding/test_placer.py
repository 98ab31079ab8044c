import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cvae_grounding.core.samples import Mention
from cvae_grounding.data.phrases import word_phrase
from cvae_grounding.grounding.placer import Placer
from cvae_grounding.model.grounding import Grounding
from cvae_grounding.text.english import group_size, singular
from cvae_grounding.text.tokens import tokenize
from tests import boxes

# A thing, a near copy of its box, two more things, and a large box.
BOXES = np.array(
    [[0, 0, 9, 9], [2, 0, 11, 9], [20, 0, 29, 9], [40, 20, 49, 29], [0, 0, 99, 99]], np.float32
)
SCORES = np.log([0.36, 0.12, 0.3, 0.05, 0.17])


def place(text, frames=(0,) * 5, **rule):
    tokens, video = tokenize(text), any(frames)
    placer = Placer(BOXES, np.array(frames), Grounding(**rule), video)
    return placer.place(word_phrase(tokens, Mention(len(tokens) - 1, "dog")), SCORES)


def test_the_papers_rule_is_the_best_region_even_for_a_plural():
    word = place("two dogs")
    assert (word.box, word.members, word.track) == ((0, 0, 9, 9), (), ())
    assert word.probability == pytest.approx(0.36)


def test_the_size_prior_favours_large_boxes_but_not_for_groups():
    assert place("a dog", area_weight=0.1).box == (0, 0, 9, 9)
    assert place("a dog", area_weight=0.2).box == (0, 0, 99, 99)
    assert place("two dogs", area_weight=0.2, group_margin=1).box == (0, 0, 29, 9)


def test_overlapping_boxes_vote_by_their_probabilities():
    assert place("a dog", vote_overlap=0.4).box == pytest.approx((0.5, 0, 9.5, 9))
    assert place("a dog", vote_overlap=0.7).box == (0, 0, 9, 9)


@pytest.mark.parametrize(
    ("text", "margin", "members"),
    [
        ("dogs", 0.5, [0, 2]),
        ("dogs", 1.5, [0, 2, 4]),
        ("four dogs", 0.1, [0, 2, 4, 3]),
        ("a dog", 9, []),
    ],
)
def test_a_group_encloses_its_distinct_members(text, margin, members):
    word, chosen = place(text, group_margin=margin), BOXES[members or [0]]
    assert word.members == tuple(map(tuple, BOXES[members].tolist()))
    assert word.box == (*chosen[:, :2].min(0), *chosen[:, 2:].max(0))


def test_a_video_is_grounded_in_each_frame_and_over_the_segment():
    word = place("a dog", frames=(3, 1, 1, 0, 3), vote_overlap=0.4)
    assert (word.frame, word.box) == (3, (0, 0, 9, 9))
    assert word.track == ((0, (40, 20, 49, 29)), (1, (20, 0, 29, 9)), (3, (0, 0, 9, 9)))


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("a dog", 1),
        ("blue jeans", 1),
        ("a bus", 1),
        ("the grass", 1),
        ("children", None),
        ("a crowd", None),
        ("Three young women", 3),
        ("two men with hats", None),
    ],
)
def test_group_size(text, size):
    assert group_size(text.split(), len(text.split()) - 1) == size


@pytest.mark.parametrize(
    ("text", "modifiers", "governor"),
    [
        ("Dogs", (), ""),
        ("A Red ball", ("red",), ""),
        ("it chases the red ball", ("red",), "chases"),
        ("a man in very old torn blue denim jeans", ("old", "torn", "blue", "denim"), "in"),
    ],
)
def test_a_class_word_is_a_phrase_of_one_token(text, modifiers, governor):
    last = len(text.split()) - 1
    phrase = word_phrase(text.split(), Mention(last, "thing"))
    assert (phrase.start, phrase.modifiers, phrase.governor) == (last, modifiers, governor)


def test_singulars_prefer_a_known_spelling():
    plurals = tokenize("Dogs, women, benches, puppies, leaves, knives, dresses, feet")
    assert " ".join(map(singular, plurals)) == "dog woman bench puppy leaf knife dress foot"
    assert [singular(word, {"hoodie", "bus"}) for word in ("hoodies", "buses")] == ["hoodie", "bus"]


@given(
    st.lists(boxes.BOXES, min_size=1, max_size=10),
    st.sampled_from([("two", 2), ("three", 3), ("some", None)]),
    st.floats(0, 3, allow_subnormal=False),
    st.integers(0, 2**31),
)
def test_a_group_is_its_best_distinct_members_and_the_box_around_them(regions, size, margin, seed):
    (numeral, count), scores = size, -np.random.default_rng(seed).exponential(2, len(regions))
    members = []
    for score, box in sorted(zip(scores, regions, strict=True), reverse=True):
        wanted = len(members) < count if count else score >= scores.max() - margin
        if wanted and all(float(boxes.counted_iou(box, other)) <= 0.3 for other in members):
            members.append(box)

    rule = Grounding(group_margin=margin)
    placer = Placer(np.array(regions, float), np.zeros(len(regions), int), rule, video=False)
    word = placer.place(word_phrase((numeral, "dogs"), Mention(1, "dog")), scores)
    assert word.members == tuple(members)
    xs, ys = zip(*set().union(*map(boxes.pixels, members)), strict=True)
    assert word.box == (min(xs), min(ys), max(xs), max(ys))
