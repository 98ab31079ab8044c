"""F1 of the boxes in generated captions, for Flickr30k and ActivityNet Entities."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from cvae_grounding.core.predictions import GroundedWord, Predictions
from cvae_grounding.core.samples import Mention, Sample, Sentence
from cvae_grounding.metrics.boxes import word_hits
from cvae_grounding.metrics.outcomes import Counts, count, macro_mean, ratio
from cvae_grounding.text.english import singular, start_of, words_of

_MODES = ("all", "loc")
_SIDES = ("precision", "recall")


class _Word(NamedTuple):
    """A generated word, counted for precision, or an annotated one, counted for recall."""

    caption: tuple[str, int]  # the sample's id, and the index of the true caption
    side: str
    label: str
    hit: bool | None  # None if the other sentence lacks the class: a miss, except in `loc`


class GenerationF1:
    """Compares each generated sentence, by class, with every true caption of its sample.

    Args:
        lemmas: Word to lemma. Other words are lower-cased and made singular by rule.
        video: Use ActivityNet's rules: skip captions without boxes, and add per-sentence scores.
    """

    def __init__(
        self,
        samples: Mapping[str, Sample],
        generated: Predictions,
        lemmas: Mapping[str, str],
        video: bool,
    ) -> None:
        self.video = video
        self.submitted = {name: found[0].words for name, found in generated.items() if found}
        captions = {
            (name, index): Sentence(sentence.tokens, boxed)
            for name, sample in samples.items()
            for index, sentence in enumerate(sample.sentences)
            if (boxed := tuple(m for m in sentence.mentions if m.boxes)) or not video
        }
        classes = {mention.label for true in captions.values() for mention in true.mentions}

        @cache
        def lemma(word: str) -> str:
            return lemmas.get(word) or lemmas.get(word.lower()) or singular(word.lower(), classes)

        matches = [
            (key, *match)
            for key, true in captions.items()
            for match in _match(true, self.submitted.get(key[0], ()), lemma)
        ]
        hits = iter(word_hits([pair for *_, pair in matches if pair]))
        self.words = []
        for key, side, label, pair in matches:
            unpaired = None if key[0] in self.submitted else False  # a miss in `loc` too
            self.words.append(_Word(key, side, label, next(hits) if pair else unpaired))

    def per_class(self) -> dict[str, Counts]:
        return {
            f"{side}_{mode}": count((w.label, bool(w.hit)) for w in self._counted(side, mode))
            for mode in _MODES
            for side in _SIDES
        }

    def scores(self) -> dict[str, float]:
        counts, annotated = self.per_class(), self._counted("recall", "all")
        # Officially, only the samples that were submitted decide how many classes there are.
        classes = len({word.label for word in annotated if word.caption[0] in self.submitted})
        scores = {
            f"f1_{mode}": f1(*(macro_mean(counts[f"{side}_{mode}"], classes) for side in _SIDES))
            for mode in _MODES
        }
        if self.video:
            scores |= {f"f1_{mode}_per_sentence": self._per_sentence(mode) for mode in _MODES}
        return scores

    def _counted(self, side: str, mode: str) -> list[_Word]:
        return [w for w in self.words if w.side == side and (mode == "all" or w.hit is not None)]

    def _per_sentence(self, mode: str) -> float:
        hits = defaultdict(list)
        for side in _SIDES:
            for word in self._counted(side, mode):
                hits[word.caption, side].append(bool(word.hit))
        shares = {key: sum(values) / len(values) for key, values in hits.items()}
        scores = [
            f1(shares.get((caption, "precision"), 0), share)
            for (caption, side), share in shares.items()
            if side == "recall" and caption[0] in self.submitted
        ]
        # Officially, a submitted segment without boxes, or from another split, counts as 0.
        unannotated = self.submitted.keys() - {word.caption[0] for word in self.words}
        return ratio(sum(scores), len(scores) + len(unannotated))


def _match(
    true: Sentence, words: Sequence[GroundedWord], lemma: Callable[[str], str]
) -> Iterator[tuple[str, str, tuple[Mention, GroundedWord] | None]]:
    """For each word that counts: its side, its class, and the pair that decides whether it hits."""
    first_mention = {m.label: m for m in sorted(true.mentions, key=lambda m: -m.position)}
    first_word = {word.label: word for word in reversed(words)}
    annotated = {mention.position for mention in true.mentions}
    # A generated word is not held against precision if the caption has it, but without a box.
    excused = {
        lemma(token) for at, token in enumerate(true.tokens) if token and at not in annotated
    }
    excused |= {lemma(word.label) for word in words if _has_compound(true.tokens, word.label)}
    for word in words:
        if mention := first_mention.get(word.label):
            yield "precision", word.label, (mention, word)
        elif lemma(word.label) not in excused:
            yield "precision", word.label, None
    for mention in true.mentions:
        found = first_word.get(mention.label)
        yield "recall", mention.label, (mention, found) if found else None


def _has_compound(tokens: Sequence[str], label: str) -> bool:
    """Whether `label` is a class of several words, such as "traffic light", that `tokens` have."""
    *leading, last = words_of(label) or [label]
    return bool(leading) and any(
        start_of(label, tokens, position) < position
        and last in (token.lower(), singular(token.lower(), [last]))
        for position, token in enumerate(tokens)
    )


def f1(precision: float, recall: float) -> float:
    return ratio(2 * precision * recall, precision + recall)
