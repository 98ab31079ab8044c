"""Following one thing from frame to frame. Not in the paper, which takes each frame apart.

A path grows from one region in both directions. A word's scores say which regions could be its
thing, and motion says which of those it is. Each step is final: over a whole path, a look-alike's
slightly better scores would add up until they paid for a jump to it.
"""

from collections import deque
from itertools import count

import numpy as np

from cvae_grounding.grounding.placer import Placer, areas
from cvae_grounding.metrics.boxes import iou

Path = dict[int, int]
"""By frame, a region."""

# Scores are in logits. All were chosen on J-HMDB's val split and on drawn clips.
_FADED = 4.0  # a region that scores this much less than a path's first does not show its thing
_ALIKE = 1.5  # regions whose scores are this close may show things of a kind
_MOTION = 2.0  # the weight of a region's distance from where the thing should be
_USUAL_DISTANCE = 0.25  # of its size; beyond this, the cost of a distance flattens
_MEMORY = 16  # the frames over which a thing's velocity and size are measured
_LONGEST_GAP = 1.0  # seconds for which a thing may be hidden; one frame may always be missed

# IoUs
_APART = 0.1
_CLOSE = 0.3
_SAME = 0.5

_TRIES = 3  # first regions tried for each path that is wanted


class Linker:
    """Finds the paths of one word among a segment's regions.

    Args:
        scores: (M,) how plainly each region shows such a thing, comparable between frames.
        ranking: (M,) the same with whatever else favours a region, such as a prior on size.
    """

    def __init__(self, placer: Placer, scores: np.ndarray, ranking: np.ndarray) -> None:
        self._boxes, self._frames, self._by_frame = placer.boxes, placer.frames, placer.by_frame
        self._timing, self._scores, self._ranking = placer.timing, scores, ranking

    def paths(self, most: int) -> list[Path]:
        """Those of different things, by the falling rank of their first regions."""
        paths: list[Path] = []
        free = self._ranking >= self._ranking.max() - _FADED
        for _ in range(_TRIES * most):
            if len(paths) == most or not free.any():
                break
            path = self._follow(int(np.where(free, self._ranking, -np.inf).argmax()))
            for frame, region in path.items():
                others = self._by_frame[frame]
                overlaps = iou(self._boxes[others], self._boxes[region])
                free[others] &= (others != region) & (overlaps <= _SAME)
            if not any((self.overlaps(path, p) > _SAME).sum() > len(p) / 2 for p in paths):
                paths.append(path)
        return paths

    def partition(self) -> list[Path]:
        """Paths that take every region once, for regions that are all distinct things."""
        paths, self._scores = [], self._scores.astype(float)
        for first in np.argsort(-self._ranking, kind="stable").tolist():
            if self._scores[first] > -np.inf:
                paths.append(path := self._follow(first))
                self._scores[list(path.values())] = -np.inf
        return paths

    def mass(self, path: Path) -> float:
        """The logarithm of the probability that its regions hold, up to a constant."""
        return float(np.logaddexp.reduce(self._ranking[list(path.values())]))

    def overlaps(self, a: Path, b: Path) -> np.ndarray:
        """The IoU on each frame that both have."""
        shared = a.keys() & b.keys()
        return iou(*(self._boxes[[path[frame] for frame in shared]] for path in (a, b)))

    def _follow(self, first: int) -> Path:
        path = {int(self._frames[first]): first}
        for step in (1, -1):
            recent = deque(sorted(path, reverse=step < 0), _MEMORY)
            for frame in count(recent[-1] + step, step):
                if not self._is_in_reach(recent[-1], frame):
                    break
                if (region := self._next(path, recent, frame, self._scores[first])) is not None:
                    path[frame] = region
                    recent.append(frame)
        return dict(sorted(path.items()))

    def _is_in_reach(self, last: int, frame: int) -> bool:
        is_near = abs(frame - last) <= 2
        if self._timing is None:
            return is_near
        seconds, shots, _ = self._timing
        if not 0 <= frame < len(seconds) or shots[frame] != shots[last]:
            return False
        return is_near or abs(seconds[frame] - seconds[last]) <= _LONGEST_GAP

    def _next(self, path: Path, recent: deque[int], frame: int, level: float) -> int | None:
        """The region of `frame` that carries `path` on from its `recent` frames, if one does."""
        if frame not in self._by_frame:
            return None
        regions, last = self._by_frame[frame], recent[-1]
        boxes, scores, box = self._boxes[regions], self._scores[regions], self._boxes[path[last]]
        expected = _expected(self._boxes[[path[seen] for seen in recent]], recent, frame)
        fit = np.maximum(iou(boxes, box), iou(boxes, expected))
        rival_fit = self._rival_fit(regions, path[last])
        goes_on = (fit > _CLOSE) | (fit > np.maximum(rival_fit, _APART))
        # A fast thing is somewhere new on each frame. A look-alike was there before.
        leaps = (abs(frame - last) == 1) & (rival_fit < _APART) & (scores >= level - _ALIKE)
        if not (allowed := (goes_on & (scores >= level - _FADED)) | leaps).any():
            return None
        size = np.sqrt(areas(expected))
        distance = np.abs(boxes - expected).mean(1) / size
        worth = self._ranking[regions] - _MOTION * np.log1p(distance / _USUAL_DISTANCE)
        return int(regions[allowed][worth[allowed].argmax()])

    def _rival_fit(self, regions: np.ndarray, last: int) -> np.ndarray:
        """Each region's best IoU with another thing of its kind on the frame of region `last`."""
        before = self._by_frame[int(self._frames[last])]
        others = before[(iou(self._boxes[before], self._boxes[last]) < _CLOSE) & (before != last)]
        alike = self._scores[others] >= self._scores[regions, None] - _ALIKE
        return (iou(self._boxes[regions, None], self._boxes[others]) * alike).max(1, initial=0)


def _expected(boxes: np.ndarray, frames: deque[int], frame: int) -> np.ndarray:
    """Where a thing that had these boxes on these frames goes on to.

    Each frame foretells a place and a size, and the median counts, because things that pass each
    other get one box around both.
    """
    centres, half = (boxes[:, :2] + boxes[:, 2:]) / 2, np.median(boxes[:, 2:] - boxes[:, :2], 0) / 2
    velocity = (centres[-1] - centres[0]) / (frames[-1] - frames[0] or 1)
    centre = np.median(centres + np.outer(frame - np.array(frames), velocity), 0)
    return np.concatenate([centre - half, centre + half])
