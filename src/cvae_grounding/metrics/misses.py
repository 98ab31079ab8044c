"""Why words were missed."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cvae_grounding.text.english import group_size

_NEAR = 0.3  # a box with at least this IoU is on the right thing, if not close enough

CAUSES = {
    "no_box": "no box: the caption was cut before the word, or the sample has no features",
    "group": "a group: the word names several things",
    "no_fitting_proposal": "no fitting proposal: even the best region would miss",
    "near_miss": f"a near miss: the box has an IoU of {_NEAR} or more",
    "another_region": "another region: one would fit, but the box is elsewhere",
}
"""A miss has the first of these that applies."""


class Outcome(NamedTuple):
    """How one annotated word fared.

    Attributes:
        overlap: The IoU of its box with the true one; None if it got no box.
        plural: The word names a group.
    """

    hit: bool
    overlap: float | None
    plural: bool


def is_plural(tokens: Sequence[str], position: int) -> bool:
    return position < len(tokens) and group_size(tokens, position) != 1


def count_misses(given: Iterable[Outcome], best: Iterable[Outcome]) -> dict[str, int]:
    """The hits, and the misses by cause. `best` are the same words at their best proposals."""
    counts = dict.fromkeys(("hit", *CAUSES), 0)
    for outcome, at_best in zip(given, best, strict=True):
        counts[_cause(outcome, at_best.hit)] += 1
    return counts


def _cause(outcome: Outcome, has_fitting_proposal: bool) -> str:
    if outcome.hit:
        return "hit"
    if outcome.overlap is None:
        return "no_box"
    if outcome.plural:
        return "group"
    if not has_fitting_proposal:
        return "no_fitting_proposal"
    return "near_miss" if outcome.overlap >= _NEAR else "another_region"
