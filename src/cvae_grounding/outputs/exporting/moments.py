"""Each frame of a video as one picture, with the boxes of every caption that is on show then."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from cvae_grounding.core.io.videos import Video
from cvae_grounding.core.predictions import TrackPoint
from cvae_grounding.outputs.exporting.predictions import Caption, Predicted, Sighting, Word
from cvae_grounding.outputs.plotting.motion import point_at


class _Segment(NamedTuple):
    """`seconds` are by frame, rising. `step` is the time from one frame to the next."""

    predicted: Predicted
    seconds: dict[int, float]
    step: float

    @property
    def first(self) -> float:
        return min(self.seconds.values())

    @property
    def last(self) -> float:
        return max(self.seconds.values())


def joined_in_time(
    segments: Sequence[Predicted], video: Path | None
) -> Iterator[tuple[Predicted, dict[int, float]]]:
    """A video's segments, of which those that overlap become one. No two frames are the same.

    Each comes with its frames' own timestamps, if the video is at hand. Times must be known.
    """
    timed = sorted((_timed(own) for own in segments if own.seconds), key=_begins)
    times = sorted({time for own in timed for time in own.seconds.values()})
    timestamps, cuts = dict(zip(times, times, strict=True)), []
    if video is not None:
        with Video(video) as opened:
            shown = dict(zip(times, opened.timestamps(times), strict=True))
        timestamps = {time: timestamp for time, (timestamp, _) in shown.items()}
        cuts = [(a + b) / 2 for a, b in pairwise(times) if shown[a][1] != shown[b][1]]
    for split in dict.fromkeys(own.predicted.split for own in timed):
        for group in _overlapping([s for s in timed if s.predicted.split == split], timestamps):
            seconds = _distinct_frames(group, timestamps)
            captions = [
                Caption(sentence, [_on_frames(word, own, seconds, cuts) for word in words], n)
                for n, own in enumerate(group)
                for sentence, words, _ in own.predicted.captions
            ]
            joined = group[0].predicted._replace(seconds={**seconds}, captions=captions)
            yield joined, {frame: timestamps[time] for frame, time in seconds.items() if video}


def _timed(predicted: Predicted) -> _Segment:
    """Frames are the middles of equal parts of their segment."""
    known = sorted((f, time) for f, time in (predicted.seconds or {}).items() if time is not None)
    (first, early), (last, late) = known[0], known[-1]
    if last > first:
        return _Segment(predicted, dict(known), (late - early) / (last - first))
    start = early if predicted.start is None else predicted.start
    return _Segment(predicted, dict(known), (early - start) / (first + 0.5))


def _begins(segment: _Segment) -> float:
    return segment.first - segment.step / 2


def _overlapping(
    segments: Sequence[_Segment], timestamps: Mapping[float, float]
) -> Iterator[list[_Segment]]:
    """Runs of segments in which a frame of one lies within another, or is a frame of another."""
    group: list[_Segment] = []
    last = end = -1.0
    for own in segments:
        is_apart = _begins(own) > last and own.first > end
        if group and is_apart and timestamps[own.first] != timestamps[last]:
            yield group
            group = []
        group.append(own)
        last, end = max(last, own.last), max(end, own.last + own.step / 2)
    yield group


def _distinct_frames(
    group: Sequence[_Segment], timestamps: Mapping[float, float]
) -> dict[int, float]:
    """By frame, its time. Of times that show the same frame of the video, the earliest stays."""
    times = sorted({time for own in group for time in own.seconds.values()}, reverse=True)
    distinct = {timestamps[time]: time for time in times}.values()
    if len(group) > 1:
        return dict(enumerate(sorted(distinct)))
    kept = set(distinct)
    return {frame: time for frame, time in group[0].seconds.items() if time in kept}


def _on_frames(
    word: Word, segment: _Segment, seconds: Mapping[int, float], cuts: Sequence[float]
) -> Word:
    """Between its own frames a box moves evenly, as it does in the MP4."""
    track = [
        TrackPoint(frame, boxes[0], segment.seconds[frame], confidence, tuple(boxes))
        for frame, (boxes, confidence) in sorted(word.by_frame.items())
    ]
    points = {frame: point_at(track, time, segment.step, cuts) for frame, time in seconds.items()}
    by_frame = {f: Sighting(list(p.members), p.confidence) for f, p in points.items() if p}
    return word._replace(by_frame=by_frame)
