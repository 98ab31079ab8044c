"""Clips: the results that are merged together, with the images that get their labels.

A clip is a picture, a segment of a video, or a run of segments that overlap. In such a run, each
frame has the boxes of every caption on screen at its time.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.pictures import PICTURE_SUFFIXES
from cvae_grounding.core.predictions import TrackPoint, points_of
from cvae_grounding.core.segments import is_segment_id
from cvae_grounding.outputs.exporting.images import ImageFile, ImageFiles
from cvae_grounding.outputs.plotting.motion import point_at
from cvae_grounding.outputs.result import Result

Clip = tuple[list[Result], list[ImageFile]]

_SLACK = 1e-3  # seconds, more than any rounding


def clips_of(results: Sequence[Result], files: ImageFiles, is_wanted: bool) -> Iterator[Clip]:
    """The clips of one picture or video. Its file is looked for only if it `is_wanted`."""
    samples = defaultdict(list)
    for result in results:
        samples[result.sample.id].append(result)
    first, is_video = results[0], any(map(_is_video, results))
    if not is_video:
        for captions in samples.values():
            file = files.find(captions[0].sample, is_video) if is_wanted else None
            yield captions, [files.picture(file, captions[0])]
        return
    file = files.find(first.sample, is_video) if is_wanted else None
    if not any(None in result.pictures.times.values() for result in results):
        segments = [_Segment(captions) for captions in samples.values() if _times(captions)]
        times = sorted({time for segment in segments for time in segment.times.values()})
        yield from _joined(segments, files.frames(file, first, times))
    elif files.copies:
        raise InputError(
            f"{files.predictions}: does not say when the frames of {first.sample.id!r} are shown. "
            "Run `cvae-ground predict` on the video itself, or give it the videos' folder as "
            "--pictures."
        )
    else:
        for captions in samples.values():
            yield (
                captions,
                [ImageFile(file, frame=n, seconds=t) for n, t in _times(captions).items()],
            )


def _is_video(result: Result) -> bool:
    """A track does not tell, as a model of videos gives one in a picture too."""
    if Path(result.sample.file or "").suffix.lower() in PICTURE_SUFFIXES:
        return False
    has_frames = any(word.track or word.frame for word in result.words)
    return bool(result.pictures.video) or is_segment_id(result.sample.id) or has_frames


def _times(results: Sequence[Result]) -> dict[int, float | None]:
    """The seconds of each frame that has a box, in order."""
    times = {frame: time for result in results for frame, time in result.pictures.times.items()}
    return dict(sorted(times.items()))


class _Segment:
    """A segment's results. Its frames are the midpoints of equal parts, `step` seconds long."""

    def __init__(self, results: list[Result]) -> None:
        self.results = results
        self.times = {frame: time or 0.0 for frame, time in _times(results).items()}
        first, last, start = min(self.times), max(self.times), results[0].sample.start
        self.first, self.last = self.times[first], self.times[last]
        if last > first:
            self.step = (self.last - self.first) / (last - first)
        else:
            self.step = 0.0 if start is None else (self.first - start) / (first + 0.5)
        self.start, self.end = self.first - self.step / 2, self.last + self.step / 2

    def moved_to(self, images: Sequence[ImageFile], cuts: Sequence[float]) -> Iterator[Result]:
        """Its results with their tracks interpolated at the times of `images`, as in the MP4."""
        reach = self.step / 2 + _SLACK  # of a track, beyond its ends
        for result in self.results:
            words = []
            for word in result.words:
                points, track = points_of(word), []
                first = bisect_left(images, (points[0].seconds or 0) - reach, key=_seconds)
                last = bisect_left(images, (points[-1].seconds or 0) + reach, key=_seconds)
                for image in images[first:last]:
                    if p := point_at(points, _seconds(image), self.step, cuts):
                        track.append(
                            TrackPoint(image.frame or 0, p.box, None, p.confidence, p.members)
                        )
                if track:
                    words.append(replace(word, frame=track[0].frame, track=tuple(track)))
            yield replace(result, words=tuple(words))


def _joined(segments: list[_Segment], frames: Mapping[float, ImageFile]) -> Iterator[Clip]:
    """Join segments if a frame of one lies within the other, or is also a frame of the other."""
    cuts = [(a + b) / 2 for a, b in pairwise(frames) if frames[a].shot != frames[b].shot]
    runs: list[list[_Segment]] = []
    last = end = -1.0
    for segment in sorted(segments, key=lambda segment: segment.start):
        is_apart = segment.start > last and segment.first > end
        if not runs or (is_apart and frames[segment.first] != frames[last]):
            runs.append([])
        runs[-1].append(segment)
        last, end = max(last, segment.last), max(end, segment.end)
    for run in runs:
        times = sorted({frames[time].seconds or 0 for s in run for time in s.times.values()})
        numbered = run[0].times if len(run) == 1 else dict(enumerate(times))
        images = [
            frames[t]._replace(frame=n) for n, t in numbered.items() if frames[t].seconds == t
        ]
        yield [result for segment in run for result in segment.moved_to(images, cuts)], images


def _seconds(image: ImageFile) -> float:
    return image.seconds or 0.0
