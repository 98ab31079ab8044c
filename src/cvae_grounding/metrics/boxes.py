"""When a predicted box hits a true one."""

from collections.abc import Sequence

import numpy as np

from cvae_grounding.core.predictions import GroundedWord
from cvae_grounding.core.samples import Box, Mention

HIT_ABOVE = 0.5
"""The IoU that a word's box must exceed."""

NO_BOX: Box = (0.0, 0.0, 0.0, 0.0)
"""Stands for a frame without a prediction. Being one pixel, it hits no word."""


def shared_area(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The pixels that (..., 4) boxes with inclusive corners have in common."""
    # NumPy is slow along an axis of two, so each side is worked out by itself.
    width, height = (
        np.minimum(a[..., x + 2], b[..., x + 2]) - np.maximum(a[..., x], b[..., x]) + 1
        for x in (0, 1)
    )
    return np.maximum(width, 0) * np.maximum(height, 0)


def iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Intersection over union of (..., 4) boxes with inclusive corners, in their own precision."""
    with np.errstate(all="ignore"):
        overlap = shared_area(a, b)
        share = overlap / (_area(a) + _area(b) - overlap)
        return np.where(np.isnan(share), 0, share)[()]


def _area(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., 2] - boxes[..., 0] + 1) * (boxes[..., 3] - boxes[..., 1] + 1)


def entity_iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """IoU as Flickr30k and ActivityNet Entities have it: float32, and 0 for a one-pixel box."""
    a, b = a.astype(np.float32), b.astype(np.float32)
    return np.where((_sides(a) == 1).all(-1) | (_sides(b) == 1).all(-1), 0, iou(a, b))


def track_of(word: GroundedWord) -> tuple[tuple[int, Box], ...]:
    """A word's (frame, box) pairs. In a picture there is one, on frame 0."""
    return word.track or ((word.frame, word.box),)


def boxes_by_frame(word: GroundedWord, frames: int) -> list[Box]:
    """A word's box on each of the first `frames` frames, or `NO_BOX`."""
    track = dict(track_of(word))
    return [as_box(track.get(frame, NO_BOX)) for frame in range(frames)]


def word_hits(pairs: Sequence[tuple[Mention, GroundedWord]]) -> list[bool]:
    """For each pair, whether the word has IoU > 0.5 with any true box, on that box's frame."""
    return [overlap > HIT_ABOVE for overlap in word_overlaps(pairs)]


def word_overlaps(pairs: Sequence[tuple[Mention, GroundedWord]]) -> list[float]:
    """For each pair, the word's largest IoU with a true box, on that box's frame."""
    owners, true, predicted = [], [], []
    for index, (mention, word) in enumerate(pairs):
        track = dict(track_of(word))
        for box, frame in zip(mention.boxes, mention.frames, strict=True):
            owners.append(index)
            true.append(box)
            predicted.append(track.get(frame, NO_BOX))
    largest = np.zeros(len(pairs))
    np.maximum.at(largest, np.array(owners, int), entity_iou(as_array(predicted), as_array(true)))
    return largest.tolist()


def as_array(boxes: Sequence[Box]) -> np.ndarray:
    return np.array(boxes, np.float64).reshape(-1, 4)


def as_box(corners: Sequence[float] | np.ndarray) -> Box:
    x1, y1, x2, y2 = corners
    return float(x1), float(y1), float(x2), float(y2)


def _sides(boxes: np.ndarray) -> np.ndarray:
    return boxes[..., 2:] - boxes[..., :2] + 1
