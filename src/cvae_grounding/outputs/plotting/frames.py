"""The pictures behind a result, which are opened only when it is drawn."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from PIL import Image

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.pictures import open_picture
from cvae_grounding.core.io.videos import VIDEO_SUFFIXES, Video, middles
from cvae_grounding.core.segments import Span
from cvae_grounding.core.timing import Timing

if TYPE_CHECKING:
    from cvae_grounding.features.sample import Features

log = logging.getLogger(__name__)

_LARGEST = (1024, 1024)  # nothing is drawn larger
_BLANK = "#e9e9ec"


@dataclass(eq=False)
class Frames:
    """What each frame shows: one of `stills`, or `video` at its time. Failing both, a blank.

    Attributes:
        timing: Each frame's time and shot, if the features have them.
        span: The segment's start and end in `video`.
        times: By frame, its seconds. The default is those of `timing`.
    """

    stills: Sequence[Image.Image | Path | None] = ()
    timing: Timing | None = None
    span: Span | None = None
    video: Path | None = None
    times: Mapping[int, float | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.times = self.times or dict(enumerate(self.timing.seconds if self.timing else ()))
        self._opened: dict[int, Image.Image | None] = {}

    @classmethod
    def of_video(cls, path: Path, features: "Features") -> Self:
        """If the features have no timing, their frames are taken to be evenly spread."""
        start, end = (0, 1) if features.position is None else features.position[2:].tolist()
        with Video(path) as video:
            span, count = (start * video.duration, end * video.duration), features.frame_count
            even = Timing(tuple(middles(span, count)), (0,) * count, video.frame_rate)
        return cls((), features.timing or even, span, path)

    @classmethod
    def of_file(cls, name: str | None, times: Mapping[int, float | None]) -> Self:
        """Of the picture or video that a line of `predictions.jsonl` names."""
        if name and Path(name).suffix.lower() in VIDEO_SUFFIXES:
            return cls(video=Path(name), times=times)
        return cls([Path(name)] if name else (), times=times)

    def unopened(self) -> Self:
        """A copy without the cache of opened pictures."""
        return replace(self)

    def __bool__(self) -> bool:
        return any(source is not None for source in (self.video, *self.stills))

    @property
    def file(self) -> Path | None:
        """The one picture or video file that all frames come from, if there is one."""
        only = self.stills[0] if len(self.stills) == 1 else self.video
        return only if isinstance(only, Path) else None

    def picture(self, frame: int, size: tuple[int, int]) -> Image.Image:
        """A copy stretched to `size`, so that boxes fit whatever shape the file was saved in."""
        if frame not in self._opened:
            self._opened[frame] = self._open(frame)
        if (picture := self._opened[frame]) is None:
            return Image.new("RGB", size, _BLANK)
        return picture.resize(size, Image.Resampling.BICUBIC)

    def _open(self, frame: int) -> Image.Image | None:
        still = self.stills[frame] if frame < len(self.stills) else None
        try:
            if self.video and (seconds := self.times.get(frame)) is not None:
                with Video(self.video) as video:
                    (still,) = video.frames([seconds])
            elif isinstance(still, Path):
                still = open_picture(still)
        except InputError as error:
            log.warning(f"{error} Its boxes are drawn on a blank.")
            return None
        assert not isinstance(still, Path)
        if still is not None and max(still.size) > max(_LARGEST):
            return still.resize(fit(still.size, _LARGEST), reducing_gap=3)
        return still


def fit(size: tuple[int, int], within: tuple[int, int]) -> tuple[int, int]:
    """The largest size of the same shape that fits `within`."""
    scale = min(within[0] / size[0], within[1] / size[1])
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))
