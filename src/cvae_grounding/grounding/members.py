"""The single things of a phrase that names several.

Asked for "two dogs", a detector likes a box around both. That serves the phrase, but is no dog.
"""

import numpy as np

from cvae_grounding.core.samples import Box
from cvae_grounding.grounding.confidence import Logits
from cvae_grounding.grounding.placer import Placer, areas
from cvae_grounding.metrics.boxes import as_box, iou, shared_area
from cvae_grounding.model.grounding import NESTED, SAME_MEMBER

# All were chosen on the val split of Flickr8k-Entities, without training.
_NOUN_SHARE = 0.5  # of a member's score that comes from the singular noun, not the phrase
_PART_IOUS = (0.1, 0.7)  # between a member and a box around several
_PART_MARGIN = 1.0  # a member scores at most this much less than that box
_IN_GROUP = 0.5  # the least share of a member that lies within its group's box

_RULED_OUT = 30.0  # is taken from a logit


def member_scores(placer: Placer, scores: np.ndarray, logits: Logits) -> np.ndarray:
    """(M,) how well each region shows one member, given its `scores` for the whole phrase."""
    scores = scores + _NOUN_SHARE * (logits.noun - logits.phrase)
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


def members_in(
    placer: Placer, group: Box, scores: np.ndarray, count: int | None
) -> tuple[Box, ...]:
    """The members among the regions that lie within a group's box, cut to that box."""
    ranked, apart = np.argsort(-scores, kind="stable"), _are_apart(placer.boxes)
    ranked = ranked[_share_within(np.array([group]), placer.boxes)[0, ranked] > _IN_GROUP]
    ranked = ranked[scores[ranked] >= scores[ranked[:1]] - _RULED_OUT / 2]
    members = placer.members(ranked, scores, count, lambda member, others: apart[member, others])
    return tuple(map(as_box, placer.boxes[members].clip(group[:2] * 2, group[2:] * 2)))


def _are_apart(boxes: np.ndarray) -> np.ndarray:
    """(M, M) whether two boxes show different things, and not a thing and a part of it."""
    is_nested = _share_within(boxes, boxes) > NESTED
    return (iou(boxes[:, None], boxes) <= SAME_MEMBER) & ~is_nested & ~is_nested.T


def _share_within(outer: np.ndarray, inner: np.ndarray) -> np.ndarray:
    """(O, I) the share of each inner box that lies within each outer one."""
    return shared_area(outer[:, None], inner) / areas(inner)
