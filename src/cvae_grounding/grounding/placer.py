"""From a phrase's scores over regions to its box."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import Self

import numpy as np

from cvae_grounding.core.predictions import GroundedWord
from cvae_grounding.core.samples import Box
from cvae_grounding.core.timing import Timing
from cvae_grounding.metrics.boxes import as_array, as_box, iou
from cvae_grounding.model.grounding import SAME_MEMBER, Grounding
from cvae_grounding.text.phrases import Phrase

MOST_MEMBERS = 12


class Placer:
    """Places phrases among the regions of one picture or segment. A picture has one frame.

    Args:
        boxes: (M, 4) in pixels.
        frames: (M,) each region's frame.
        timing: When each frame is shown, if that is known.
    """

    def __init__(
        self,
        boxes: np.ndarray,
        frames: np.ndarray,
        rule: Grounding,
        video: bool,
        timing: Timing | None = None,
    ) -> None:
        self.boxes, self.frames, self.rule = boxes, frames, rule
        self.video, self.timing = video, timing
        self.by_frame = {int(frame): np.flatnonzero(frames == frame) for frame in np.unique(frames)}
        self.size_prior = rule.area_weight * np.log(areas(boxes))

    def over(self, boxes: np.ndarray, frames: np.ndarray) -> "Placer":
        """For other regions of the same picture or segment."""
        return Placer(boxes, frames, self.rule, self.video, self.timing)

    def at(self, regions: np.ndarray) -> "Placer":
        """For some of its regions."""
        other = self.over(self.boxes[regions], self.frames[regions])
        other.size_prior = self.size_prior[regions]
        return other

    def moved(self, shifts: np.ndarray, size: Sequence[float]) -> Self:
        """With (M, 4) shifts added, in each box's own sides. No box leaves a picture of `size`."""
        boxes, other = self.boxes, copy(self)
        moved = boxes + shifts * np.tile(boxes[:, 2:] - boxes[:, :2] + 1, 2)
        moved = moved.clip(boxes.clip(max=0), boxes.clip(min=np.tile(size, 2) - 1))
        other.boxes = np.sort(moved.reshape(-1, 2, 2), 1).reshape(-1, 4).astype(boxes.dtype)
        return other

    def count_of(self, phrase: Phrase) -> int | None:
        """How many things it is given; None for an unstated several."""
        return 1 if self.rule.group_margin is None else phrase.count

    def place(self, phrase: Phrase, scores: np.ndarray) -> GroundedWord:
        """The best box of each frame by (M,) log-probabilities, and the best of those."""
        count = self.count_of(phrase)
        ranking = scores + self.size_prior if count == 1 else scores
        placed = {
            frame: (self.voted(regions[ranking[regions].argmax()], ranking), ())
            if count == 1
            else self._group(regions, ranking, count)
            for frame, regions in self.by_frame.items()
        }
        best = ranking.argmax()
        frame = int(self.frames[best])
        return GroundedWord(
            phrase.head,
            phrase.lemma,
            box=placed[frame][0],
            frame=frame,
            probability=float(np.exp(scores[best])),
            track=tuple((frame, box) for frame, (box, _) in placed.items() if self.video),
            members=placed[frame][1],
        )

    def voted(self, best: int, scores: np.ndarray) -> Box:
        """The box of region `best`, averaged with those that overlap it if the rule says so."""
        if self.rule.vote_overlap is None:
            return as_box(self.boxes[best])
        regions = self.by_frame[int(self.frames[best])]
        overlaps = iou(self.boxes[regions], self.boxes[best])
        voters = regions[(overlaps > self.rule.vote_overlap) | (regions == best)]
        weights = np.exp(scores[voters] - scores[voters].max())
        return as_box(weights @ self.boxes[voters] / weights.sum())

    def members(
        self,
        ranked: np.ndarray,
        scores: np.ndarray,
        count: int | None,
        apart_from: Callable[[int, np.ndarray], np.ndarray],
    ) -> list[int]:
        """A group's members: the first `count` distinct candidates, or all within the margin.

        Args:
            ranked: Indices into `scores`, of regions or of paths, with the surest first.
            apart_from: Which of some candidates show another thing than a member does.
        """
        if count is None:
            ranked = ranked[scores[ranked] >= scores[ranked[:1]] - self.rule.group_margin]
        members: list[int] = []
        while len(ranked) and len(members) < (count or MOST_MEMBERS):
            members.append(ranked[0])
            ranked = ranked[1:][apart_from(ranked[0], ranked[1:])]
        return members

    def _group(
        self, regions: np.ndarray, scores: np.ndarray, count: int | None
    ) -> tuple[Box, tuple[Box, ...]]:
        """The box around a group's members, and those."""
        ranked = regions[np.argsort(-scores[regions], kind="stable")]
        members = self.members(
            ranked, scores, count, lambda a, b: iou(self.boxes[b], self.boxes[a]) <= SAME_MEMBER
        )
        boxes = tuple(map(as_box, self.boxes[members]))
        return enclosing(boxes), boxes


def enclosing(boxes: Sequence[Box]) -> Box:
    corners = as_array(boxes)
    return as_box(np.r_[corners[:, :2].min(0), corners[:, 2:].max(0)])


def areas(boxes: np.ndarray) -> np.ndarray:
    """In pixels, both ends included, and at least 1."""
    return (boxes[..., 2:] - boxes[..., :2] + 1).clip(min=1).prod(-1)


def log_softmax(scores: np.ndarray) -> np.ndarray:
    return scores - np.logaddexp.reduce(scores, -1, keepdims=True)
