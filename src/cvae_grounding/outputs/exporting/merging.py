"""From the boxes that a picture's captions give to one for each object.

A picture is a video of one frame, so everything here is a track.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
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
    """An object, and the votes for it by falling confidence."""

    category: str
    track: Track
    votes: list[Vote]

    def phrases(self, frame: int) -> list[str]:
        """The phrase of each vote that has a box on this frame."""
        return [vote.phrase for vote in self.votes if frame in vote.track]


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
    captions = defaultdict(set)
    for vote in votes:
        captions[vote.category].add(vote.caption)
    groups: list[list[Vote]] = []
    for vote in sorted(votes, key=lambda vote: -vote.confidence):
        fitting = [
            (overlap, index)
            for index, group in enumerate(groups)
            if (overlap := _mean_iou(vote.track, group[0].track)) > _needed(vote, group, captions)
        ]
        if fitting:
            groups[max(fitting)[1]].append(vote)
        else:
            groups.append([vote])
    return [_thing(group, agreement) for group in groups]


def _needed(vote: Vote, group: list[Vote], captions: Mapping[str, set[tuple[str, ...]]]) -> float:
    """The IoU above which `vote` joins `group`. `captions` has those that use each category.

    Two names mean two objects if one caption uses both, or if they come from different subtitles.
    """
    names = {other.category for other in group}
    if vote.category in names:
        return _SAME_IN_ONE_CAPTION if any(v.caption == vote.caption for v in group) else _SAME
    is_contrasted = any(captions[name] & captions[vote.category] for name in names)
    return 1.0 if is_contrasted or vote.sample_id != group[0].sample_id else _SAME_BY_ANOTHER_NAME


def _mean_iou(a: Track, b: Track) -> float:
    """Over the frames that both have."""
    shared = a.keys() & b.keys()
    overlaps = (iou(np.array(a[frame].box), np.array(b[frame].box)) for frame in shared)
    return float(sum(overlaps)) / max(len(shared), 1)


def _thing(votes: list[Vote], agreement: float) -> Thing:
    """On each frame, the mean of the boxes weighted by confidence. A caption counts once."""
    support: dict[str, float] = defaultdict(float)
    for vote in votes:
        support[vote.category] += vote.confidence
    track = {}
    for frame in sorted({frame for vote in votes for frame in vote.track}):
        present = list({v.caption: v for v in reversed(votes) if frame in v.track}.values())
        points = [vote.track[frame] for vote in present]
        weights = np.clip([point.confidence for point in points], 1 - _SUREST, _SUREST)
        box = as_box(weights @ as_array([point.box for point in points]) / weights.sum())
        best = int(weights.argmax())
        odds = np.exp(min(agreement * (weights.sum() - weights[best]), _LARGEST_SHIFT))
        chance = points[best].confidence
        chance = float(chance * odds / (chance * odds + 1 - chance))
        track[frame] = TrackPoint(frame, box, confidence=chance)
    return Thing(max(support, key=support.__getitem__), track, votes)
