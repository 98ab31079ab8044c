"""From the boxes that a picture's captions give to one for each object.

A picture is a video of one frame, so everything here is a track.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from cvae_grounding.core.samples import Box
from cvae_grounding.metrics.boxes import as_array, as_box, iou
from cvae_grounding.outputs.exporting.predictions import Word

# The IoU above which two boxes show one object.
_SAME = 0.5
_SAME_IN_ONE_CAPTION = 0.7  # "a man and a man" are mostly two
_SAME_BY_ANOTHER_NAME = 0.7  # "a man" in one caption, "a surfer" in another
_SAME_MEMBER = 0.3  # on consecutive frames
_SUREST = 1 - 1e-6


class Agreement(NamedTuple):
    """What is added to the logit of an object's most confident box.

    Attributes:
        others: Times the summed confidence of the other captions that give that box.
        member: If that box is a group's member, whose confidence was that of the whole group.
    """

    others: float
    member: float


FITTED = Agreement(others=0.3, member=-1.7)
"""By `benchmarks/labels.py`, on the boxes of Flickr8k-Entities' val split."""

Track = dict[int, tuple[Box, float]]
"""By frame, a box and its confidence."""


class Vote(NamedTuple):
    """One caption's box for one thing. Captions of the same words have the same number."""

    caption: int
    category: str
    phrase: str
    is_member: bool
    track: Track
    segment: int

    @property
    def confidence(self) -> float:
        return max(confidence for _, confidence in self.track.values())


class Thing(NamedTuple):
    """An object, and the votes for it by falling confidence."""

    category: str
    track: Track
    votes: list[Vote]

    def phrases(self, frame: int) -> list[str]:
        """Those that have a box on this frame."""
        return list(dict.fromkeys(vote.phrase for vote in self.votes if frame in vote.track))


def votes_of(word: Word, caption: int, category: str, segment: int) -> list[Vote]:
    """One, or one for each member."""
    tracks: list[Track] = []
    in_view: list[Track] = []
    for frame, (boxes, confidence) in sorted(word.by_frame.items()):
        if len(boxes) != len(in_view):  # or else they have kept their order
            in_view = _continued(tracks, boxes)
        for track, box in zip(in_view, boxes, strict=True):
            track[frame] = box, confidence
    return [Vote(caption, category, word.phrase, word.is_group, track, segment) for track in tracks]


def _continued(tracks: list[Track], boxes: Sequence[Box]) -> list[Track]:
    """For each box, the track whose last box it overlaps most, or a new one added to `tracks`."""
    free, found = list(tracks), []
    for box in boxes:
        overlaps = [_iou(box, track[max(track)][0]) for track in free]
        if max(overlaps, default=0) > _SAME_MEMBER:
            found.append(free.pop(int(np.argmax(overlaps))))
        else:
            found.append({})
            tracks.append(found[-1])
    return found


def merge(votes: Sequence[Vote], agreement: Agreement = FITTED) -> list[Thing]:
    """Each vote, from the most confident down, joins the object that it overlaps most."""
    captions = defaultdict(set)
    for vote in votes:
        captions[vote.category].add(vote.caption)
    groups: list[list[Vote]] = []
    for vote in sorted(votes, key=lambda vote: -vote.confidence):
        fitting = [
            (overlap, index)
            for index, group in enumerate(groups)
            if (overlap := _overlap(vote, group[0])) > _needed(vote, group, captions)
        ]
        if fitting:
            groups[max(fitting)[1]].append(vote)
        else:
            groups.append([vote])
    return [Thing(_category(group), dict(_track(group, agreement)), group) for group in groups]


def _needed(vote: Vote, group: Sequence[Vote], captions: Mapping[str, set[int]]) -> float:
    """The IoU with which `vote` joins `group`.

    Two names are of two things if one caption uses both, or if they come from different subtitles.
    """
    names = {other.category for other in group}
    has_voted = any(other.caption == vote.caption for other in group)
    if vote.category in names:
        return _SAME_IN_ONE_CAPTION if has_voted else _SAME
    is_contrasted = any(captions[name] & captions[vote.category] for name in names)
    is_contrasted |= vote.segment != group[0].segment
    return 1.0 if is_contrasted else _SAME_BY_ANOTHER_NAME


def _overlap(a: Vote, b: Vote) -> float:
    """The mean IoU on the frames that both have."""
    shared = a.track.keys() & b.track.keys()
    return sum(_iou(a.track[f][0], b.track[f][0]) for f in shared) / max(len(shared), 1)


def _iou(a: Box, b: Box) -> float:
    return float(iou(np.array(a), np.array(b)))


def _category(votes: Sequence[Vote]) -> str:
    support: dict[str, float] = defaultdict(float)
    for vote in votes:
        support[vote.category] += vote.confidence
    return max(support, key=support.__getitem__)


def _track(votes: Sequence[Vote], agreement: Agreement) -> Iterator[tuple[int, tuple[Box, float]]]:
    """On each frame, the mean of the boxes by their confidence. A caption has one vote."""
    for frame in sorted({frame for vote in votes for frame in vote.track}):
        present = list({v.caption: v for v in reversed(votes) if frame in v.track}.values())
        boxes, chances = zip(*(vote.track[frame] for vote in present), strict=True)
        weights = np.clip(chances, 1 - _SUREST, _SUREST)
        best = int(weights.argmax())
        shift = agreement.others * (weights.sum() - weights[best])
        odds = np.exp(min(shift + agreement.member * present[best].is_member, 50))
        chance = chances[best] * odds / (chances[best] * odds + 1 - chances[best])
        yield frame, (as_box(weights @ as_array(boxes) / weights.sum()), float(chance))
