"""The single things that a noun names: a plural's members, or the instances of a class.

Asked for "two dogs", or for any dog, a detector likes a box around both. That is no dog.
"""

import numpy as np

from cvae_grounding.core.samples import Box
from cvae_grounding.grounding.confidence import Logits
from cvae_grounding.grounding.placer import Placer, areas
from cvae_grounding.metrics.boxes import as_box, iou, shared_area
from cvae_grounding.model.grounding import NESTED, SAME_MEMBER

# All were chosen on the val split of Flickr8k-Entities, without training.
_NOUN_SHARE = 0.5  # of a member's score that comes from the singular noun, not the phrase
_PART_IOUS = (0.1, 0.7)  # between one thing and a box around several
_PART_MARGIN = 1.0  # that thing scores at most this much less than that box
_IN_GROUP = 0.5  # the least share of a member that lies within its group's box

_RULED_OUT = 30.0  # is taken from a logit


def single_scores(placer: Placer, scores: np.ndarray) -> np.ndarray:
    """(M,) `scores`, with each box around several things ruled out."""
    scores = scores.copy()
    for regions in placer.by_frame.values():
        boxes = placer.boxes[regions]
        overlaps = iou(boxes[:, None], boxes)
        parts = (_share_within(boxes, boxes) > NESTED) & (overlaps > _PART_IOUS[0])
        parts &= (overlaps < _PART_IOUS[1]) & (
            scores[regions] >= scores[regions, None] - _PART_MARGIN
        )
        is_around_several = ((parts.astype(float) @ _are_apart(boxes) > 0) & parts).any(1)
        scores[regions] -= _RULED_OUT * is_around_several
    return scores


def instances(
    placer: Placer, regions: np.ndarray, scores: np.ndarray, count: int | None
) -> dict[int, Box]:
    """The distinct things among some regions of one frame: by its best region, each one's box.

    Args:
        scores: (M,) from `single_scores`.
        count: The most that are wanted. None takes those that score nearly as well as the best.
    """
    ranked = regions[np.argsort(-scores[regions], kind="stable")]
    ranked = ranked[scores[ranked] >= scores[ranked[:1]] - _RULED_OUT / 2]
    apart = _are_apart(placer.boxes[ranked])
    chosen = placer.members(np.arange(len(ranked)), scores[ranked], count, lambda a, b: apart[a, b])
    return {int(region): placer.voted(region, scores) for region in ranked[chosen]}


def member_scores(placer: Placer, scores: np.ndarray, logits: Logits) -> np.ndarray:
    """(M,) how well each region shows one member, given its `scores` for the whole phrase."""
    return single_scores(placer, scores + _NOUN_SHARE * (logits.noun - logits.phrase))


def members_in(
    placer: Placer, group: Box, scores: np.ndarray, count: int | None
) -> tuple[Box, ...]:
    """The instances that lie within a group's box, cut to that box."""
    inside = np.flatnonzero(_share_within(np.array([group]), placer.boxes)[0] > _IN_GROUP)
    boxes = instances(placer, inside, scores, count).values()
    return tuple(as_box(np.clip(box, group[:2] * 2, group[2:] * 2)) for box in boxes)


def _are_apart(boxes: np.ndarray) -> np.ndarray:
    """(M, M) whether two boxes show different things, and not a thing and a part of it."""
    is_nested = _share_within(boxes, boxes) > NESTED
    return (iou(boxes[:, None], boxes) <= SAME_MEMBER) & ~is_nested & ~is_nested.T


def _share_within(outer: np.ndarray, inner: np.ndarray) -> np.ndarray:
    """(O, I) the share of each inner box that lies within each outer one."""
    return shared_area(outer[:, None], inner) / areas(inner)
