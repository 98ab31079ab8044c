"""Choosing a segment's frames and decoding them."""

import struct
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, takewhile
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from PIL import Image

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.colours import to_srgb
from cvae_grounding.core.io.extra import needing_extra
from cvae_grounding.core.io.files import require_file
from cvae_grounding.core.limits import check_picture

VIDEO_SUFFIXES = frozenset(
    """
    .3g2 .3gp .asf .avi .dv .f4v .flv .m2t .m2ts .m4v .mkv .mov .mp4 .mpeg .mpg .mts .mxf .ogv .qt
    .ts .vob .webm .wmv .y4m
    """.split()  # noqa: SIM905
)
"""In lower case."""

FrameRule = Literal["auto", "activitynet", "youcook2"]

# Seek to a frame more than this many seconds ahead. Decoding reaches a nearer one sooner.
_SEEK_BEYOND = 5.0
# Encoders start sound and picture up to this many seconds apart, without meaning a delay.
_SAME_START = 0.25
_SEGMENT_FRAMES = 10  # ActivityNet Entities', and the fewest of the rule `auto`
AUTO_FPS = 2  # enough to follow most things that move
_USUAL_RATE = 25  # frames a second; FFmpeg too assumes it where a file states none

_THUMBNAIL = {"width": 32, "height": 24, "format": "rgb24", "interpolation": "AREA"}
_CUT_MARGIN = 0.09  # by which a cut's mean pixel change, from 0 to 1, exceeds that of motion
_MOTION_FRAMES = 3  # motion is the largest change among so many, as some videos repeat each frame

_STATED_LENGTH = ("avi", "mov")  # these state the video stream's duration correctly
_GUESSED_LENGTH = ("mpeg", "mpegts")  # FFmpeg estimates the length of these
_DECODING_TIMES = ("avi", "asf")  # these record when a frame is decoded, not when it is shown

# By the signs of a display matrix's a, b, c and d, which move a pixel to (ax + cy, bx + dy).
_AS_SHOWN = {
    (-1, 0, 0, 1): Image.Transpose.FLIP_LEFT_RIGHT,
    (1, 0, 0, -1): Image.Transpose.FLIP_TOP_BOTTOM,
    (-1, 0, 0, -1): Image.Transpose.ROTATE_180,
    (0, -1, 1, 0): Image.Transpose.ROTATE_90,
    (0, 1, -1, 0): Image.Transpose.ROTATE_270,
    (0, 1, 1, 0): Image.Transpose.TRANSPOSE,
    (0, -1, -1, 0): Image.Transpose.TRANSVERSE,
}


class Frame(NamedTuple):
    """A decoded frame.

    Attributes:
        shot: The number of cuts since the first frame that was asked for.
        timestamp: The second at which it begins to show.
    """

    image: Image.Image
    shot: int
    timestamp: float


def frame_times(
    span: tuple[float, float], duration: float, rule: FrameRule, fps: float | None = None
) -> list[float]:
    """The seconds at which a segment's frames are taken. None lies past the video's `duration`."""
    start, end = span[0], min(span[1], duration)
    if fps is None and rule == "youcook2":  # frame f must stay that of second f
        times = middles(span, max(1, round(span[1] - start)))
        return [time for time in times if time < duration] or middles((start, end), 1)
    if fps is not None:
        count = max(1, round((end - start) * fps))
    else:
        count = max(_SEGMENT_FRAMES, round((end - start) * AUTO_FPS) if rule == "auto" else 0)
    return middles((start, end), count)


def middles(span: tuple[float, float], count: int) -> list[float]:
    """The midpoints of `count` equal parts of a span."""
    start, end = span
    return [start + (index + 0.5) * (end - start) / count for index in range(count)]


class _ShotCounter:
    """Counts cuts: frames that change the picture far more than the frames before them did."""

    def __init__(self) -> None:
        self.shot = 0
        self._last: np.ndarray | None = None
        self._changes: deque[float] = deque(maxlen=_MOTION_FRAMES)

    def see(self, frame: Any) -> bool:
        """Take the next frame, and tell whether it begins a new shot."""
        thumbnail, is_cut = frame.reformat(**_THUMBNAIL).to_ndarray() / 255, False
        if self._last is not None:
            change = float(np.abs(thumbnail - self._last).mean())
            is_cut = change > max(self._changes, default=0) + _CUT_MARGIN
            self._changes.append(change)
        self._last, self.shot = thumbnail, self.shot + is_cut
        return is_cut


