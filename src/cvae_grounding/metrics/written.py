"""Whether the phrases of generated captions are true of their pictures, and are well boxed."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from cvae_grounding.core.predictions import GroundedWord, Predictions
from cvae_grounding.core.samples import Instances, Mention, Sample
from cvae_grounding.metrics.generation import f1
from cvae_grounding.metrics.outcomes import Match, match, ratio
from cvae_grounding.metrics.phrases import boxed_phrases, is_hit
from cvae_grounding.text.english import singular, words_of
from cvae_grounding.text.kinds import BROADER
from cvae_grounding.text.phrases import Phrase

FEWEST_CAPTIONS = 3
"""With fewer true captions than this, their silence about a thing says too little."""


def score_truthfulness(
    samples: Iterable[Sample],
    phrases: Mapping[str, Sequence[Phrase]],
    classes: Sequence[str],
    boxed: Mapping[str, Instances],
) -> dict[str, float]:
    """`absent_phrases`, `right_counts` and `classes_named`, each if the annotations can tell.

    Args:
        phrases: By sample id, those of its generated caption.
        boxed: The pictures in which every instance of `classes` has a box.
    """
    verdicts: dict[str, list[bool]] = {
        "absent_phrases": [],
        "right_counts": [],
        "classes_named": [],
    }
    absent, counted, named = verdicts.values()
    for sample in samples:
        instances, said = boxed.get(sample.id), set[str]()
        counts = Counter([] if instances is None else (classes[c] for c in instances.classes))
        witnessed = {kind_of(token) for sentence in sample.sentences for token in sentence.tokens}
        for phrase in (phrase for phrase in phrases.get(sample.id, ()) if phrase.is_tangible):
            if instances is not None and (name := _class_of(phrase, classes)):
                absent.append(not counts[name])
                said.add(name)
                is_crowd = instances.is_crowd[instances.classes == classes.index(name)].any()
                if counts[name] and phrase.count and not is_crowd:
                    counted.append(counts[name] == phrase.count)
            elif len(sample.sentences) >= FEWEST_CAPTIONS:
                # A class word has modifiers too, but they are not among its `words`.
                noun = phrase.words[min(len(phrase.modifiers), len(phrase.words) - 1)]
                nouns = map(kind_of, (phrase.lemma, noun))
                absent.append(witnessed.isdisjoint(nouns))
        named += [name in said for name in counts]
    return {name: sum(values) / len(values) for name, values in verdicts.items() if values}


def score_written_boxes(samples: Sequence[Sample], generated: Predictions) -> dict[str, float]:
    """`phrase_f1_all` and `phrase_f1_loc`: the official scores' idea, by phrase and not by class.

    A generated phrase and a true one of any of the picture's captions pair up if their last words
    are of one kind. `loc` counts only the phrases that pair up.
    """
    recalled: list[bool | None] = []  # None for a phrase that has no partner
    precise: list[bool | None] = []
    for sample in samples:
        for caption in generated.get(sample.id, ()):
            true = [m for sentence in sample.sentences for m in boxed_phrases(sentence)]
            unboxed = {kind_of(t) for s in sample.sentences for t in s.tokens}
            unboxed -= {kind_of(mention.label) for mention in true}
            hits = []  # by generated phrase, then by true one
            for word in caption.words if true else ():
                kind = kind_of(caption.tokens[word.extent[1] - 1 if word.extent else word.position])
                hits.append([_verdict(pair) for pair in _paired(sample, word, kind)])
                if kind not in unboxed:  # a thing that is named but has no box cannot be judged
                    precise.append(_best(hits[-1]))
            recalled += [_best([row[n] for row in hits]) for n in range(len(true))]
    if not recalled:
        return {}
    paired = [[hit for hit in side if hit is not None] for side in (precise, recalled)]
    return {
        f"phrase_f1_{mode}": f1(*(ratio(sum(map(bool, side)), len(side)) for side in sides))
        for mode, sides in (("all", (precise, recalled)), ("loc", paired))
    }


def kind_of(word: str) -> str:
    """Its singular or, for an everyday noun, its kind: "girls" and "man" are both a person."""
    noun = "person" if word.lower() == "people" else singular(word.lower(), BROADER)
    return BROADER.get(noun, noun)


def _class_of(phrase: Phrase, classes: Sequence[str]) -> str | None:
    """The longest name that the phrase ends in, or else the name of its noun's kind."""
    said = [*phrase.modifiers, phrase.lemma]
    names = {" ".join(words_of(name)): name for name in classes}
    endings = [*(" ".join(said[start:]) for start in range(len(said))), kind_of(phrase.lemma)]
    return next((names[ending] for ending in endings if ending in names), None)


def _paired(sample: Sample, word: GroundedWord, kind: str) -> list[Match]:
    """Each true phrase of the sample, with `word` as its prediction if it is of that kind."""

    def choose(mention: Mention, _: object) -> GroundedWord | None:
        return word if kind_of(mention.label) == kind else None

    return [pair for caption in match([sample], {}, boxed_phrases, choose) for pair in caption]


def _verdict(pair: Match) -> bool | None:
    return is_hit(pair) if pair.predicted else None


def _best(verdicts: Iterable[bool | None]) -> bool | None:
    return max((verdict for verdict in verdicts if verdict is not None), default=None)
