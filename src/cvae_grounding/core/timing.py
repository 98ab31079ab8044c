"""Where a segment's extracted frames lie in its video."""

from typing import NamedTuple


class Timing(NamedTuple):
    """When each extracted frame is shown, and in which shot.

    Attributes:
        seconds: Each frame's time in the video, rising.
        shots: Each frame's shot. The number rises at every cut.
        frame_rate: The video's own frames a second, on average.
    """

    seconds: tuple[float, ...]
    shots: tuple[int, ...]
    frame_rate: float


class Instant(NamedTuple):
    """A moment of a video: in seconds or, if `is_frame`, as the number of its own frame from 0."""

    value: float
    is_frame: bool = False

    def time(self, frame_rate: float) -> float:
        """In seconds. That of a frame is the middle of the while for which it is shown."""
        return (self.value + 0.5) / frame_rate if self.is_frame else self.value


UNSTATED = Instant(-1)
"""That of a box which names neither a moment nor a frame."""
