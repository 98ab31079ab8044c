"""What every score is made of. Rules need no torch, so scoring files starts quickly."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any

from cvae_grounding.core.predictions import Predictions

Verdicts = Mapping[str, Any]
"""By sample id: the little that a rule must keep of a prediction, such as which words it hit."""

Counts = dict[str, tuple[int, int]]
"""Hits and outcomes by class."""


class Rule(ABC):
    """Judges each sample by itself, in any order and any process, then scores the corpus once."""

    @abstractmethod
    def judge(self, predictions: Predictions) -> Verdicts: ...

    @abstractmethod
    def summarise(self, verdicts: Verdicts) -> dict[str, float]:
        """Fractions by name."""

    def per_class(self, verdicts: Verdicts) -> dict[str, Counts]:
        """The counts behind the scores, by the name of what is counted."""
        return {}


def count(outcomes: Iterable[tuple[str, bool]]) -> Counts:
    """Tally (class, hit) pairs, with the classes in alphabetical order."""
    counts: Counts = {}
    for label, hit in outcomes:
        hits, total = counts.get(label, (0, 0))
        counts[label] = (hits + hit, total + 1)
    return dict(sorted(counts.items()))


def ratio(part: float, whole: float) -> float:
    """0 where there is nothing to divide by; the official scorers give NaN."""
    return part / whole if whole else 0.0


def class_mean(counts: Counts, classes: int) -> float:
    return ratio(sum(hits / total for hits, total in counts.values()), classes)


def pooled_mean(counts: Counts) -> float:
    return ratio(sum(hits for hits, _ in counts.values()), sum(n for _, n in counts.values()))
