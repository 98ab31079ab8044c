"""A track for each word of a caption: which thing it follows through a video, and its boxes."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from cvae_grounding.core.predictions import GroundedWord, TrackPoint
from cvae_grounding.core.timing import Timing
from cvae_grounding.grounding.assignment import Bonds, assign, bonds_of
from cvae_grounding.grounding.linking import Linker, Path
from cvae_grounding.grounding.placer import MOST_MEMBERS, SAME_MEMBER, Placer, enclosing
from cvae_grounding.metrics.boxes import as_box
from cvae_grounding.text.phrases import Phrase

_CHOICES = 5  # things among which a word chooses


class Tracker:
    """Gives the words of a caption their things together, as in a picture, but with whole paths."""

    def __init__(self, placer: Placer, timing: Timing | None) -> None:
        self._placer, self._timing = placer, timing

    def __call__(
        self,
        words: Sequence[GroundedWord],
        phrases: Sequence[Phrase],
        scores: np.ndarray,
        learnt: np.ndarray | float = 0.0,
    ) -> tuple[list[GroundedWord], np.ndarray]:
        """The words with their tracks, and their (P, M) log-probabilities given the others'.

        Args:
            scores: (P, M) each word's by itself.
            learnt: (P, M) the part of those that is a correction to the detector. It helps to
                choose among things, but does not tell whether one is still in view.
        """
        if not words:
            return [], scores
        placer, grouped = self._placer, self._placer.rule.group_margin is not None
        counts = [phrase.count if grouped else 1 for phrase in phrases]
        rankings = scores + np.outer([count == 1 for count in counts], placer.size_prior)
        pairs = zip(scores - learnt, rankings, strict=True)
        linkers = [Linker(placer, self._timing, *own) for own in pairs]
        choices = [
            linker.paths(_CHOICES + min(count or MOST_MEMBERS, MOST_MEMBERS) - 1)
            for linker, count in zip(linkers, counts, strict=True)
        ]
        masses = np.full((len(words), max(map(len, choices))), -np.inf)
        for row, linker, paths in zip(masses, linkers, choices, strict=True):
            row[: len(paths)] = list(map(linker.mass, paths))
        chosen = assign(masses, self._bonds(phrases, choices, masses.shape[1]))
        best = [paths[index] for paths, index in zip(choices, chosen, strict=True)]
        given = self._given_the_others(scores, phrases, best)
        tracked = []
        for n, (word, count) in enumerate(zip(words, counts, strict=True)):
            members = [] if count == 1 else self._members(linkers[n], best[n], choices[n], count)
            tracked.append(self._with_track(word, best[n], members, rankings[n], given[n]))
        return tracked, given

    def _bonds(self, phrases: Sequence[Phrase], choices: list[list[Path]], most: int) -> Bonds:
        """Between two paths: the mean of their regions' bonds on the frames that both have."""
        totals: dict[tuple[int, int], np.ndarray] = {}  # (2, most, most) sums and counts
        for frame, own in self._placer.by_frame.items():
            here = [
                [
                    (n, own.searchsorted(path[frame]))
                    for n, path in enumerate(paths)
                    if frame in path
                ]
                for paths in choices
            ]
            for (a, b), bond in bonds_of(phrases, self._placer.boxes[own]).items():
                total = totals.setdefault((a, b), np.zeros((2, most, most)))
                for (m, i), (n, j) in product(here[a], here[b]):
                    total[:, m, n] += bond[i, j], 1
        return {pair: sums / counts.clip(min=1) for pair, (sums, counts) in totals.items()}

    def _given_the_others(
        self, scores: np.ndarray, phrases: Sequence[Phrase], paths: Sequence[Path]
    ) -> np.ndarray:
        scores = scores.astype(float)
        for frame, own in self._placer.by_frame.items():
            for (a, b), bond in bonds_of(phrases, self._placer.boxes[own]).items():
                if frame in paths[b]:
                    scores[a, own] += bond[:, own.searchsorted(paths[b][frame])]
                if frame in paths[a]:
                    scores[b, own] += bond[own.searchsorted(paths[a][frame])]
        return scores - np.logaddexp.reduce(scores, 1, keepdims=True)

    def _members(
        self, linker: Linker, first: Path, paths: Sequence[Path], count: int | None
    ) -> list[Path]:
        """The best `count` distinct things seen with `first`, or all within the rule's margin."""
        members, margin = [first], self._placer.rule.group_margin or 0
        for path in sorted(paths, key=linker.mass, reverse=True):
            is_wanted = count or linker.mass(path) >= linker.mass(first) - margin
            overlaps = [linker.overlaps(path, member) for member in members]
            is_another = len(overlaps[0]) and all(o.sum() <= SAME_MEMBER * len(o) for o in overlaps)
            if is_wanted and is_another and len(members) < (count or MOST_MEMBERS):
                members.append(path)
        return members

    def _with_track(
        self,
        word: GroundedWord,
        path: Path,
        members: Sequence[Path],
        ranking: np.ndarray,
        scores: np.ndarray,
    ) -> GroundedWord:
        """Its own box becomes that of the frame where its thing scores best."""
        placer, points = self._placer, {}
        for frame in sorted(set(path).union(*members)):
            parts = tuple(as_box(placer.boxes[own[frame]]) for own in members if frame in own)
            box = enclosing(parts) if parts else placer.voted(path[frame], ranking)
            seconds = self._timing.seconds[frame] if self._timing else None
            points[frame] = TrackPoint(frame, box, seconds, members=parts)
        frame = max(path, key=lambda own: (len(points[own].members), ranking[path[own]]))
        return replace(
            word,
            box=points[frame].box,
            frame=frame,
            probability=float(np.exp(scores[path[frame]])),
            track=tuple(points.values()),
            members=points[frame].members,
        )
