"""Where a track is between the frames that were looked at."""

from bisect import bisect
from collections.abc import Sequence

from cvae_grounding.core.predictions import TrackPoint
from cvae_grounding.metrics.boxes import as_array, as_box


def point_at(
    track: Sequence[TrackPoint], time: float, step: float, cuts: Sequence[float] = ()
) -> TrackPoint | None:
    """It moves evenly between neighbouring frames, and lasts half a step past any other point.

    Args:
        step: The seconds from one frame that was looked at to the next.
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
    return TrackPoint(nearest.frame, box, time, nearest.confidence, tuple(members))


def _seconds(point: TrackPoint) -> float:
    return point.seconds or 0.0
