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
