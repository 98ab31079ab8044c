"""CIDEr-D as a reward: on word ids, with document frequencies fixed by the training set.

pycocoevalcap cannot serve here, because it takes its frequencies from the captions being scored.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain

_ORDERS = range(1, 5)
_SIGMA = 6  # of the Gaussian penalty on a difference in length
_SCALE = 10  # by convention
_Caption = Sequence[int]
_Vector = tuple[dict[tuple[int, ...], float], float]  # tf-idf by n-gram, and its norm


class CiderReward:
    """Scores candidates against one picture's references.

    Args:
        corpus: The reference captions of each training picture.
    """

    def __init__(self, corpus: Iterable[Sequence[_Caption]]) -> None:
        self._corpus = list(corpus)
        self._rarest = math.log(max(len(self._corpus), 1))

    @cached_property
    def _weights(self) -> dict[tuple[int, ...], float]:
        """Inverse document frequencies, counted when first needed: SCST may begin late in a run."""
        weights: dict[tuple[int, ...], float] = {}
        for order in _ORDERS:
            ngrams = ({g for r in picture for g in _ngrams(r, order)} for picture in self._corpus)
            counts = Counter(chain.from_iterable(ngrams))
            weights |= {g: self._rarest - math.log(n) for g, n in counts.items() if n > 1}
        return weights

    def __call__(
        self, candidates: Sequence[_Caption], references: Sequence[_Caption]
    ) -> list[float]:
        targets = [(len(reference), self._vectors(reference)) for reference in references]
        rewards = []
        for candidate in candidates:
            vectors, total = self._vectors(candidate), 0.0
            for length, target_vectors in targets:
                difference = max(len(candidate), 1) - max(length, 1)
                penalty = math.exp(-(difference**2) / (2 * _SIGMA**2))
                total += penalty * sum(map(_clipped_cosine, vectors, target_vectors))
            rewards.append(_SCALE * total / (len(_ORDERS) * len(targets)))
        return rewards

    def _vectors(self, caption: _Caption) -> list[_Vector]:
        vectors = []
        for order in _ORDERS:
            counts = Counter(_ngrams(caption, order))
            vector = {g: n * self._weights.get(g, self._rarest) for g, n in counts.items()}
            vectors.append((vector, math.hypot(*vector.values())))
        return vectors


def _ngrams(caption: _Caption, order: int) -> Iterable[tuple[int, ...]]:
    return zip(*(caption[start:] for start in range(order)), strict=False)


def _clipped_cosine(candidate: _Vector, reference: _Vector) -> float:
    (ours, our_norm), (theirs, their_norm) = candidate, reference
    overlap = sum(min(ours[g], theirs[g]) * theirs[g] for g in ours.keys() & theirs.keys())
    return overlap / (our_norm * their_norm) if overlap else 0.0
