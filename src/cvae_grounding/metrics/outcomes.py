"""Hits and misses: matching predictions to true words, counting by class, and causes."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from cvae_grounding.core.predictions import GroundedSentence, GroundedWord, Predictions
from cvae_grounding.core.samples import Mention, Sample, Sentence
from cvae_grounding.metrics.boxes import word_overlaps
from cvae_grounding.text.english import group_size

Counts = dict[str, tuple[int, int]]
"""By class, the number of hits and the number of hits and misses."""

_NEAR_IOU = 0.3  # a box with this IoU is on the right object, if not tight enough

CAUSES = {
    "no_box": "no box: the caption was cut before the word, or the sample has no features",
    "group": "a group: the word names several things",
    "no_fitting_proposal": "no fitting proposal: even the best region would miss",
    "near_miss": f"a near miss: the box has an IoU of {_NEAR_IOU} or more",
    "another_region": "another region: one would fit, but the box is elsewhere",
}
"""A miss has the first of these that applies."""


class Outcome(NamedTuple):
    """The result for one annotated word."""

    hit: bool
    overlap: float | None  # the IoU with the true box; None if the word got no box
    plural: bool


class Match(NamedTuple):
    """A word or phrase with true boxes, and its prediction and their IoU, if it has one."""

    sentence: Sentence
    true: Mention
    predicted: GroundedWord | None
    overlap: float | None


def match(
    samples: Iterable[Sample],
    given: Predictions,
    mentions: Callable[[Sentence], Iterable[Mention]],
    choose: Callable[[Mention, Sequence[GroundedWord]], GroundedWord | None],
) -> list[list[Match]]:
    """For each caption, those of its `mentions` with boxes. `choose` picks their predictions."""
    captions = []
    for sample in samples:
        grounded = iter(given.get(sample.id, ()))
        for sentence in sample.sentences:
            words = next(grounded, GroundedSentence(())).words
            captions.append(
                [(sentence, m, choose(m, words)) for m in mentions(sentence) if m.boxes]
            )
    overlaps = iter(word_overlaps([(true, word) for c in captions for _, true, word in c if word]))
    return [[Match(*row, next(overlaps) if row[2] else None) for row in c] for c in captions]


def is_plural(tokens: Sequence[str], position: int) -> bool:
    return position < len(tokens) and group_size(tokens, position) != 1


def count(hits: Iterable[tuple[str, bool]]) -> Counts:
    """Tally (class, hit) pairs, with the classes in alphabetical order."""
    counts: Counts = {}
    for label, hit in hits:
        right, total = counts.get(label, (0, 0))
        counts[label] = (right + hit, total + 1)
    return dict(sorted(counts.items()))


def ratio(part: float, whole: float) -> float:
    """0 where there is nothing to divide by; the official evaluators give NaN."""
    return part / whole if whole else 0.0


def macro_mean(counts: Counts, classes: int) -> float:
    return ratio(sum(hits / total for hits, total in counts.values()), classes)


def micro_mean(counts: Counts) -> float:
    return ratio(sum(hits for hits, _ in counts.values()), sum(n for _, n in counts.values()))


def count_misses(given: Iterable[Outcome], best: Iterable[Outcome]) -> dict[str, int]:
    """The hits, and the misses by cause. `best` are the same words at their best proposals."""
    counts = dict.fromkeys(("hit", *CAUSES), 0)
    for outcome, at_best in zip(given, best, strict=True):
        if outcome.hit:
            counts["hit"] += 1
        elif outcome.overlap is None:
            counts["no_box"] += 1
        elif outcome.plural:
            counts["group"] += 1
        elif not at_best.hit:
            counts["no_fitting_proposal"] += 1
        else:
            counts["near_miss" if outcome.overlap >= _NEAR_IOU else "another_region"] += 1
    return counts
