"""Scoring video segments, by the rules of ActivityNet Entities."""

import logging
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self

from torchmetrics import Metric

from cvae_grounding.core.predictions import Predictions
from cvae_grounding.core.samples import Sample
from cvae_grounding.metrics.caption_files import (
    TimedCaption,
    TimedCaptions,
    read_timed_references,
    write_timed_results,
)
from cvae_grounding.metrics.captions import Captions, score_timed
from cvae_grounding.metrics.entities import EntitiesScorer
from cvae_grounding.metrics.java import require_spice
from cvae_grounding.metrics.metric import CaptionScores, GroundingF1, RuleMetric
from cvae_grounding.metrics.submissions import Mode, submitted_as, write_segments

log = logging.getLogger(__name__)


class ActivityNetScorer(EntitiesScorer):
    """Scores any set of videos or segments, with any number of frames, with or without boxes.

    Args:
        samples: The whole split.
        lemmas: Word to lemma, for F1_all. Other words are made singular by rule.
        references: The split's ActivityNet Captions files, to which captions are matched by time.
            Without them, captions are scored against the samples' own sentences, as one corpus.
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        lemmas: Mapping[str, str] | None = None,
        references: Sequence[Path] = (),
    ) -> None:
        super().__init__(samples, lemmas)
        self.references = [read_timed_references(Path(path)) for path in references]
        if self.references and not all(sample.span for sample in samples):
            log.warning(
                "Some segments have no times, so captions cannot be matched to %s. They are scored "
                "against the segments' own sentences, which is not the official protocol.",
                references[0],
            )
            self.references = []

    def restricted(self, ids: Collection[str]) -> Self:
        part = super().restricted(ids)
        videos = {submitted_as(name)[0] for name in ids}
        part.references = [
            {video: file[video] for video in file if video in videos} for file in self.references
        ]
        return part

    def generation(self, **kwargs: Any) -> Metric:
        return GroundingF1(self.samples.values(), self.lemmas, video=True, **kwargs)

    def captions(self, official: bool = False, spice: bool = False, **kwargs: Any) -> Metric | None:
        if self.references:
            if spice:
                require_spice()
            return RuleMetric(Captions(partial(self._score_timed, official, spice)), **kwargs)
        if not self.has_captions:
            return None
        return CaptionScores(self.samples.values(), official, spice, **kwargs)

    def _write_boxes(self, path: Path, mode: Mode, predictions: Predictions) -> None:
        write_segments(path, mode, predictions)

    def _write_captions(self, path: Path, texts: Mapping[str, str]) -> None:
        write_timed_results(path, self._timed(texts))

    def _score_timed(
        self, official: bool, spice: bool, texts: Mapping[str, str]
    ) -> dict[str, float]:
        return score_timed(self._timed(texts), self.references, official, spice)

    def _timed(self, texts: Mapping[str, str]) -> TimedCaptions:
        """Each text with its segment's times, rounded as in GVD's result files."""
        captions: dict[str, list[TimedCaption]] = {}
        for name, sample in self.samples.items():
            if name in texts:
                start, end = (round(float(time), 2) for time in sample.span or (0, 0))
                video, _ = submitted_as(name)
                captions.setdefault(video, []).append(TimedCaption(texts[name], start, end))
        return captions
