"""From a word's scores over regions to its box."""

from collections.abc import Sequence

import numpy as np

from cvae_grounding.core.predictions import GroundedWord
from cvae_grounding.core.samples import Box, Mention
from cvae_grounding.metrics.boxes import as_array, iou
from cvae_grounding.model.grounding import Grounding
from cvae_grounding.text.english import group_size

SAME_MEMBER = 0.3  # regions that overlap more than this show the same member of a group
MOST_MEMBERS = 12


class Placer:
    """Places words among one picture's or segment's regions, (M, 4) and (M,)."""

    def __init__(self, boxes: np.ndarray, frames: np.ndarray, rule: Grounding, video: bool) -> None:
        self.boxes = boxes
        self.frames = frames
        self.rule = rule
        self.video = video
        self.by_frame = {int(frame): np.flatnonzero(frames == frame) for frame in np.unique(frames)}
        sides = (boxes[:, 2:] - boxes[:, :2] + 1).clip(min=1)
        self.log_areas = np.log(sides.prod(1))
        self.size_prior = rule.area_weight * self.log_areas

    def __call__(
        self, tokens: tuple[str, ...], mention: Mention, scores: np.ndarray
    ) -> GroundedWord:
        """`scores` are the (M,) log-probabilities of the mention's word."""
        grouped = self.rule.group_margin is not None
        return self.place(mention, scores, group_size(tokens, mention.position) if grouped else 1)

    def place(self, mention: Mention, scores: np.ndarray, count: int | None) -> GroundedWord:
        """A word that names `count` things, or with None an unstated several."""
        if self.rule.group_margin is None:
            count = 1
        ranking = scores + self.size_prior if count == 1 else scores
        placed = {
            frame: (self.voted(own[ranking[own].argmax()], ranking), ())
            if count == 1
            else self._group(own, ranking, count)
            for frame, own in self.by_frame.items()
        }
        best = ranking.argmax()
        frame = int(self.frames[best])
        return GroundedWord(
            mention.position,
            mention.label,
            box=placed[frame][0],
            frame=frame,
            probability=float(np.exp(scores[best])),
            track=tuple((frame, box) for frame, (box, _) in placed.items() if self.video),
            members=placed[frame][1],
        )

    def voted(self, best: int, scores: np.ndarray) -> Box:
        """The box of region `best`, averaged with those that overlap it if the rule says so."""
        if self.rule.vote_overlap is None:
            return _box(self.boxes[best])
        regions = self.by_frame[int(self.frames[best])]
        overlaps = iou(self.boxes[regions], self.boxes[best])
        voters = regions[(overlaps > self.rule.vote_overlap) | (regions == best)]
        weights = np.exp(scores[voters] - scores[voters].max())
        return _box(weights @ self.boxes[voters] / weights.sum())

    def _group(
        self, regions: np.ndarray, scores: np.ndarray, count: int | None
    ) -> tuple[Box, tuple[Box, ...]]:
        """The best `count` distinct regions, or all within the margin, and the box around them."""
        regions = regions[np.argsort(-scores[regions], kind="stable")]
        if count is None:
            regions = regions[scores[regions] >= scores[regions[0]] - self.rule.group_margin]
        members: list[np.ndarray] = []
        while len(regions) and len(members) < (count or MOST_MEMBERS):
            members.append(self.boxes[regions[0]])
            regions = regions[1:][iou(self.boxes[regions[1:]], members[-1]) <= SAME_MEMBER]
        boxes = tuple(map(_box, members))
        return enclosing(boxes), boxes


def enclosing(boxes: Sequence[Box]) -> Box:
    corners = as_array(boxes)
    return _box(np.r_[corners[:, :2].min(0), corners[:, 2:].max(0)])


def _box(values: np.ndarray) -> Box:
    x1, y1, x2, y2 = values.tolist()
    return x1, y1, x2, y2
