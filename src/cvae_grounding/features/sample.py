"""The pre-extracted features of a picture or segment, wherever they are kept."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cvae_grounding.core.arrays import to_array
from cvae_grounding.core.errors import InputError
from cvae_grounding.core.layout import FeatureLayout
from cvae_grounding.core.limits import check_regions
from cvae_grounding.core.timing import Timing

_BY_REGION = ("boxes", "regions", "scores", "frames")
# The bit patterns of ±infinity in float16. Those of the NaNs of each sign are larger.
_FLOAT16_INFINITY, _FLOAT16_MINUS_INFINITY = 0x7C00, 0xFC00


@dataclass(frozen=True)
class Features:
    """One picture or segment, without padding. Tensors and lists become NumPy arrays.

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
        appearance: (M, A) what each region looks like, from an image-text model. A picture may have
            it for its first regions only.
        global_appearance: (A,) the same of the whole. It comes with `appearance`.
        timing: When each frame is shown, and in which shot, where that is known.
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
    appearance: np.ndarray | None = None
    global_appearance: np.ndarray | None = None
    timing: Timing | None = None

    def __post_init__(self) -> None:
        for name, values in vars(self).items():
            if values is not None and name not in ("size", "frame_count", "timing"):
                object.__setattr__(self, name, to_array(values))

    @property
    def layout(self) -> FeatureLayout:
        """The parts that it has, and their widths."""
        return FeatureLayout(
            region_width=self.regions.shape[-1],
            global_width=0 if self.global_feature is None else self.global_feature.shape[-1],
            grid_width=0 if self.grid is None else self.grid.shape[-1],
            video=self.frames is not None,
            positions=self.position is not None,
            appearance_width=0 if self.appearance is None else self.appearance.shape[-1],
        )

    def select(self, keep: np.ndarray) -> "Features":
        """Only the regions that `keep`, a mask or a list of indices, picks."""
        parts = {name: getattr(self, name) for name in _BY_REGION}
        chosen = {name: a[keep] for name, a in parts.items() if a is not None}
        if self.appearance is not None:
            rows = np.arange(len(self.boxes))[keep]
            chosen["appearance"] = self.appearance[rows[rows < len(self.appearance)]]
        return replace(self, **chosen)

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

    def __post_init__(self) -> None:
        object.__setattr__(self, "weight", to_array(self.weight))
        object.__setattr__(self, "bias", to_array(self.bias))
        if self.fc7 is not None:
            object.__setattr__(self, "fc7", tuple(map(to_array, self.fc7)))


BACKGROUND = "__background__"
"""The name of a classifier's background row, where it has one."""


def require_usable(features: Features, where: str) -> Features:
    """Return features that a user made, if their parts fit together. `where` starts an error."""
    if features.regions.ndim != 2:
        raise InputError(
            f"{where}: its regions have shape {features.regions.shape}. Give one row a region."
        )
    count, whole = len(features.regions), features.global_appearance
    check_regions(count, where)
    if (features.appearance is None) != (whole is None):
        raise InputError(f"{where}: has appearance or global_appearance. Give both or neither.")
    for name, axes in {"global_feature": 1, "grid": 2, "position": 1, "appearance": 2}.items():
        if (values := getattr(features, name)) is not None and values.ndim != axes:
            raise InputError(f"{where}: its {name} has {values.ndim} axes. Give it {axes}.")
    rows = {"boxes": (4,), "scores": (), "frames": (), "appearance": getattr(whole, "shape", ())}
    for name, row in rows.items():
        if (values := getattr(features, name)) is None:
            continue
        may_be_fewer = name == "appearance" and features.frames is None and len(values)
        if values.shape != (min(count, len(values)) if may_be_fewer else count, *row):
            raise InputError(
                f"{where}: has {count} regions, but {name} of shape {values.shape}. "
                f"Give them the shape {(count, *row)}."
            )
    if len(features.size) != 2 or min(features.size) <= 0:
        raise InputError(f"{where}: its size is {features.size}. Give its width and height.")
    return require_finite(features, where, "the sample")


def require_finite(features: Features, path: Path | str, sample_id: str) -> Features:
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
    if values.dtype != np.float16:
        return bool(np.isfinite(values).all())
    # For float16, comparing the bits is many times faster than NumPy's own test. Read as unsigned,
    # negative numbers are the largest; read as signed, positive ones are.
    unsigned = values.view(np.uint16).max()
    if unsigned < _FLOAT16_INFINITY:  # all are positive, and finite
        return True
    return bool(
        unsigned < _FLOAT16_MINUS_INFINITY and values.view(np.int16).max() < _FLOAT16_INFINITY
    )
