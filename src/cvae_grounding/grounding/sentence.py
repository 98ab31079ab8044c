"""From the scores of one caption's phrases to their boxes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cvae_grounding.core.predictions import GroundedWord
from cvae_grounding.grounding.appearances import Appearances
from cvae_grounding.grounding.assignment import assign, bonds_of, given_the_others
from cvae_grounding.grounding.confidence import Logits, Rater
from cvae_grounding.grounding.instances import member_scores, members_in
from cvae_grounding.grounding.placer import Placer, log_softmax
from cvae_grounding.text.phrases import Phrase

_SHORTLIST = 32  # regions of each frame, for each phrase


def shortlist(scores: np.ndarray, frames: np.ndarray, most: int = _SHORTLIST) -> np.ndarray:
    """The regions that are among the best of their frame for any phrase, by (P, M) scores."""
    kept = np.bincount(frames)[frames] <= most
    for frame in np.unique(frames[~kept]):
        regions = np.flatnonzero(frames == frame)
        kept[regions[np.argpartition(-scores[:, regions], most)[:, :most]]] = True
    return np.flatnonzero(kept)


def place_phrases(
    placer: Placer,
    adjusted: Sequence[Placer],
    phrases: Sequence[Phrase],
    scores: np.ndarray,
    logits: Sequence[Logits | None],
    jointly: bool,
    linked: bool,
    rate: Rater | None,
) -> tuple[list[list[GroundedWord]], np.ndarray]:
    """Each phrase's box, or its track for each appearance, and the (P, M) log-probabilities.

    Args:
        adjusted: For each phrase, the regions with the boxes that q gives them.
        scores: (P, M) each phrase's by itself. They are changed.
        jointly: Let the phrases' regions depend on one another.
        linked: Let each phrase follow one thing from frame to frame.
        rate: Gives each word its confidence. Without it, only the boxes are worked out.
    """
    groups = {
        n: found
        for n, (phrase, found) in enumerate(zip(phrases, logits, strict=True))
        if found is not None and placer.count_of(phrase) != 1
    }
    if linked:
        for n, found in groups.items():  # a group's track is made of its members'
            scores[n] = member_scores(placer, scores[n], found)
        context = np.array([found.context if found else 0 * scores[0] for found in logits])
        calibration = rate.calibration if rate and all(logits) else None
        plainness = np.array(
            [
                found.plainness(calibration) if found and calibration else own
                for found, own in zip(logits, scores, strict=True)
            ]
        )
        words, scores = Appearances(
            placer, adjusted, phrases, log_softmax(scores), context, plainness, bool(calibration)
        ).find()
    else:
        for regions in placer.by_frame.values() if jointly else ():
            bonds = bonds_of(phrases, placer.boxes[regions])
            chosen = assign((scores + placer.size_prior)[:, regions], bonds)
            scores[:, regions] = given_the_others(scores[:, regions], bonds, chosen)
        scores = log_softmax(scores)
        words = [[word] for word in map(Placer.place, adjusted, phrases, scores)]
    if rate is None:
        return words, scores
    # A group keeps its box, and gets single things in place of the regions that made it.
    for n, found in () if placer.video else groups.items():
        (word,), as_member = words[n], member_scores(placer, scores[n], found)
        members = members_in(adjusted[n], word.box, as_member, phrases[n].count)
        words[n] = [replace(word, members=members or word.members)]
    rated = zip(words, scores, logits, phrases, strict=True)
    return [[rate(w, row, read, phrase) for w in own] for own, row, read, phrase in rated], scores
