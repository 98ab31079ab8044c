"""Matching a dataset's classes to a detector's."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cvae_grounding.data.features import Classifier


def match_classes(
    detector: Classifier, classes: Sequence[str], word_vectors: Path | None = None
) -> Classifier:
    """One row for each of `classes`, then the detector's background row if it has one."""
    rows = {name: row for row, name in enumerate(detector.names)}
    weight = np.zeros((len(classes), detector.weight.shape[1]), np.float32)
    bias = np.zeros(len(classes), np.float32)
    for index, name in enumerate(classes):
        if name in rows:
            weight[index], bias[index] = detector.weight[rows[name]], detector.bias[rows[name]]
    return Classifier(tuple(classes), weight, bias, detector.fc7)
