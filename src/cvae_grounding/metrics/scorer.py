"""What differs between benchmarks at scoring time."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from torchmetrics import Metric

from cvae_grounding.core.predictions import GroundedSentence, Predictions
from cvae_grounding.core.samples import Sample
from cvae_grounding.metrics.misses import Outcome


class Scorer(ABC):
    """The scoring rules and official files of one split.

    The metrics that it makes behave as `metrics/metric.py` describes.

    Args:
        samples: The whole split. A sample that gets no prediction counts as the benchmark says.
    """

    def __init__(self, samples: Sequence[Sample]) -> None:
        self.samples = {sample.id: sample for sample in samples}

    @property
    def has_boxes(self) -> bool:
        """Whether grounding can be scored here."""
        return any(
            mention.boxes
            for sample in self.samples.values()
            for sentence in sample.sentences
            for mention in sentence.mentions
        )

    @property
    def has_captions(self) -> bool:
        return any(sample.sentences for sample in self.samples.values())

    def restricted(self, ids: Collection[str]) -> Self:
        """The same rules, as if the split held only these samples."""
        part = copy(self)
        part.samples = {name: sample for name, sample in self.samples.items() if name in ids}
        return part

    def as_annotated(self, samples: Sequence[Sample]) -> Self:
        """The same rules, without mentions in those sentences to which `samples` give none."""
        bare, annotated = copy(self), {sample.id: sample.sentences for sample in samples}
        bare.samples = {}
        for name, sample in self.samples.items():
            pairs = zip(sample.sentences, annotated.get(name, sample.sentences), strict=True)
            sentences = (own if read.mentions else replace(own, mentions=()) for own, read in pairs)
            bare.samples[name] = replace(sample, sentences=tuple(sentences))
        return bare

    def score_given(self, given: Predictions) -> dict[str, float]:
        """Scores for grounding the given captions, the benchmark's headline first."""
        return _score(self.localisation(sync_on_compute=False), given)

    def score_generated(self, generated: Predictions) -> dict[str, float]:
        """Scores for the boxes of generated captions, if the benchmark has any."""
        return _score(self.generation(sync_on_compute=False), generated)

    def score_captions(
        self, generated: Predictions, official: bool = False, spice: bool = False
    ) -> dict[str, float]:
        """Scores for the text of generated captions, if there are reference captions."""
        return _score(self.captions(official, spice, sync_on_compute=False), generated)

    @abstractmethod
    def localisation(self, **kwargs: Any) -> Metric:
        """Scores for grounding the given captions, the benchmark's headline first."""

    @abstractmethod
    def generation(self, **kwargs: Any) -> Metric | None:
        """Scores for the boxes of generated captions; None if the benchmark has none."""

    @abstractmethod
    def captions(self, official: bool = False, spice: bool = False, **kwargs: Any) -> Metric | None:
        """Scores for the text of generated captions; None without reference captions.

        Args:
            official: Add PTB tokenising and METEOR, which need Java.
            spice: Add SPICE.
        """

    @abstractmethod
    def best_proposals(
        self, sample_id: str, boxes: np.ndarray, frames: np.ndarray
    ) -> list[GroundedSentence]:
        """The choice among proposals, (M, 4) and (M,), whose score is the upper bound."""

    @abstractmethod
    def per_class(self, given: Predictions) -> dict[str, tuple[int, int]]:
        """Hits and outcomes of the headline localisation score, by class."""

    @abstractmethod
    def outcomes(self, given: Predictions) -> Iterator[Outcome]:
        """Each of those outcomes, in an order that does not depend on the predictions."""

    @abstractmethod
    def write(self, folder: Path, given: Predictions, generated: Predictions) -> list[Path]:
        """Write the benchmark's submission files, and return their paths."""


def _score(metric: Metric | None, predictions: Predictions) -> dict[str, float]:
    if metric is None:
        return {}
    metric.update(predictions)
    return {name: float(value) for name, value in metric.compute().items()}
