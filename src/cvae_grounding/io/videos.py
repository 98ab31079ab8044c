"""Choosing a segment's frames and decoding them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import TracebackType
from typing import Any, Literal, Self

from PIL import Image

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.limits import check_picture
from cvae_grounding.io.extra import needing_extra
from cvae_grounding.io.files import require_file

VIDEO_SUFFIXES = frozenset(
    ".3gp .avi .flv .m4v .mkv .mov .mp4 .mpeg .mpg .mts .ogv .webm .wmv".split()  # noqa: SIM905
)
"""In lower case."""

FrameRule = Literal["activitynet", "youcook2"]

# Seek to a frame more than this many seconds ahead. Decoding reaches a nearer one sooner.
_SEEK_BEYOND = 5.0


def frame_times(span: tuple[float, float], rule: FrameRule) -> list[float]:
    """The middles of equal parts of a span: 10 parts for ActivityNet, one a second for YouCook2."""
    return middles(span, 10 if rule == "activitynet" else max(1, round(span[1] - span[0])))


def middles(span: tuple[float, float], count: int) -> list[float]:
    start, end = span
    return [start + (index + 0.5) * (end - start) / count for index in range(count)]


class Video:
    """An open video file, for use in a `with` block. Times are seconds from its first frame.

    Attributes:
        duration: Its length.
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

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._container.close()

    def fractions(self, span: tuple[float, float]) -> tuple[float, float]:
        """A span's start and end as fractions of the duration."""
        return min(span[0] / self.duration, 1), min(span[1] / self.duration, 1)

    def frames(self, times: Sequence[float]) -> Iterator[Image.Image]:
        """The upright frame on show at each of the rising `times`; past the end, the last one."""
        decoded: Iterator[tuple[float, Any]] = iter(())
        shown = coming = None
        with self._decoding():
            for time in times:
                if shown is None or (coming is not None and time > coming[0] + _SEEK_BEYOND):
                    shown, decoded = self._seek(time)
                    coming = next(decoded, None)
                while coming is not None and coming[0] <= time + 1e-6:
                    shown, coming = coming, next(decoded, None)
                if coming is None and shown[0] < min(time, self.duration) - _SEEK_BEYOND:
                    raise self._unreadable(f"its frames stop at {shown[0]:.1f} s")
                yield shown[1].to_image().rotate(shown[1].rotation, expand=True)

    def _describe(self) -> None:
        stream: Any = self._container.streams.best("video")
        if stream is None or stream.codec_context is None:
            raise self._unreadable("it has no video stream in a known codec")
        check_picture((stream.width, stream.height), self.path)
        stream.thread_type = "AUTO"
        self._stream, self._origin = stream, stream.start_time or 0
        ticks = stream.duration
        # A browser's recording states no duration, and for an MPEG stream FFmpeg only guesses it.
        if not (ticks or self._container.duration) or self._container.format.name == "mpeg":
            packets = (p for p in self._container.demux(stream) if p.pts is not None)
            ticks = max((p.pts + (p.duration or 0) - self._origin for p in packets), default=0)
        self.duration: float = (
            float(ticks * stream.time_base) if ticks else (self._container.duration or 0) / 1e6
        )
        if self.duration <= 0:
            raise self._unreadable("it has no timed frames")

    def _seek(self, time: float) -> tuple[tuple[float, Any], Iterator[tuple[float, Any]]]:
        """A frame at or before `time`, or else the very first, and the frames that follow it."""
        # MPEG streams have no index, so a seek in them can land late.
        for start in (time, time - _SEEK_BEYOND, time - 6 * _SEEK_BEYOND, -1):
            tick = self._origin + int(max(start, -1) / self._stream.time_base)
            self._container.seek(max(tick, min(self._origin, 0)), stream=self._stream)
            decoded = (
                (float((frame.pts - self._origin) * self._stream.time_base), frame)
                for frame in self._container.decode(self._stream)
                if frame.pts is not None
            )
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
