"""Every appearance of a phrase's thing in a video: in each shot, and each time that it returns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cvae_grounding.core.predictions import GroundedWord
from cvae_grounding.grounding.placer import Placer
from cvae_grounding.grounding.tracks import Tracked, track_phrases
from cvae_grounding.metrics.boxes import HIT_ABOVE, iou
from cvae_grounding.text.phrases import Phrase

# In the units of `Logits.plainness`, and chosen on the val videos of `benchmarks/appearances.py`.
_MARGIN = 2.4  # an appearance is at most this much less plain than the best
_NEVER, _ALWAYS = -1.0, 5.0  # if calibrated, it never counts below the one, and does from the other


class _Stay(NamedTuple):
    """A track, and the regions among which it was found."""

    tracked: Tracked
    regions: np.ndarray
    plainness: float


@dataclass(frozen=True)
class Appearances:
    """Finds those of one caption's phrases. The first five are as in `track_phrases`.

    Attributes:
        plainness: (P, M) how plainly each region shows each phrase's thing.
        is_calibrated: Whether that can be compared between videos.
    """

    placer: Placer
    adjusted: Sequence[Placer]
    phrases: Sequence[Phrase]
    scores: np.ndarray
    context: np.ndarray
    plainness: np.ndarray
    is_calibrated: bool

    def find(self) -> tuple[list[list[GroundedWord]], np.ndarray]:
        """Each phrase's tracks: the plainest, and then the others in time. And its scores."""
        frames, timing, scores = self.placer.frames, self.placer.timing, self.scores.copy()
        shots = np.take(timing.shots, frames) if timing else np.zeros_like(frames)
        everyone, by_shot = list(range(len(self.phrases))), []
        for regions in (np.flatnonzero(shots == shot) for shot in np.unique(shots)):
            stays, within = self._track(everyone, regions)
            scores[:, regions] = within + np.logaddexp.reduce(scores[:, regions], 1, keepdims=True)
            by_shot.append(stays)
        return [self._of(n, stays) for n, stays in enumerate(zip(*by_shot, strict=True))], scores

    def _of(self, phrase: int, by_shot: Sequence[_Stay]) -> list[GroundedWord]:
        best = max(by_shot, key=lambda stay: stay.plainness)
        least = best.plainness - _MARGIN
        least = float(np.clip(least, _NEVER, _ALWAYS)) if self.is_calibrated else least
        found = [best, *(s for s in by_shot if s is not best and s.plainness >= least)]
        for stay in found:  # which grows
            others = (self._track([phrase], regions)[0][0] for regions in self._around(stay))
            found += [other for other in others if other.plainness >= least]
        return [best.tracked.word, *sorted((s.tracked.word for s in found[1:]), key=_start)]

    def _track(self, phrases: list[int], regions: np.ndarray) -> tuple[list[_Stay], np.ndarray]:
        tracks, scores = track_phrases(
            self.placer.at(regions),
            [self.adjusted[n].at(regions) for n in phrases],
            [self.phrases[n] for n in phrases],
            self.scores[:, regions][phrases],
            self.context[:, regions][phrases],
        )
        stays = [
            _Stay(track, regions, self.plainness[n, regions[list(track.path.values())]].max())
            for n, track in zip(phrases, tracks, strict=True)
        ]
        return stays, scores

    def _around(self, stay: _Stay) -> Iterator[np.ndarray]:
        """The regions before a track, and those after it, in which its thing may be seen again.

        A look-alike that was in view together with the thing is another thing, and is left out.
        """
        placer, (word, _, rivals) = self.placer.at(stay.regions), stay.tracked
        is_free = np.ones(len(stay.regions), bool)
        for frame, region in (point for path in rivals for point in path.items()):
            here = placer.by_frame[frame]
            is_free[here] &= iou(placer.boxes[here], placer.boxes[region]) <= HIT_ABOVE
        for side in (placer.frames < word.track[0][0], placer.frames > word.track[-1][0]):
            if (side & is_free).any():
                yield stay.regions[side & is_free]


def _start(word: GroundedWord) -> int:
    return word.track[0][0]
