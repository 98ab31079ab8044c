"""What the scorers of Flickr30k Entities and ActivityNet Entities share."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from torchmetrics import Metric

from cvae_grounding.core.predictions import GroundedSentence, Predictions
from cvae_grounding.core.samples import Sample
from cvae_grounding.metrics.captions import texts_of
from cvae_grounding.metrics.localisation import Localisation, best_proposals
from cvae_grounding.metrics.metric import GroundingAccuracy
from cvae_grounding.metrics.misses import Outcome
from cvae_grounding.metrics.scorer import Scorer
from cvae_grounding.metrics.submissions import Mode


class EntitiesScorer(Scorer):
    def __init__(self, samples: Sequence[Sample], lemmas: Mapping[str, str] | None) -> None:
        super().__init__(samples)
        self.lemmas = lemmas

    def localisation(self, **kwargs: Any) -> Metric:
        return GroundingAccuracy(self.samples.values(), **kwargs)

    def best_proposals(
        self, sample_id: str, boxes: np.ndarray, frames: np.ndarray
    ) -> list[GroundedSentence]:
        return best_proposals(self.samples[sample_id], boxes, frames)

    def per_class(self, given: Predictions) -> dict[str, tuple[int, int]]:
        rule = Localisation(self.samples)
        return rule.per_class(rule.judge(given))["accuracy"]

    def outcomes(self, given: Predictions) -> Iterator[Outcome]:
        return Localisation(self.samples).outcomes(given)

    def write(self, folder: Path, given: Predictions, generated: Predictions) -> list[Path]:
        paths = []
        if any(given.values()):
            paths.append(folder / "grounding-gt.json")
            self._write_boxes(paths[-1], "GT", given)
        if generated:
            paths.append(folder / "grounding-gen.json")
            self._write_boxes(paths[-1], "gen", generated)
            paths.append(folder / "captions.json")
            self._write_captions(paths[-1], texts_of(generated))
        return paths

    @abstractmethod
    def _write_boxes(self, path: Path, mode: Mode, predictions: Predictions) -> None: ...

    @abstractmethod
    def _write_captions(self, path: Path, texts: Mapping[str, str]) -> None: ...
