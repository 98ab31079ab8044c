"""From the boxes that a picture's captions give to one for each object.

A picture is a video of one frame, so everything here is a track.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np

from cvae_grounding.core.predictions import TrackPoint
from cvae_grounding.metrics.boxes import as_array, as_box, iou
from cvae_grounding.outputs.exporting.categories import Categories
from cvae_grounding.outputs.plotting.motion import Track, object_tracks
from cvae_grounding.outputs.result import Result

# The IoU above which two boxes show one object.
_SAME = 0.5
_SAME_IN_ONE_CAPTION = 0.7  # "a man and a man" are mostly two
_SAME_BY_ANOTHER_NAME = 0.7  # "a man" in one caption, "a surfer" in another
_SUREST = 1 - 1e-6
_LARGEST_SHIFT = 50  # of a logit, so that its exponential is finite

AGREEMENT = 0.3
"""Times the summed confidence of the other captions that give a box, this is added to its logit.

By `benchmarks/labels.py`, on the boxes of Flickr8k-Entities' val split.
"""


class Vote(NamedTuple):
    """One caption's track for one object. A repeated caption has the same `caption` tokens."""

    caption: tuple[str, ...]
    sample_id: str
    category: str
    phrase: str
    track: Track

    @property
    def confidence(self) -> float:
        return max(point.confidence for point in self.track.values())


class Thing(NamedTuple):
    """An object. `phrases` has, by frame, that of each vote with a box there, surest first."""

    category: str
    track: Track
    phrases: dict[int, list[str]]


class _Group(NamedTuple):
    """The votes for one object by falling confidence, with their categories and captions."""

    votes: list[Vote]
    categories: set[str]
    captions: set[tuple[str, ...]]


def votes_in(
    results: Sequence[Result], categories: Categories, unlisted: Counter[str]
) -> Iterator[Vote]:
    """The votes of the phrases that name a category. Other phrases are counted in `unlisted`."""
    for result in results:
        for word in result.words:
            name, is_category = categories(result, word)
            if not is_category:
                unlisted[name] += 1
            for track in object_tracks(word) if is_category else ():
                yield Vote(result.tokens, result.sample.id, name, word.phrase, track)


def merge(votes: Sequence[Vote], agreement: float = AGREEMENT) -> list[Thing]:
    """Each vote, from the most confident down, joins the object that it overlaps most."""
    named = defaultdict(set)
    for vote in votes:
        named[vote.caption].add(vote.category)
    contrasted = {pair for names in named.values() for pair in permutations(names, 2)}
    groups: list[_Group] = []
    on_frame = defaultdict[int, list[int]](list)  # the groups whose first vote has a box there
    for vote in sorted(votes, key=lambda vote: -vote.confidence):
        nearby = {index: groups[index] for frame in vote.track for index in on_frame[frame]}
        fitting = [
            (overlap, index)
            for index, group in nearby.items()
            if (overlap := _mean_iou(vote, group.votes[0])) > _needed(vote, group, contrasted)
        ]
        if not fitting:
            for frame in vote.track:
                on_frame[frame].append(len(groups))
            groups.append(_Group([], set(), set()))
        group = groups[max(fitting)[1] if fitting else -1]
        group.votes.append(vote)
        group.categories.add(vote.category)
        group.captions.add(vote.caption)
    return [_thing(group.votes, agreement) for group in groups]


def _needed(vote: Vote, group: _Group, contrasted: set[tuple[str, str]]) -> float:
    """The IoU above which `vote` joins `group`. `contrasted` are categories that share a caption.

    Two names mean two objects if one caption uses both, or if they come from different subtitles.
    """
    if vote.category in group.categories:
        return _SAME_IN_ONE_CAPTION if vote.caption in group.captions else _SAME
    is_contrasted = any((name, vote.category) in contrasted for name in group.categories)
    is_elsewhere = vote.sample_id != group.votes[0].sample_id
    return 1.0 if is_contrasted or is_elsewhere else _SAME_BY_ANOTHER_NAME


def _mean_iou(a: Vote, b: Vote) -> float:
    """Over the frames that both have."""
    shared = a.track.keys() & b.track.keys()
    boxes = (as_array([vote.track[frame].box for frame in shared]) for vote in (a, b))
    return float(sum(iou(*boxes))) / len(shared)


def _thing(votes: list[Vote], agreement: float) -> Thing:
    """On each frame, the mean of the boxes weighted by confidence. A caption counts once."""
    support, on_frame = defaultdict[str, float](float), defaultdict(list)
    for vote in votes:
        support[vote.category] += vote.confidence
        for frame in vote.track:
            on_frame[frame].append(vote)
    track = {}
    for frame, present in sorted(on_frame.items()):
        points = list({vote.caption: vote.track[frame] for vote in reversed(present)}.values())
        weights = np.clip([point.confidence for point in points], 1 - _SUREST, _SUREST)
        box = as_box(weights @ as_array([point.box for point in points]) / weights.sum())
        best = int(weights.argmax())
        odds = np.exp(min(agreement * (weights.sum() - weights[best]), _LARGEST_SHIFT))
        chance = points[best].confidence
        chance = float(chance * odds / (chance * odds + 1 - chance))
        track[frame] = TrackPoint(frame, box, confidence=chance)
    phrases = {frame: [vote.phrase for vote in present] for frame, present in on_frame.items()}
    return Thing(max(support, key=support.__getitem__), track, phrases)
