"""The scores as torchmetrics, for this package's model or any other.

Each takes predictions by sample id in `update`, counts an id once however often it arrives, and
gathers over processes in `compute`, which returns fractions by name. Other keyword arguments go to
`torchmetrics.Metric`.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from cvae_grounding.core.samples import Sample
from cvae_grounding.metrics.activitynet import ActivityNetScorer
from cvae_grounding.metrics.flickr30k import Flickr30kScorer
from cvae_grounding.metrics.java import require_spice
from cvae_grounding.metrics.records import Records


class GroundingAccuracy(Records):
    """`accuracy` and `accuracy_per_word` of the boxes predicted for given captions.

    A sample's prediction has one `GroundedSentence` for each of its sentences, in their order.

    Args:
        samples: The whole split, with its true boxes. A word without a prediction is a miss.
    """

    def __init__(self, samples: Iterable[Sample], **kwargs: Any) -> None:
        super().__init__(Flickr30kScorer(samples).score_given, **kwargs)


class GroundingF1(Records):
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
        scorer = ActivityNetScorer(samples, lemmas) if video else Flickr30kScorer(samples, lemmas)
        super().__init__(scorer.score_generated, **kwargs)


class CaptionScores(Records):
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
        scorer = Flickr30kScorer(samples, references=references)
        super().__init__(partial(scorer.score_captions, official=official, spice=spice), **kwargs)
