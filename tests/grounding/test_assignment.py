from itertools import combinations, product

import numpy as np
import pytest

from cvae_grounding import Sentence, tokenize
from cvae_grounding.grounding.assignment import assign, bonds_of, given_the_others
from cvae_grounding.text.languages import ENGLISH
from cvae_grounding.text.phrases import parse


def total(scores, bonds, regions):
    pairs = sum(bond[regions[a], regions[b]] for (a, b), bond in bonds.items())
    return sum(own[region] for own, region in zip(scores, regions, strict=True)) + pairs


@pytest.mark.parametrize("seed", range(20))
def test_a_wide_beam_finds_what_enumeration_does(seed):
    rng = np.random.default_rng(seed)
    count, regions = rng.integers(1, 5, 2)
    scores = rng.normal(size=(count, regions))
    pairs = [pair for pair in combinations(range(count), 2) if rng.random() < 0.8]
    bonds = {pair: rng.normal(size=(regions, regions)) for pair in pairs}
    best = max(product(range(regions), repeat=count), key=lambda own: total(scores, bonds, own))
    chosen = assign(scores, bonds, beam=regions**count)
    assert tuple(chosen) == best

    # Moving one phrase changes its conditional score as it changes the total.
    conditional = given_the_others(scores, bonds, chosen)
    for phrase, region in product(range(count), range(regions)):
        moved = [region if index == phrase else own for index, own in enumerate(best)]
        change = conditional[phrase, region] - conditional[phrase, best[phrase]]
        assert change == pytest.approx(total(scores, bonds, moved) - total(scores, bonds, best))


def test_two_men_get_two_boxes_and_each_shirt_lies_on_its_own_man():
    left, right, left_shirt, right_shirt = range(4)
    boxes = np.array([[0, 0, 40, 99], [60, 0, 99, 99], [5, 20, 35, 50], [65, 20, 95, 50]], float)
    text = "A man in a red shirt and a man in a blue shirt"
    phrases = parse(Sentence(tokenize(text)), ENGLISH).phrases()
    man = [0.5, 0, -5, -5]  # on his own, either would go left
    red, blue = [-5, -5, 0, 1], [-5, -5, 0, 0.2]  # and either shirt right
    chosen = assign(np.array([man, red, man, blue]), bonds_of(phrases, boxes))
    assert chosen.tolist() == [right, right_shirt, left, left_shirt]


@pytest.mark.parametrize("extents", [[(0, 2), (3, 5)], [(3, 5), (0, 2)]])
def test_what_is_worn_lies_within_its_wearer_and_not_around(extents):
    boxes = np.array([[40, 40, 60, 60], [0, 0, 99, 99], [45, 45, 55, 55]], float)
    phrases = parse(Sentence(tokenize("A dog wearing a coat")), ENGLISH).phrases(extents)
    scores = {"dog": [5, 0, 0], "coat": [-5, 0.5, 0]}
    chosen = assign(np.array([scores[p.lemma] for p in phrases]), bonds_of(phrases, boxes))
    assert {p.lemma: region for p, region in zip(phrases, chosen, strict=True)} == {
        "dog": 0,
        "coat": 2,
    }
