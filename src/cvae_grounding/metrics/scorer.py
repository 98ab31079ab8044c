"""A benchmark's scoring rules and result files. Scoring needs no torch, and so starts quickly."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.predictions import GroundedSentence, Predictions
from cvae_grounding.core.samples import Sample
from cvae_grounding.metrics.caption_files import write_coco_results
from cvae_grounding.metrics.captions import score_corpus, texts_of
from cvae_grounding.metrics.fractions import true_boxes
from cvae_grounding.metrics.java import require_spice
from cvae_grounding.metrics.outcomes import Counts, Outcome

if TYPE_CHECKING:
    from torchmetrics import Metric


class Scorer(ABC):
    """Scores the predictions for one split, all at once. Scores are fractions, by name.

    `given` are the split's own captions, grounded, and `generated` are those that a model wrote.

    Args:
        samples: The whole split. A sample that gets no prediction counts as the benchmark says.
        lemmas: Word to lemma. Other words are made singular by rule.
        references: Raw captions by id. A sample without any is scored against its own tokens.
        result_ids: By sample id, what the result files call a picture, such as its id in COCO.
    """

    scores_generated = False  # whether the benchmark scores the boxes of generated captions

    def __init__(
        self,
        samples: Iterable[Sample],
        lemmas: Mapping[str, str] | None = None,
        references: Mapping[str, Sequence[str]] | None = None,
        result_ids: Mapping[str, int | str] | None = None,
    ) -> None:
        self.lemmas, self.result_ids = lemmas or {}, result_ids or {}
        self.samples: dict[str, Sample] = {}
        for sample in samples:
            if self.samples.setdefault(sample.id, sample) != sample:
                raise InputError(
                    f"Two samples have the id {sample.id!r}. Put all captions of a picture in one."
                )
        self.references = {
            name: (references or {}).get(name) or [" ".join(s.tokens) for s in sample.sentences]
            for name, sample in self.samples.items()
        }

    @property
    def has_boxes(self) -> bool:
        return bool(true_boxes(self.samples.values()))

    @property
    def has_captions(self) -> bool:
        return any(self.references.values())

    def restricted(self, ids: Collection[str]) -> Self:
        """The same scorer, as if the split held only these samples."""
        part = copy(self)
        part.samples = {name: sample for name, sample in self.samples.items() if name in ids}
        return part

    def as_annotated(self, samples: Sequence[Sample]) -> Self:
        """The same scorer, with mentions only in the sentences that have some in `samples`."""
        bare, annotated = copy(self), {sample.id: sample.sentences for sample in samples}
        bare.samples = {}
        for name, sample in self.samples.items():
            pairs = zip(sample.sentences, annotated.get(name, sample.sentences), strict=True)
            sentences = (
                s if original.mentions else replace(s, mentions=()) for s, original in pairs
            )
            bare.samples[name] = replace(sample, sentences=tuple(sentences))
        return bare

    @abstractmethod
    def score_given(self, given: Predictions) -> dict[str, float]:
        """The scores of grounding the given captions, the benchmark's headline first."""

    def score_generated(self, generated: Predictions) -> dict[str, float]:
        """The scores of the boxes in generated captions, if the benchmark has such."""
        return {}

    def score_captions(
        self, generated: Predictions, official: bool = False, spice: bool = False
    ) -> dict[str, float]:
        """The scores of the text of generated captions, if there are references.

        Args:
            official: Add ROUGE-L and, if Java is there, PTB tokenising and METEOR.
            spice: Add SPICE.
        """
        if not self.has_captions:
            return {}
        return score_corpus(texts_of(generated), self.references, official, spice)

    @abstractmethod
    def per_class(self, given: Predictions) -> Counts:
        """The counts behind the headline score."""

    @abstractmethod
    def outcomes(self, given: Predictions) -> Iterator[Outcome]:
        """The result for each true word or box, in an order that does not depend on `given`."""

    @abstractmethod
    def best_proposals(
        self, sample_id: str, boxes: np.ndarray, frames: np.ndarray
    ) -> list[GroundedSentence]:
        """The choice among proposals, (M, 4) and (M,), whose score is the upper bound."""

    def write(self, folder: Path, given: Predictions, generated: Predictions) -> list[Path]:
        """Write the benchmark's submission files, and return their paths."""
        paths = self._write_boxes(folder, given, generated)
        if generated:
            paths.append(folder / "captions.json")
            self._write_captions(paths[-1], texts_of(generated))
        return paths

    @abstractmethod
    def _write_boxes(
        self, folder: Path, given: Predictions, generated: Predictions
    ) -> list[Path]: ...

    def _write_captions(self, path: Path, texts: Mapping[str, str]) -> None:
        write_coco_results(path, texts, self.result_ids)

    def localisation(self, **kwargs: Any) -> "Metric":
        """`score_given` as a torchmetric."""
        return _as_metric(self.score_given, **kwargs)

    def generation(self, **kwargs: Any) -> "Metric | None":
        """`score_generated` as a torchmetric; None if the benchmark has no such scores."""
        return _as_metric(self.score_generated, **kwargs) if self.scores_generated else None

    def captions(
        self, official: bool = False, spice: bool = False, **kwargs: Any
    ) -> "Metric | None":
        """`score_captions` as a torchmetric; None without references."""
        if spice:
            require_spice()
        score = partial(self.score_captions, official=official, spice=spice)
        return _as_metric(score, **kwargs) if self.has_captions else None


def _as_metric(score: Callable[[Predictions], dict[str, float]], **kwargs: Any) -> "Metric":
    from cvae_grounding.metrics.records import Records  # imports torch

    return Records(score, **kwargs)
