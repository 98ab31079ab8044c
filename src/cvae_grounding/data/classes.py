"""Choosing a dataset's classes, and matching them to a detector's."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from cvae_grounding.core.batch import NO_CLASS
from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.files import require_file
from cvae_grounding.core.samples import Sample
from cvae_grounding.data.formats.own.classes import frequent_nouns
from cvae_grounding.data.vocabulary import Vocabulary
from cvae_grounding.features.sample import BACKGROUND, Classifier
from cvae_grounding.text.english import singular
from cvae_grounding.text.nouns import EVERYDAY_NOUNS

VECTORS_REMEDY = "Name a GloVe text file, such as glove.6B.300d.txt, with --data.word_vectors."


def choose_classes(
    samples: Sequence[Sample], detector: Classifier | None, where: object, language: str = "en"
) -> tuple[str, ...]:
    """The store's own classes that occur in the captions; failing those, their frequent nouns."""
    # A detector's names are English, and occur in German captions only by chance.
    names = detector.names if detector and language in ("en", "other") else ()
    if language == "en" and tuple(names) == EVERYDAY_NOUNS:  # `extract` was given no classes
        names = ()
    found = sorted(set(mentioned(names, samples))) if names else ()
    return tuple(names[index] for index in found) or frequent_nouns(samples, where, language)


def mentioned(
    classes: Sequence[str], samples: Sequence[Sample], lemmas: Mapping[str, str] | None = None
) -> Iterator[int]:
    """The index of each class as it occurs in the captions, in the singular or the plural."""
    classes_of = Vocabulary((), tuple(classes), lemmas or {}).classes_of
    found = (index for s in samples for one in s.sentences for index in classes_of(one.tokens))
    return (index for index in found if index != NO_CLASS)


def unmatched(detector: Classifier, classes: Sequence[str]) -> list[str]:
    """Those of `classes` that no row of the detector's is named after."""
    rows = _match_names(classes, dict(enumerate(detector.names)))
    return [name for name in classes if name not in rows]


def match_classes(
    detector: Classifier,
    classes: Sequence[str],
    word_vectors: Path | None = None,
    own_rows: Mapping[str, np.ndarray] | None = None,
) -> Classifier:
    """One row for each of `classes`, then the detector's background row if it has one.

    A class takes the row that has its name, or else its name as a synonym, or else as a plural.
    Failing those it takes the nearest by `word_vectors`, or gets zeros.

    Args:
        own_rows: By class, weights followed by a bias, which take the place of all that.
    """
    own_rows = own_rows or {}
    objects = {row: name for row, name in enumerate(detector.names) if name != BACKGROUND}
    rows = _match_names(classes, objects)
    if word_vectors is not None:
        require_file(word_vectors, VECTORS_REMEDY)
        rows |= _match_vectors(
            [name for name in classes if name not in rows], objects, word_vectors
        )
    names = tuple(classes)
    if BACKGROUND in detector.names:
        names += (BACKGROUND,)
        rows[BACKGROUND] = detector.names.index(BACKGROUND)
    weight = np.zeros((len(names), detector.weight.shape[1]), np.float32)
    bias = np.zeros(len(names), np.float32)
    for index, name in enumerate(names):
        if name in own_rows:
            weight[index], bias[index] = own_rows[name][:-1], own_rows[name][-1]
        elif name in rows:
            weight[index], bias[index] = detector.weight[rows[name]], detector.bias[rows[name]]
    return Classifier(names, weight, bias, detector.fc7)


def _match_names(classes: Sequence[str], objects: Mapping[int, str]) -> dict[str, int]:
    known = set(map(_plain, classes))
    synonyms = [(_plain(part), row) for row, name in objects.items() for part in name.split(",")]
    candidates = [
        *((name, row) for row, name in objects.items()),
        *((_plain(name), row) for row, name in objects.items()),
        *synonyms,
        *((singular(name, known), row) for name, row in synonyms),
    ]
    first = dict(reversed(candidates))
    rows = {name: first.get(name, first.get(_plain(name))) for name in classes}
    return {name: row for name, row in rows.items() if row is not None}


def _match_vectors(
    classes: Sequence[str], objects: Mapping[int, str], path: Path
) -> dict[str, int]:
    """By the cosine between the mean vectors of two names' words."""
    if not classes:
        return {}
    names = [*classes, *objects.values()]
    vectors = _read_vectors(path, {word for name in names for word in _plain(name).split()})
    directions = {}
    for name in names:
        total = np.sum([vectors[word] for word in _plain(name).split() if word in vectors], axis=0)
        if length := np.linalg.norm(total):
            directions[name] = total / length
    rows = [row for row, name in objects.items() if name in directions]
    if not rows:
        raise InputError(f"{path}: has none of the detector's words. {VECTORS_REMEDY}")
    matrix = np.stack([directions[objects[row]] for row in rows])
    return {
        name: rows[(matrix @ directions[name]).argmax()] for name in classes if name in directions
    }


def _read_vectors(path: Path, words: Collection[str]) -> dict[str, np.ndarray]:
    """Only `words` are parsed and kept, for the file may hold millions."""
    wanted = {word.encode() for word in words}
    vectors: dict[str, np.ndarray] = {}
    width = 0
    try:
        with path.open("rb") as file:
            for number, line in enumerate(file, 1):
                word, _, values = line.partition(b" ")
                if word not in wanted:
                    continue
                wanted.remove(word)
                try:
                    vector = np.array(values.split(), np.float32)
                    width = width or len(vector)
                    if not width or len(vector) != width or not np.isfinite(vector).all():
                        raise ValueError
                except ValueError:
                    raise InputError(
                        f"{path}, line {number}: not a word and {width or 'its'} numbers. "
                        f"{VECTORS_REMEDY}"
                    ) from None
                vectors[word.decode()] = vector
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the file's permissions.") from None
    return vectors


def _plain(name: str) -> str:
    """In lower case, with single spaces between the words."""
    return " ".join(re.findall(r"[^\s,_-]+", name.lower()))
