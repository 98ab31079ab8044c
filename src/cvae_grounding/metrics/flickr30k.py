"""Scoring pictures, by the rules of Flickr30k Entities."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from torchmetrics import Metric

from cvae_grounding.core.predictions import Predictions
from cvae_grounding.core.samples import Sample
from cvae_grounding.metrics.caption_files import write_coco_results
from cvae_grounding.metrics.entities import EntitiesScorer
from cvae_grounding.metrics.metric import CaptionScores, GroundingF1
from cvae_grounding.metrics.submissions import Mode, write_pictures


class Flickr30kScorer(EntitiesScorer):
    """Scores any set of pictures, with any number of captions each, with or without boxes.

    Args:
        samples: The whole split.
        lemmas: Word to lemma, for F1_all. Other words are made singular by rule.
        references: Raw captions by id. A sample without any is scored against its own tokens.
        result_ids: By sample id, what the result files call a picture, such as its id in COCO.
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        lemmas: Mapping[str, str] | None = None,
        references: Mapping[str, Sequence[str]] | None = None,
        result_ids: Mapping[str, int | str] | None = None,
    ) -> None:
        super().__init__(samples, lemmas)
        self.result_ids = result_ids or {}
        self.references = {
            name: texts
            for name, texts in (references or {}).items()
            if texts and name in self.samples
        }

    def generation(self, **kwargs: Any) -> Metric:
        return GroundingF1(self.samples.values(), self.lemmas, **kwargs)

    def captions(self, official: bool = False, spice: bool = False, **kwargs: Any) -> Metric | None:
        if not (self.has_captions or self.references):
            return None
        return CaptionScores(self.samples.values(), official, spice, self.references, **kwargs)

    def _write_boxes(self, path: Path, mode: Mode, predictions: Predictions) -> None:
        named = {str(self.result_ids.get(name, name)): found for name, found in predictions.items()}
        write_pictures(path, mode, named)

    def _write_captions(self, path: Path, texts: Mapping[str, str]) -> None:
        write_coco_results(path, texts, self.result_ids)
