from functools import partial

import numpy as np
import pytest

from cvae_grounding.core.errors import InputError
from cvae_grounding.data.classes import match_classes
from cvae_grounding.features.sample import BACKGROUND, Classifier


def detector(*names):
    """Row n holds n + 1 throughout, so that zero means no row."""
    numbers = np.arange(1.0, len(names) + 1)
    return Classifier(names, numbers[:, None].repeat(3, 1), numbers)


def chosen(names, classes, vectors=None):
    matched = match_classes(detector(*names), classes, vectors)
    assert (matched.weight == matched.bias[:, None]).all()
    return [names[int(number) - 1] if number else None for number in matched.bias]


def test_a_name_beats_a_synonym_which_beats_a_plural():
    names = ("dogs", "cats", "puppy,dog", "kitten, cat", "dog", "Jeans", "t shirt")
    classes = ("dog", "cat", "jean", "t-shirt")
    assert chosen(names, classes) == ["dog", "kitten, cat", "Jeans", "t shirt"]


def test_unmatched_classes_get_zeros_and_background_goes_last():
    names, classes = (BACKGROUND, "dog"), ("he", "dog", "background")
    assert chosen(names, classes) == [None, "dog", None, BACKGROUND]
    assert match_classes(detector(*names), classes).names == (*classes, BACKGROUND)


def test_other_classes_take_the_name_with_the_largest_cosine(tmp_path):
    rng = np.random.default_rng(0)
    vectors = {f"w{n}": rng.normal(size=4) * rng.uniform(0.1, 10) for n in range(40)}
    lines = [" ".join([word, *map(str, vector)]) for word, vector in vectors.items()]
    path = tmp_path / "glove.txt"
    path.write_text("\n".join(["40 4", *lines, "w0 with a space 1 2 3 4"]))
    words = {f"w{n} w{n + 1},w{n + 2} unknown": range(n, n + 3) for n in range(0, 30, 3)}
    classes = [f"w{n}" for n in range(30, 40)]

    def cosine(name, word):
        mean = np.mean([vectors[f"w{n}"] for n in words[name]], axis=0)
        return mean @ vectors[word] / np.linalg.norm(mean)

    nearest = [max(words, key=partial(cosine, word=word)) for word in classes]
    assert chosen((*words, "rare"), [*classes, "rare", "odd"], path) == [*nearest, "rare", None]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "no such file"),
        ("dog 1 2\ncat 1\n", "line 2: not a word and 2 numbers"),
        ("dog is not a vector\n", "line 1"),
        ("hund 1 2\n", "none of the detector's words"),
    ],
)
def test_bad_word_vectors_are_refused(tmp_path, text, message):
    if text:
        (tmp_path / "glove.txt").write_text(text)
    with pytest.raises(InputError, match=rf"glove\.txt.*{message}"):
        match_classes(detector("dog"), ["cat"], tmp_path / "glove.txt")
