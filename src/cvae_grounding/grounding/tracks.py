"""A track for each phrase of a caption: which thing it follows through a video, and its boxes."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from cvae_grounding.core.predictions import GroundedWord, TrackPoint
from cvae_grounding.grounding.assignment import Bonds, assign, bonds_of
from cvae_grounding.grounding.linking import Linker, Path
from cvae_grounding.grounding.placer import (
    MOST_MEMBERS,
    Placer,
    enclosing,
    log_softmax,
)
from cvae_grounding.metrics.boxes import as_box
from cvae_grounding.model.grounding import SAME_MEMBER
from cvae_grounding.text.phrases import Phrase

_CHOICES = 5  # things among which a phrase chooses


class Tracked(NamedTuple):
    """A word with its track; its thing's path; and those of the look-alikes in view with that."""

    word: GroundedWord
    path: Path
    rivals: list[Path]


def track_phrases(
    placer: Placer,
    adjusted: Sequence[Placer],
    phrases: Sequence[Phrase],
    scores: np.ndarray,
    context: np.ndarray,
) -> tuple[list[Tracked], np.ndarray]:
    """Assign whole paths to the phrases together, as regions are assigned in a picture.

    Args:
        adjusted: For each phrase, the regions with the boxes that q gives them.
        scores: (P, M) each phrase's log-probabilities by itself.
        context: (P, M) the part of those that helps to choose among things of a kind, but does not
            tell whether one is still in view.

    Returns:
        Each phrase's track, and its log-probabilities given the others' paths.
    """
    counts = list(map(placer.count_of, phrases))
    rankings = scores + np.outer([count == 1 for count in counts], placer.size_prior)
    linkers = [Linker(placer, *pair) for pair in zip(scores - context, rankings, strict=True)]
    choices = [
        linker.paths(_CHOICES + min(count or MOST_MEMBERS, MOST_MEMBERS) - 1)
        for linker, count in zip(linkers, counts, strict=True)
    ]
    masses = np.full((len(phrases), max(map(len, choices))), -np.inf)
    for row, linker, paths in zip(masses, linkers, choices, strict=True):
        row[: len(paths)] = list(map(linker.mass, paths))
    chosen = assign(masses, _path_bonds(placer, phrases, choices))
    best = [paths[index] for paths, index in zip(choices, chosen, strict=True)]
    scores, tracks = _given_the_others(placer, phrases, scores, best), []
    for n, (phrase, count) in enumerate(zip(phrases, counts, strict=True)):
        members = []
        if count != 1:
            members = _members(placer, linkers[n], choices[n], masses[n], chosen[n], count)
        word = _tracked(adjusted[n], phrase, best[n], members, rankings[n], scores[n])
        rivals = [path for path in choices[n] if path.keys() & best[n].keys()]
        tracks.append(Tracked(word, best[n], rivals))
    return tracks, scores


def _path_bonds(placer: Placer, phrases: Sequence[Phrase], choices: list[list[Path]]) -> Bonds:
    """Between two paths: the mean of their regions' bonds on the frames that both have."""
    most = max(map(len, choices))
    totals: dict[tuple[int, int], np.ndarray] = {}  # (2, most, most) sums and counts
    for frame, regions in placer.by_frame.items():
        here = [
            [(n, regions.searchsorted(p[frame])) for n, p in enumerate(paths) if frame in p]
            for paths in choices
        ]
        for (a, b), bond in bonds_of(phrases, placer.boxes[regions]).items():
            total = totals.setdefault((a, b), np.zeros((2, most, most)))
            for (m, i), (n, j) in product(here[a], here[b]):
                total[:, m, n] += bond[i, j], 1
    return {pair: sums / counts.clip(min=1) for pair, (sums, counts) in totals.items()}


def _given_the_others(
    placer: Placer, phrases: Sequence[Phrase], scores: np.ndarray, paths: Sequence[Path]
) -> np.ndarray:
    scores = scores.copy()
    for frame, regions in placer.by_frame.items():
        for (a, b), bond in bonds_of(phrases, placer.boxes[regions]).items():
            if frame in paths[b]:
                scores[a, regions] += bond[:, regions.searchsorted(paths[b][frame])]
            if frame in paths[a]:
                scores[b, regions] += bond[regions.searchsorted(paths[a][frame])]
    return log_softmax(scores)


def _members(
    placer: Placer,
    linker: Linker,
    paths: Sequence[Path],
    masses: np.ndarray,
    first: int,
    count: int | None,
) -> list[Path]:
    """Path `first`, and those of the other members that are in view together with it."""

    def apart_from(member: int, candidates: np.ndarray) -> np.ndarray:
        overlaps = (linker.overlaps(paths[member], paths[other]) for other in candidates)
        return np.array([ious.sum() <= SAME_MEMBER * len(ious) for ious in overlaps], bool)

    others = (n for n, path in enumerate(paths) if n != first and path.keys() & paths[first].keys())
    ranked = np.array([first, *sorted(others, key=lambda n: -masses[n])])
    return [paths[n] for n in placer.members(ranked, masses, count, apart_from)]


def _tracked(
    placer: Placer,
    phrase: Phrase,
    path: Path,
    members: Sequence[Path],
    ranking: np.ndarray,
    scores: np.ndarray,
) -> GroundedWord:
    """The word's own box is that of the frame on which its thing scores best."""
    points = {}
    for frame in sorted(set(path).union(*members)):
        parts = tuple(as_box(placer.boxes[member[frame]]) for member in members if frame in member)
        box = enclosing(parts) if parts else placer.voted(path[frame], ranking)
        seconds = placer.timing.seconds[frame] if placer.timing else None
        points[frame] = TrackPoint(frame, box, seconds, members=parts)
    best = max(path, key=lambda frame: (len(points[frame].members), ranking[path[frame]]))
    return GroundedWord(
        phrase.head,
        phrase.lemma,
        box=points[best].box,
        frame=best,
        probability=float(np.exp(scores[path[best]])),
        track=tuple(points.values()),
        members=points[best].members,
    )
