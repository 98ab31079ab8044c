"""What evaluation does otherwise for a model that grounds by phrase."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from cvae_grounding.core.batch import Visual
from cvae_grounding.core.predictions import GroundedSentence, Predictions
from cvae_grounding.core.samples import Sample, Sentence
from cvae_grounding.data.phrases import found_extents
from cvae_grounding.grounding.phrases import PhrasePlacer
from cvae_grounding.grounding.sentences import word_scores
from cvae_grounding.metrics.phrases import score_phrases, share_found
from cvae_grounding.model.network import Alignments

_Sentences = Sequence[Sequence[Sentence]]  # by picture
_Grounded = list[list[GroundedSentence]]


class PhraseEvaluation:
    """Places and scores phrases, by the model and by the detector alone.

    Attributes:
        baselines: The kind `untrained`, unless the features have no detector to ask.
    """

    def __init__(self, placer: PhrasePlacer) -> None:
        self._placer = placer
        self._untrained = replace(placer, model=placer.model.untrained())
        self.baselines = () if placer.model.lexicon.is_empty else ("untrained",)

    def given(
        self, alignments: Alignments, given: _Sentences, visual: Visual, baselines: bool
    ) -> dict[str, _Grounded]:
        """By kind: all `phrases`, just the annotated words as `given`, and any baselines."""
        phrases = _place(self._placer, given, visual, word_scores(alignments, self._placer.rule))
        words = [list(map(_annotated_words, *pair)) for pair in zip(given, phrases, strict=True)]
        placed = {"phrases": phrases, "given": words}
        if baselines and self.baselines:
            placed["untrained"] = _place(self._untrained, given, visual, None)
        return placed

    def written(
        self, alignments: Alignments, written: _Sentences, visual: Visual, only_classes: bool
    ) -> _Grounded:
        """The official scores know only classes, and would count any other noun as made up."""
        bare = [[Sentence(sentence.tokens) for sentence in own] for own in written]
        placed = _place(self._placer, bare, visual, word_scores(alignments, self._placer.rule))
        if not only_classes:
            return placed
        classes = set(self._placer.vocabulary.classes)
        return [
            [replace(s, words=tuple(w for w in s.words if w.label in classes)) for s in own]
            for own in placed
        ]

    def scores(
        self, samples: Collection[Sample], predictions: Mapping[str, Predictions]
    ) -> dict[str, float]:
        if not (scores := score_phrases(samples, predictions["phrases"])):
            return {}  # YouCook2's boxes belong to objects, and not to words
        for kind in self.baselines:
            own = score_phrases(samples, predictions[kind])
            scores |= {f"{kind}_{name}": value for name, value in own.items()}
        language, vocabulary = self._placer.model.lexicon.language, self._placer.vocabulary
        find = partial(found_extents, language=language, vocabulary=vocabulary)
        return scores | {"phrases_found": share_found(samples, find)}


def _place(
    placer: PhrasePlacer, sentences: _Sentences, visual: Visual, fallback: np.ndarray | None
) -> _Grounded:
    return [[placed.sentence for placed in own] for own in placer(sentences, visual, fallback)]


def _annotated_words(sentence: Sentence, grounded: GroundedSentence) -> GroundedSentence:
    """Just the words that the benchmarks' files ask for, if the sentence names any."""
    if not sentence.mentions:
        return grounded
    at = {word.position: word for word in reversed(grounded.words)}
    words = (replace(at[m.position], label=m.label) for m in sentence.mentions if m.position in at)
    return replace(grounded, words=tuple(words))
