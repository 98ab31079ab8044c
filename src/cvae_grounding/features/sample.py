"""The pre-extracted features of a picture or segment, wherever they are kept."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cvae_grounding.core.errors import InputError


@dataclass(frozen=True)
class Features:
    """One picture or segment, without padding. Feature arrays are float16 or float32.

    Attributes:
        size: Width and height of the picture that the boxes refer to.
        boxes: (M, 4) x1, y1, x2, y2 in 0-based pixels, both ends included.
        regions: (M, D) region features.
        scores: (M,) detector confidence.
        global_feature: (G,) feature of the whole picture or segment.
        grid: (L, E) grid cells, or a video's frame features.
        frames: (M,) each region's frame; None in a picture.
        frame_count: The segment's frames, counting those without a region.
        position: (4,) segment index, segments in the video, and start and end as fractions.
    """

    size: tuple[int, int]
    boxes: np.ndarray
    regions: np.ndarray
    scores: np.ndarray | None = None
    global_feature: np.ndarray | None = None
    grid: np.ndarray | None = None
    frames: np.ndarray | None = None
    frame_count: int = 1
    position: np.ndarray | None = None

    def select(self, keep: np.ndarray) -> "Features":
        """Only the regions that `keep`, a mask or a list of indices, picks."""
        return replace(
            self,
            boxes=self.boxes[keep],
            regions=self.regions[keep],
            scores=None if self.scores is None else self.scores[keep],
            frames=None if self.frames is None else self.frames[keep],
        )

    def confident(self, threshold: float | None) -> "Features":
        """Only the regions scoring above `threshold`, or the best one if none does."""
        if threshold is None or self.scores is None:
            return self
        keep = self.scores > threshold
        keep[self.scores.argmax()] = True
        return self if keep.all() else self.select(keep)

    def resized(self, size: tuple[int, int]) -> "Features":
        """With the boxes moved to a picture of another size."""
        if size == self.size:
            return self
        scale = np.tile(np.divide(size, self.size), 2)
        outer_edge = np.array([0, 0, 1, 1])  # a box ends where its last pixel does
        boxes = (self.boxes + outer_edge) * scale - outer_edge
        return replace(self, size=size, boxes=boxes.astype(np.float32))


@dataclass(frozen=True)
class Classifier:
    """A detector's class layer: `logits = hidden @ weight.T + bias`.

    Attributes:
        names: The class of each row. One name may list synonyms, separated by commas.
        weight: (C, D), or (C, H) after fc7.
        bias: (C,).
        fc7: Weight (H, D) and bias (H,) if `hidden` is `relu(fc7(regions))`; None if it is the
            stored regions themselves.
    """

    names: tuple[str, ...]
    weight: np.ndarray
    bias: np.ndarray
    fc7: tuple[np.ndarray, np.ndarray] | None = None


BACKGROUND = "__background__"
"""The name of a classifier's background row, where it has one."""


def require_finite(features: Features, path: Path, sample_id: str) -> Features:
    """Return `features` if they have a region and hold no NaN or infinity."""
    if not len(features.regions):
        raise InputError(f"{path}: {sample_id!r} has no regions. Extract it again or remove it.")
    for name, values in vars(features).items():
        if isinstance(values, np.ndarray) and values.size and not _is_finite(values):
            raise InputError(
                f"{path}: the {name} of {sample_id!r} hold NaN or infinity. "
                "Extract that sample again; use float32 if its values exceed 65504."
            )
    return features


def _is_finite(values: np.ndarray) -> bool:
    if values.dtype == np.float16:  # NumPy's own test is many times slower for this type
        highest = values.view(np.uint16).max()  # a negative number's, if there is one
        return bool(highest < 0x7C00 or (highest < 0xFC00 and values.view(np.int16).max() < 0x7C00))
    return bool(np.isfinite(values).all())
