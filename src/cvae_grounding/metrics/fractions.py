"""Refusing boxes that are given as fractions of the picture, which would all score 0."""

from collections.abc import Iterable, Sequence

import numpy as np

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.samples import Box, Sample

_LARGEST_FRACTION = 1.1  # annotators overshoot the edge a little
_MOST_BY_CHANCE = 0.1  # the share of boxes that may really lie within the first pixel


def true_boxes(samples: Iterable[Sample]) -> list[Box]:
    sentences = (sentence for sample in samples for sentence in sample.sentences)
    return [box for sentence in sentences for mention in sentence.mentions for box in mention.boxes]


def refuse_fractions(boxes: Sequence[Box] | np.ndarray, what: str) -> None:
    """`what` names the file and its boxes. A box of zeros stands for none, and does not count."""
    largest = np.abs(np.reshape(boxes, (-1, 4))).max(1)
    largest = largest[largest > 0]
    if (largest <= _LARGEST_FRACTION).sum() > _MOST_BY_CHANCE * len(largest):
        raise InputError(
            f"{what} look like fractions of the picture, not pixels, so they cannot be hits. "
            "Multiply them by the picture's width and height."
        )
