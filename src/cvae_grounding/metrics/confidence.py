"""Calibration of the confidences, and precision and coverage at each threshold."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from cvae_grounding.core.predictions import Predictions
from cvae_grounding.core.samples import Sample
from cvae_grounding.metrics.phrases import is_hit, match_phrases

THRESHOLDS = (0.0, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9)
_BINS = 10


def score_confidence(samples: Iterable[Sample], predictions: Predictions) -> dict[str, Any] | None:
    """What `confidence.json` holds, or None if no boxed word or phrase was given a box."""
    judged = [phrase for caption in match_phrases(samples, predictions) for phrase in caption]
    answered = [(p.predicted.confidence, is_hit(p)) for p in judged if p.predicted]
    if not answered:
        return None
    confidences, right = np.array(answered).T
    return {
        "boxed": len(judged),
        "calibration_error": calibration_error(confidences, right),
        "thresholds": [
            {
                "min_confidence": least,
                "coverage": float(kept.sum() / len(judged)),
                "precision": float(right[kept].mean()) if kept.any() else None,
            }
            for least, kept in zip(THRESHOLDS, confidences >= np.c_[list(THRESHOLDS)], strict=True)
        ],
    }


def calibration_error(confidences: np.ndarray, right: np.ndarray) -> float:
    """Expected calibration error, over ten bins of equal width."""
    bins = np.minimum(confidences * _BINS, _BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, confidences - right)).sum() / len(confidences))