class Video:
    """An open video file, for use in a `with` block. Times are seconds, as a player shows them.

    Attributes:
        start: When its first frame shows: 0, unless the sound begins earlier.
        duration: When its last frame ends.
        frame_rate: Its frames a second, on average.
    """

    def __init__(self, path: str | Path) -> None:
        with needing_extra():
            import av
        self.path = require_file(Path(path))
        self._errors = (av.FFmpegError, OSError)
        with self._decoding():
            # Whatever the file holds, FFmpeg is to open no URL.
            self._container = av.open(
                f"file:{self.path}",
                container_options={"protocol_whitelist": "file"},
                metadata_errors="ignore",
            )
        try:
            with self._decoding():
                self._describe()
        except InputError:
            self._container.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._container.close()

    def fractions(self, span: tuple[float, float]) -> tuple[float, float]:
        """A span's start and end as fractions of the duration."""
        return min(span[0] / self.duration, 1), min(span[1] / self.duration, 1)

    def frames(self, times: Iterable[float]) -> Iterator[Image.Image]:
        """The frame that is showing at each of the rising `times`; past the end, the last one."""
        return (frame.image for frame in self.frames_in_shots(times))

    def frames_in_shots(self, times: Iterable[float]) -> Iterator[Frame]:
        """As `frames`. The frames in between are searched for cuts too."""
        decoded: Iterator[tuple[float, Any]] = iter(())
        shown = coming = seen = None
        shots, reach = _ShotCounter(), _SEEK_BEYOND
        with self._decoding():
            for time in times:
                is_first = shown is None
                if shown is None or (coming is not None and time > coming[0] + reach):
                    shown, decoded = self._seek(time)
                    reach = max(reach, time - shown[0])  # keyframes can be minutes apart
                    coming = next(decoded, None)
                while coming is not None and coming[0] <= time + 1e-6:
                    shown, coming = coming, next(decoded, None)
                    if not is_first and coming is not None and coming[0] <= time + 1e-6:
                        shots.see(shown[1])
                if coming is None and shown[0] < min(time, self.duration) - _SEEK_BEYOND:
                    raise self._unreadable(f"its frames stop at {shown[0]:.1f} s")
                if shown is not seen:
                    shots.see((seen := shown)[1])
                yield Frame(self._as_shown(shown[1]), shots.shot, shown[0])

    def cuts(self, span: tuple[float, float]) -> list[float]:
        """The times within a span at which a new shot begins."""
        with self._decoding():
            shots, (first, later) = _ShotCounter(), self._seek(span[0])
            frames = takewhile(lambda timed: timed[0] < span[1], chain([first], later))
            return [time for time, frame in frames if shots.see(frame) and time > span[0]]

    def _describe(self) -> None:
        stream: Any = self._container.streams.best("video")
        if stream is None or stream.codec_context is None:
            raise self._unreadable("it has no video stream in a known codec")
        check_picture((stream.width, stream.height), self.path)
        stream.thread_type = "AUTO"
        self._stream, self._format = stream, self._container.format.name.partition(",")[0]
        self.frame_rate = float(stream.average_rate or stream.guessed_rate or _USUAL_RATE)
        self._transfer = stream.codec_context.color_trc
        pixel_aspect = stream.sample_aspect_ratio or 1
        self._size = max(1, round(stream.width * pixel_aspect)), stream.height
        check_picture(self._size, self.path)
        self._origin, self.start = stream.start_time or 0, 0.0
        if self._container.start_time is not None:
            wait = float(self._origin * stream.time_base) - self._container.start_time / 1e6
            self.start = wait if wait > _SAME_START else 0.0
        # With B-frames, such a format's presentation times are FFmpeg's guesses, and out of order.
        self._by_decoding_time = (
            self._format in _DECODING_TIMES and stream.codec_context.has_b_frames
        )
        if self._by_decoding_time:
            self._first_decoded = next((tick for tick, _ in self._decode()), 0)
        stated = stream.duration if self._format in _STATED_LENGTH else None
        self.duration: float = self._seconds(stated or self._measure())
        if self.duration <= self.start:
            raise self._unreadable("it has no timed frames")

    def _seconds(self, ticks: int) -> float:
        """The time that lies `ticks` after the first frame."""
        return self.start + float(ticks * self._stream.time_base)

    def _measure(self) -> int:
        """The video stream's duration in ticks. The container's is that of its longest stream."""
        stream, stated = self._stream, (self._container.duration or 0) / 1e6
        ends: dict[int, float] = {}
        rate = stream.average_rate or stream.guessed_rate
        lengths = {stream.index: 1 / rate / stream.time_base if rate else 0}  # of a packet
        # To spare reading the whole file, try its end first. That must hold a keyframe.
        keyframe = False
        for start in (stated - _SEEK_BEYOND, stated - 6 * _SEEK_BEYOND, -1):
            with suppress(*self._errors):
                self._jump(start)
                for packet in self._container.demux():
                    if packet.pts is not None:
                        index = packet.stream.index
                        ticks = packet.pts + (packet.duration or lengths.get(index, 0))
                        end = float(ticks * packet.time_base)
                        ends[index] = max(ends.get(index, end), end)
                        keyframe |= index == stream.index and packet.is_keyframe
            if keyframe:
                break
        cut_short = max(ends.values(), default=0) < stated - _SEEK_BEYOND
        if cut_short and self._format not in _GUESSED_LENGTH:
            return round(stated / stream.time_base)  # so that `frames` refuses what is missing
        return round(ends.get(stream.index, 0) / stream.time_base) - self._origin

    def _jump(self, time: float) -> None:
        """Go to a keyframe near `time`."""
        tick = self._origin + int(max(time - self.start, -1) / self._stream.time_base)
        self._container.seek(tick if self._origin < 0 else max(tick, 0), stream=self._stream)

    def _decode(self) -> Iterator[tuple[int, Any]]:
        """The frames from here on, in the order in which they are shown, each with its tick."""
        frames = self._container.decode(self._stream)
        if not self._by_decoding_time:
            yield from ((frame.pts, frame) for frame in frames if frame.pts is not None)
            return
        # A frame's `dts` is that of the packet on which the decoder emitted it, so it is late by a
        # constant. The last few frames are emitted after the last packet, and have none.
        tick, step = None, 1
        for frame in frames:
            if frame.dts is not None:
                tick, step = frame.dts, step if tick is None else frame.dts - tick
            elif tick is not None:
                tick += step
            if tick is not None:
                yield tick, frame

    def _as_shown(self, frame: Any) -> Image.Image:
        """In sRGB with square pixels, and turned or mirrored as the file asks.

        A recorded call may change its size midway. All frames get the size that it begins with.
        """
        image = to_srgb(frame, self._transfer)
        if image.size != self._size:
            image = image.resize(self._size, Image.Resampling.BICUBIC)
        if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
            return image
        a, b, _, c, d = ((n > 0) - (n < 0) for n in struct.unpack_from("5i", bytes(matrix)))
        if (turn := _AS_SHOWN.get((a, b, c, d))) is not None:
            return image.transpose(turn)
        return image.rotate(frame.rotation, expand=True)

    def _seek(self, time: float) -> tuple[tuple[float, Any], Iterator[tuple[float, Any]]]:
        """A frame at or before `time`, or else the very first, and the frames that follow it."""
        # MPEG streams have no index, so a seek in them can land late.
        origin = self._first_decoded if self._by_decoding_time else self._origin
        for start in (time, time - _SEEK_BEYOND, time - 6 * _SEEK_BEYOND, -1):
            self._jump(start)
            decoded = ((self._seconds(tick - origin), frame) for tick, frame in self._decode())
            first = next(decoded, None)
            if first is not None and (first[0] <= time or start < 0):
                return first, decoded
        raise self._unreadable("no frame could be decoded")

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            yield
        except self._errors as error:
            raise self._unreadable(getattr(error, "strerror", None) or str(error)) from None

    def _unreadable(self, cause: str) -> InputError:
        return InputError(
            f"{self.path}: cannot be read as a video ({cause}). Copy or convert it again."
        )
