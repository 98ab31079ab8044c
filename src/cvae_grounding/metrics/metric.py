"""The scores as torchmetrics, for this package's model or any other.

Each takes predictions by sample id in `update`, counts an id once however often it arrives, and
gathers over processes in `compute`, which returns fractions by name. Other keyword arguments go to
`torchmetrics.Metric`.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.predictions import Predictions
from cvae_grounding.core.samples import Sample
from cvae_grounding.metrics.captions import Captions, own_references, score_corpus
from cvae_grounding.metrics.generation import Generation
from cvae_grounding.metrics.java import require_spice
from cvae_grounding.metrics.localisation import Localisation
from cvae_grounding.metrics.records import Records
from cvae_grounding.metrics.rule import Rule


class RuleMetric(Records):
    """Keeps a rule's verdict on each sample, and scores them all together in `compute`."""

    is_differentiable = False
    higher_is_better = True

    def __init__(self, rule: Rule, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rule = rule

    def update(self, predictions: Predictions) -> None:
        super().update(self.rule.judge(predictions))

    def compute(self) -> dict[str, float]:
        return self.rule.summarise(self.merged())


class GroundingAccuracy(RuleMetric):
    """`accuracy` and `accuracy_per_word` of the boxes predicted for given captions.

    A sample's prediction has one `GroundedSentence` for each of its sentences, in their order.

    Args:
        samples: The whole split, with its true boxes. A word without a prediction is a miss.
    """

    def __init__(self, samples: Iterable[Sample], **kwargs: Any) -> None:
        super().__init__(Localisation(_by_id(samples)), **kwargs)


class GroundingF1(RuleMetric):
    """`f1_all` and `f1_loc` of the boxes in generated captions, one for each sample.

    Args:
        samples: The whole split, with its true boxes.
        lemmas: Word to lemma, for `f1_all`. Other words are made singular by rule.
        video: Follow ActivityNet Entities' rules, which add two per-sentence scores.
    """

    def __init__(
        self,
        samples: Iterable[Sample],
        lemmas: Mapping[str, str] | None = None,
        video: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(Generation(_by_id(samples), lemmas, segments=video), **kwargs)


class CaptionScores(RuleMetric):
    """BLEU and CIDEr-D of generated captions, one for each sample, over the whole corpus.

    Args:
        samples: The whole split, whose sentences are the references.
        official: Add ROUGE-L and, if Java is there, PTB tokenising and METEOR.
        spice: Add SPICE.
        references: Raw captions by id, in place of those samples' own sentences.
    """

    def __init__(
        self,
        samples: Iterable[Sample],
        official: bool = False,
        spice: bool = False,
        references: Mapping[str, Sequence[str]] | None = None,
        **kwargs: Any,
    ) -> None:
        if spice:
            require_spice()
        texts = own_references(_by_id(samples)) | dict(references or {})
        score = partial(score_corpus, references=texts, official=official, spice=spice)
        super().__init__(Captions(score), **kwargs)


def _by_id(samples: Iterable[Sample]) -> dict[str, Sample]:
    by_id: dict[str, Sample] = {}
    for sample in samples:
        if by_id.setdefault(sample.id, sample) != sample:
            raise InputError(
                f"Two samples have the id {sample.id!r}. Put all captions of a picture in one."
            )
    return by_id
