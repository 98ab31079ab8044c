"""Scoring YouCook2-BB."""

from collections.abc import Collection, Iterator, Sequence
from copy import copy
from pathlib import Path
from typing import Any, Self

import numpy as np
from torchmetrics import Metric

from cvae_grounding.core.predictions import GroundedSentence, Predictions
from cvae_grounding.core.samples import Sample
from cvae_grounding.data.formats.youcook2 import box_path
from cvae_grounding.metrics.box_accuracy import BoxAccuracy
from cvae_grounding.metrics.caption_files import write_coco_results
from cvae_grounding.metrics.captions import texts_of
from cvae_grounding.metrics.detections import write_detections, write_server_submission
from cvae_grounding.metrics.metric import CaptionScores, RuleMetric
from cvae_grounding.metrics.misses import Outcome
from cvae_grounding.metrics.scorer import Scorer


class YouCook2Scorer(Scorer):
    """Box and query accuracy. Captions are scored against the samples' own, as one corpus.

    Make one with `from_root`.
    """

    def __init__(self, samples: Sequence[Sample], rule: BoxAccuracy, box_file: Path) -> None:
        super().__init__(samples)
        self.rule = rule
        self.box_file = box_file

    @classmethod
    def from_root(cls, root: Path, split: str, samples: Sequence[Sample]) -> Self:
        """Frame numbers and true boxes come from `root`, so `samples` may lack some segments."""
        return cls(samples, BoxAccuracy.from_root(root, split), box_path(root, split))

    @property
    def has_boxes(self) -> bool:
        return self.rule.has_boxes

    def restricted(self, ids: Collection[str]) -> Self:
        part = super().restricted(ids)
        part.rule = copy(self.rule)
        part.rule.true = {name: true for name, true in self.rule.true.items() if name in ids}
        return part

    def localisation(self, **kwargs: Any) -> Metric:
        return RuleMetric(self.rule, **kwargs)

    def generation(self, **kwargs: Any) -> None:
        return None

    def captions(self, official: bool = False, spice: bool = False, **kwargs: Any) -> Metric | None:
        if not self.has_captions:
            return None
        return CaptionScores(self.samples.values(), official, spice, **kwargs)

    def best_proposals(
        self, sample_id: str, boxes: np.ndarray, frames: np.ndarray
    ) -> list[GroundedSentence]:
        return self.rule.best_proposals(self.samples[sample_id], boxes, frames)

    def per_class(self, given: Predictions) -> dict[str, tuple[int, int]]:
        return self.rule.per_class(self.rule.judge(given))["box"]

    def outcomes(self, given: Predictions) -> Iterator[Outcome]:
        for sample in self.samples.values():
            yield from self.rule.outcomes(sample, given.get(sample.id, ()))

    def write(self, folder: Path, given: Predictions, generated: Predictions) -> list[Path]:
        paths = []
        if given:
            paths += write_detections(folder / "grounding-gt", given, self.rule.frames)
        if given and self.rule.objects:
            target = folder / "submission_yc2_bb.json"
            paths += write_server_submission(
                target, self.box_file, given, self.rule.objects, self.rule.frames
            )
        if generated:
            paths.append(folder / "captions.json")
            write_coco_results(paths[-1], texts_of(generated))
        return paths
