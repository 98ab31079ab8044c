import numpy as np
import pytest

import cvae_grounding as cg
from cvae_grounding.core.samples import GivenPhrase, Instances
from cvae_grounding.data.phrases import noun_phrases, word_phrase
from cvae_grounding.metrics.written import score_truthfulness, score_written_boxes

CLASSES = ("ship", "tennis court", "basketball court", "person")
HERE, THERE = (0, 0, 50, 50), (60, 60, 99, 99)


def sentence(text, **options):
    return cg.Sentence(tuple(text.split()), **options)


def truthfulness(written, captions=(), classes=None, crowd=False):
    boxed = {}
    if classes is not None:
        ids = np.array([CLASSES.index(name) for name in classes], int)
        boxed["a"] = Instances(ids, np.zeros((len(ids), 4)), np.full(len(ids), crowd))
    sample = cg.Sample("a", tuple(map(sentence, captions)))
    phrases = {"a": noun_phrases(sentence(written), "en", None)}
    return score_truthfulness([sample], phrases, CLASSES, boxed)


def test_a_thing_is_absent_if_none_of_several_captions_names_its_kind():
    captions = "two girls and their puppy", "children outside", "people near some benches"
    written = "a woman in a shirt does a trick with a dog on a bench"
    assert truthfulness(written, captions) == {"absent_phrases": 1 / 4}
    assert truthfulness(written, captions[:2]) == {}


def test_a_class_word_is_judged_whatever_stands_before_it():
    tokens = cg.tokenize("a small brown dog and a red ball")
    words = [word_phrase(tokens, cg.Mention(at, tokens[at])) for at in (3, 7)]
    sample = cg.Sample("a", (sentence("two puppies"),) * 3)
    assert score_truthfulness([sample], {"a": words}, (), {}) == {"absent_phrases": 1 / 2}


def test_true_boxes_judge_things_and_counts():
    there = ["ship"] * 3 + ["tennis court"] * 2 + ["person"]
    found = truthfulness("two ships and two tennis courts and a basketball court", classes=there)
    assert found == {"absent_phrases": 1 / 3, "right_counts": 1 / 2, "classes_named": 2 / 3}
    assert truthfulness("many ships and a man", classes=there)["right_counts"] == 1
    assert truthfulness("a ship near a cloud", classes=[]) == {"absent_phrases": 1}
    assert "right_counts" not in truthfulness("a ship", classes=["ship"], crowd=True)


def test_generated_phrases_pair_up_with_true_ones_of_their_kind():
    phrases = GivenPhrase(0, 2, (HERE,)), GivenPhrase(3, 5, (THERE,))
    true = [
        sentence("a girl throws a ball on grass", phrases=phrases),
        sentence("a child holds a kite", phrases=phrases),
    ]
    tokens = ("woman", "ball", "grass", "horse")
    words = tuple(cg.GroundedWord(n, word, HERE) for n, word in enumerate(tokens))
    found = score_written_boxes(
        [cg.Sample("a", tuple(true))], {"a": [cg.GroundedSentence(tokens, words)]}
    )
    # Precision is 1 of 3, as "grass" has no box; recall is 2 of 4. In pairs: 1 of 2, and 2 of 3.
    assert found == pytest.approx({"phrase_f1_all": 2 / 5, "phrase_f1_loc": 4 / 7})
    assert score_written_boxes([cg.Sample("a", (sentence("a girl"),))], {}) == {}
