"""Regions for all the phrases of a caption together."""

from collections.abc import Mapping, Sequence

import numpy as np

from cvae_grounding.grounding.placer import areas
from cvae_grounding.metrics.boxes import iou, shared_area
from cvae_grounding.text.cues import Relation
from cvae_grounding.text.phrases import Phrase

Bonds = Mapping[tuple[int, int], np.ndarray]
"""For phrases a < b, the (M, M) score of giving region i to a and region j to b."""

_BEAM = 32
_NEIGHBOURS = 12  # a phrase of a very long caption is bound only to this many before it

# Scores are in logits. All were chosen on the val split of Flickr8k-Entities, without training.
_CONTACT = 1.0  # for lying wholly within the owner or, unless it is worn, around the owner
_SAME_THING = 1.0  # against two phrases of one noun in regions that overlap ...
_OVERLAPS = (0.15, 0.45)  # ... rising between these IoUs
_NESTED, _NESTED_SHARE = 0.5, 0.8  # and against one of those lying this much within the other
_SAME_BOX, _SAME_BOX_IOU = 0.5, 0.7  # against two different nouns in the same box
_GROUP = 0.5  # one region only stands in for a group, so its bonds count this much

# Against lying on the wrong side of the other thing, and against the logarithm of the distance.
_RELATIONS: dict[Relation, tuple[float, float]] = {
    "left": (3.0, 0.0),
    "right": (3.0, 0.0),
    "above": (1.5, 0.5),
    "under": (1.5, 0.5),
    "behind": (0.5, 1.0),
    "in front": (0.5, 1.0),
    "beside": (0.5, 1.5),
    "away": (0.0, -1.5),
}
_RIGHT_SIDE = (0.0, 0.4)  # between these offsets a thing comes to lie on the right side


def bonds_of(phrases: Sequence[Phrase], boxes: np.ndarray) -> Bonds:
    """Two men are two things, and a shirt lies on its own man. `boxes` are (M, 4)."""
    overlap = iou(boxes[:, None], boxes)
    shared, area = shared_area(boxes[:, None], boxes), areas(boxes)
    within = shared / np.minimum(area[:, None], area)
    alike = -_SAME_THING * np.interp(overlap, _OVERLAPS, (0, 1))
    alike -= _NESTED * (within > _NESTED_SHARE)
    unlike = -_SAME_BOX * (overlap > _SAME_BOX_IOU)
    touching, worn = unlike + _CONTACT * within, unlike + _CONTACT * shared / area
    bonds = {}
    for b, later in enumerate(phrases):
        for a in range(max(b - _NEIGHBOURS, 0), b):
            earlier = phrases[a]
            if earlier.start < later.end and later.start < earlier.end:
                continue  # given phrases that share words may well name one thing
            if earlier.lemma == later.lemma:
                bond = alike
            elif later.owner == a:
                bond = worn if later.is_worn else touching
            elif earlier.owner == b:  # given phrases may come in any order
                bond = worn.T if earlier.is_worn else touching
            else:
                bond = unlike
            if later.relation and later.relation[0] == a:
                bond = bond + _related(later.relation[1], boxes, within)
            elif earlier.relation and earlier.relation[0] == b:
                bond = bond + _related(earlier.relation[1], boxes, within).T
            bonds[a, b] = bond if earlier.count == later.count == 1 else _GROUP * bond
    return bonds


def _related(relation: Relation, boxes: np.ndarray, within: np.ndarray) -> np.ndarray:
    """(M, M) how well the thing in box i lies so to that in box j.

    Args:
        within: (M, M) the share of the smaller of two boxes that lies within the other.
    """
    sides = boxes[:, 2:] - boxes[:, :2] + 1
    centres, reach = boxes[:, :2] + sides / 2, (sides[:, None] + sides) / 2
    # At an offset of 1 the two boxes just touch.
    right, low = np.moveaxis((centres[:, None] - centres) / reach, -1, 0)
    gap = np.hypot(*(np.abs([right, low]) - 1).clip(min=0) * np.moveaxis(reach, -1, 0))
    distance = np.log1p(gap / np.sqrt(reach.prod(-1)))
    nearer = (boxes[:, None, 3] - boxes[:, 3]) / reach[..., 1]  # a nearer thing stands lower
    ahead = {"left": -right, "right": right, "above": -low, "under": low}
    ahead |= {"behind": -nearer, "in front": nearer, "beside": 1 - within}
    sidedness, closeness = _RELATIONS[relation]
    wrong_side = np.interp(ahead.get(relation, 0), _RIGHT_SIDE, (1, 0))
    return -sidedness * wrong_side - closeness * distance


def assign(scores: np.ndarray, bonds: Bonds, beam: int = _BEAM) -> np.ndarray:
    """The regions (P,) with the best sum of (P, M) scores and bonds, by beam search."""
    paths, totals = np.zeros((1, 0), int), np.zeros(1)
    for b, row in enumerate(scores):
        extended = totals[:, None] + row
        for a in range(b):
            if (a, b) in bonds:
                extended = extended + bonds[a, b][paths[:, a]]
        costs = -extended.ravel()
        best = np.flatnonzero(costs <= np.partition(costs, min(beam, len(costs)) - 1)[:beam].max())
        best = best[np.argsort(costs[best], kind="stable")[:beam]]
        path, region = np.divmod(best, len(row))
        paths, totals = np.column_stack([paths[path], region]), extended.ravel()[best]
    return paths[0]


def given_the_others(scores: np.ndarray, bonds: Bonds, regions: np.ndarray) -> np.ndarray:
    """(P, M) each phrase's scores, with the other phrases held at `regions`."""
    scores = scores.copy()
    for (a, b), bond in bonds.items():
        scores[a] += bond[:, regions[b]]
        scores[b] += bond[regions[a]]
    return scores
