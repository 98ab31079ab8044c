"""The pictures behind a result, which are opened only when it is drawn."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from PIL import Image

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.pictures import open_picture
from cvae_grounding.core.io.videos import Video, middles
from cvae_grounding.core.timing import Timing
from cvae_grounding.features.sample import Features

log = logging.getLogger(__name__)

_KEPT = (1024, 1024)  # nothing is drawn larger
_BLANK = "#e9e9ec"


@dataclass(frozen=True)
class Moment:
    """A frame of a video file."""

    path: Path
    seconds: float


Still = Image.Image | Path | Moment | None


class Frames:
    """What each frame shows. One that is absent or unreadable is drawn blank.

    Attributes:
        timing: When each is shown, if that is known.
        span: The segment's start and end in seconds, if the frames are a video file's.
    """

    def __init__(
        self,
        stills: Sequence[Still] = (),
        timing: Timing | None = None,
        span: tuple[float, float] | None = None,
    ) -> None:
        self._stills, self.timing, self.span = dict(enumerate(stills)), timing, span
        self._opened: dict[int, Image.Image | None] = {}

    @classmethod
    def of_video(cls, path: Path, features: Features) -> Self:
        """Features that do not say when their frames are shown have them evenly spread."""
        start, end = (0, 1) if features.position is None else features.position[2:].tolist()
        with Video(path) as video:
            span, count = (start * video.duration, end * video.duration), features.frame_count
            even = Timing(tuple(middles(span, count)), (0,) * count, video.frame_rate)
        timing = features.timing or even
        return cls([Moment(path, time) for time in timing.seconds], timing, span)

    def unopened(self) -> Self:
        """The same, without the pictures that it has opened."""
        return type(self)(list(self._stills.values()), self.timing, self.span)

    def __bool__(self) -> bool:
        return any(still is not None for still in self._stills.values())

    @property
    def file(self) -> Path | None:
        """The one picture or video file that they all come from, if there is one."""
        files = [s.path if isinstance(s, Moment) else s for s in self._stills.values()]
        first = next(iter(files), None)
        return first if isinstance(first, Path) and all(f == first for f in files) else None

    def seconds(self, frame: int) -> float | None:
        """The frame's time in its video, if that is known."""
        return self.timing.seconds[frame] if self.timing else None

    def name(self, frame: int) -> str:
        seconds = self.seconds(frame)
        return f"frame {frame}" + ("" if seconds is None else f", {seconds:.1f} s")

    def picture(self, frame: int, size: tuple[int, int]) -> Image.Image:
        """A copy stretched to `size`, so that boxes fit whatever shape the file was saved in."""
        if frame not in self._opened:
            self._opened[frame] = _open(self._stills.get(frame))
        if (picture := self._opened[frame]) is None:
            return Image.new("RGB", size, _BLANK)
        return picture.resize(size, Image.Resampling.BICUBIC)


def fit(size: tuple[int, int], within: tuple[int, int]) -> tuple[int, int]:
    """The largest size of the same shape that fits `within`."""
    scale = min(within[0] / size[0], within[1] / size[1])
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def _open(still: Still) -> Image.Image | None:
    try:
        if isinstance(still, Moment):
            with Video(still.path) as video:
                (still,) = video.frames([still.seconds])
        elif isinstance(still, Path):
            still = open_picture(still)
    except InputError as error:
        log.warning(f"{error} Its boxes are drawn on a blank.")
        return None
    if still is not None and max(still.size) > max(_KEPT):
        return still.resize(fit(still.size, _KEPT), reducing_gap=3)
    return still
