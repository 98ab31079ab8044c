"""Following a word through a video: between its frames, and member by member."""

from bisect import bisect
from collections.abc import Sequence

import numpy as np

from cvae_grounding.core.predictions import (
    GroundedWord,
    Member,
    TrackPoint,
    confidence_of,
    points_of,
)
from cvae_grounding.metrics.boxes import as_array, as_box, iou

_SAME_MEMBER = 0.3  # the IoU of one member's boxes on consecutive frames

Track = dict[int, TrackPoint]
"""One object's points by frame. A picture's only frame is 0."""


def point_at(
    track: Sequence[TrackPoint], time: float, step: float, cuts: Sequence[float] = ()
) -> TrackPoint | None:
    """Interpolate between consecutive frames. Any other point lasts for half a step each way.

    Args:
        step: The seconds from one extracted frame to the next.
        cuts: The rising times at which shots begin. No box is carried over one.
    """
    later, shot = bisect(track, time, key=_seconds), bisect(cuts, time)
    around = [p for p in track[max(later - 1, 0) : later + 1] if bisect(cuts, _seconds(p)) == shot]
    if not around:
        return None
    nearest = min(around, key=lambda point: abs(_seconds(point) - time))
    before, after = around[0], around[-1]
    if after.frame != before.frame + 1:
        return nearest if abs(_seconds(nearest) - time) <= step / 2 + 1e-6 else None
    share = (time - _seconds(before)) / (_seconds(after) - _seconds(before))
    same_members = len(before.members) == len(after.members)
    ends = (as_array([p.box, *(p if same_members else nearest).members]) for p in around)
    box, *members = map(as_box, (1 - share) * next(ends) + share * next(ends))
    chances = (confidence_of(member, nearest.confidence) for member in nearest.members)
    return TrackPoint(
        nearest.frame, box, time, nearest.confidence, (*map(Member, members, chances),)
    )


def object_tracks(word: GroundedWord) -> list[Track]:
    """The word's own track or, if it names a group, one for each member.

    Members keep their order. When one comes or goes, each box continues the track that it overlaps
    most, or starts a new one.
    """
    tracks, in_view = list[Track](), list[Track]()
    for point in points_of(word):
        boxes = point.members if word.members else (point.box,)
        if boxes and len(boxes) != len(in_view):
            free, in_view = list(tracks), []
            for box in boxes:
                latest = [track[next(reversed(track))].box for track in free]
                overlaps = iou(as_array(latest), np.array(box))
                is_known = overlaps.max(initial=0) > _SAME_MEMBER
                in_view.append(free.pop(overlaps.argmax()) if is_known else {})
            tracks += [track for track in in_view if not track]
        for track, box in zip(in_view, boxes, strict=False):
            confidence = confidence_of(box, point.confidence)
            track[point.frame] = TrackPoint(point.frame, box, point.seconds, confidence)
    return tracks


def _seconds(point: TrackPoint) -> float:
    return point.seconds or 0.0
