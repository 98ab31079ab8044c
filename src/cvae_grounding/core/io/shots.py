"""Finding the cuts between a video's shots."""

from collections import deque
from typing import Any

import numpy as np

_THUMBNAIL = {"width": 32, "height": 24, "format": "rgb24", "interpolation": "AREA"}
_SUDDEN = 0.09  # of the range from black to white: how much more a cut changes than motion did
_MOTION_FRAMES = 3  # motion is the most change among so many, as some videos repeat each frame


class ShotCounter:
    """Sees decoded frames in order. A cut changes the picture far more than the frames before.

    Attributes:
        shot: How many cuts it has seen.
    """

    def __init__(self) -> None:
        self.shot = 0
        self._last: np.ndarray | None = None
        self._changes: deque[float] = deque(maxlen=_MOTION_FRAMES)

    def see(self, frame: Any) -> None:
        thumbnail = frame.reformat(**_THUMBNAIL).to_ndarray() / 255
        if self._last is not None:
            change = float(np.abs(thumbnail - self._last).mean())
            self.shot += change > max(self._changes, default=0) + _SUDDEN
            self._changes.append(change)
        self._last = thumbnail
