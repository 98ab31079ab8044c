"""F1 of the boxes in generated captions, for Flickr30k and ActivityNet Entities."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from cvae_grounding.core.predictions import GroundedWord, Predictions
from cvae_grounding.core.samples import Mention, Sample, Sentence
from cvae_grounding.metrics.boxes import word_hits
from cvae_grounding.metrics.rule import Counts, Rule, Verdicts, class_mean, count, ratio
from cvae_grounding.text.english import singular, start_of, words_of

Mode = Literal["all", "loc"]
_MODES: tuple[Mode, ...] = ("all", "loc")
_SIDES = ("precision", "recall")

Outcomes = Sequence[tuple[str, bool | None]]
"""(class, hit). None, for a word that the other sentence lacks, is a miss only in `all`."""


class Generation(Rule):
    """The generated sentence is compared, by class, with each of its sample's captions.

    A verdict holds the precision and recall outcomes against each caption.

    Args:
        lemmas: Word to lemma. Other words are lower-cased and made singular by rule.
        segments: Use ActivityNet's rules: skip sentences without boxes, and add the per-sentence
            scores.
    """

    def __init__(
        self,
        samples: Mapping[str, Sample],
        lemmas: Mapping[str, str] | None = None,
        segments: bool = False,
    ) -> None:
        self.segments = segments
        self.lemmas = lemmas or {}
        self.sentences = {
            name: [
                Sentence(sentence.tokens, boxed)
                for sentence in sample.sentences
                if (boxed := _boxed(sentence)) or not segments
            ]
            for name, sample in samples.items()
        }
        self.classes = {label for name in samples for label in self._labels(name)}
        self._found: dict[str, str] = {}

    def judge(self, predictions: Predictions) -> Verdicts:
        matches = {
            name: [self._match(true, generated[0].words) for true in self.sentences.get(name, ())]
            for name, generated in predictions.items()
            if generated
        }
        pairs = [
            pair
            for sentences in matches.values()
            for sides in sentences
            for side in sides
            for _, pair in side
            if pair
        ]
        hits = iter(word_hits(pairs))
        return {
            name: [
                [[(label, next(hits) if pair else None) for label, pair in side] for side in sides]
                for sides in sentences
            ]
            for name, sentences in matches.items()
        }

    def summarise(self, verdicts: Verdicts) -> dict[str, float]:
        counts = self.per_class(verdicts)
        # Officially, only the samples that were submitted decide how many classes there are.
        classes = len({label for name in verdicts for label in self._labels(name)})
        scores = {
            f"f1_{mode}": _f1(*(class_mean(counts[f"{side}_{mode}"], classes) for side in _SIDES))
            for mode in _MODES
        }
        if self.segments:
            scores |= {f"f1_{mode}_per_sentence": _per_sentence(verdicts, mode) for mode in _MODES}
        return scores

    def per_class(self, verdicts: Verdicts) -> dict[str, Counts]:
        judged = [sides for sentences in verdicts.values() for sides in sentences]
        precision = [outcome for side, _ in judged for outcome in side]
        recall = [outcome for _, side in judged for outcome in side]
        recall += [
            (label, False)
            for name in self.sentences
            if name not in verdicts
            for label in self._labels(name)
        ]
        return {
            f"{side}_{mode}": count(_counted(outcomes, mode))
            for mode in _MODES
            for side, outcomes in zip(_SIDES, (precision, recall), strict=True)
        }

    def _match(
        self, true: Sentence, words: Sequence[GroundedWord]
    ) -> list[list[tuple[str, tuple[Mention, GroundedWord] | None]]]:
        """For precision and for recall: each counted word's class, and the pair that decides it."""
        first_mention = {mention.label: mention for mention in reversed(true.mentions)}
        first_word = {word.label: word for word in reversed(words)}
        annotated = {mention.position for mention in true.mentions}
        excused = {
            self._lemma(token)
            for position, token in enumerate(true.tokens)
            if token and position not in annotated
        }
        excused |= {self._lemma(w.label) for w in words if self._spells(true, w.label)}
        precision = [
            (word.label, (mention, word) if mention else None)
            for word in words
            if (mention := first_mention.get(word.label)) or self._lemma(word.label) not in excused
        ]
        recall = [
            (mention.label, (mention, word) if (word := first_word.get(mention.label)) else None)
            for mention in true.mentions
        ]
        return [precision, recall]

    def _spells(self, true: Sentence, label: str) -> bool:
        """Whether the sentence has a class of several words, such as "traffic light"."""
        *leading, last = words_of(label) or [label]
        return bool(leading) and any(
            start_of(label, true.tokens, position) < position
            and last in (token.lower(), singular(token.lower(), [last]))
            for position, token in enumerate(true.tokens)
        )

    def _lemma(self, word: str) -> str:
        if word not in self._found:
            listed = self.lemmas.get(word) or self.lemmas.get(word.lower())
            self._found[word] = listed or singular(word.lower(), self.classes)
        return self._found[word]

    def _labels(self, name: str) -> Iterator[str]:
        return (mention.label for true in self.sentences.get(name, ()) for mention in true.mentions)


def _boxed(sentence: Sentence) -> tuple[Mention, ...]:
    boxed = (mention for mention in sentence.mentions if mention.boxes)
    return tuple(sorted(boxed, key=lambda mention: mention.position))


def _counted(outcomes: Outcomes, mode: Mode) -> list[tuple[str, bool]]:
    return [(label, bool(hit)) for label, hit in outcomes if mode == "all" or hit is not None]


def _f1(precision: float, recall: float) -> float:
    return ratio(2 * precision * recall, precision + recall)


def _per_sentence(verdicts: Verdicts, mode: Mode) -> float:
    # Officially, a submitted segment without boxes, or from another split, counts as 0.
    scores = [0.0 for sentences in verdicts.values() if not sentences]
    for sentences in verdicts.values():
        for sides in sentences:
            precision, recall = ([hit for _, hit in _counted(side, mode)] for side in sides)
            if recall:
                scores.append(_f1(ratio(sum(precision), len(precision)), sum(recall) / len(recall)))
    return ratio(sum(scores), len(scores))
