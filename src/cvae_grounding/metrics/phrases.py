"""Scores for whole phrases, as the literature on Flickr30k Entities has them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import combinations

from cvae_grounding.core.predictions import GroundedWord, Predictions
from cvae_grounding.core.samples import Mention, Sample, Sentence
from cvae_grounding.metrics.boxes import as_array, iou
from cvae_grounding.metrics.outcomes import Match, match, ratio

_HIT_FROM = 0.5  # for a phrase, unlike for a word, this IoU itself is a hit


def score_phrases(samples: Iterable[Sample], predictions: Predictions) -> dict[str, float]:
    """`phrase_accuracy` over all boxed phrases, and `phrase_pairs` if there are look-alike pairs.

    Such a pair is two phrases of one caption with the same last word but different true boxes, and
    it counts if both are right. A model that grounds single words is judged by the last word.
    """
    captions = match_phrases(samples, predictions)
    hits = {
        "phrase_accuracy": [is_hit(phrase) for caption in captions for phrase in caption],
        "phrase_pairs": [
            is_hit(a) and is_hit(b)
            for caption in captions
            for a, b in combinations(caption, 2)
            if _look_alike(a.true, b.true)
        ],
    }
    return {name: sum(values) / len(values) for name, values in hits.items() if values}


def match_phrases(samples: Iterable[Sample], predictions: Predictions) -> list[list[Match]]:
    """For each caption, its boxed phrases and words."""
    return match(samples, predictions, boxed_phrases, _prediction)


def is_hit(phrase: Match) -> bool:
    return (phrase.overlap or 0) >= _HIT_FROM


def share_found(
    samples: Iterable[Sample], find: Callable[[Sentence], Iterable[tuple[int, int]]]
) -> float:
    """Recall of phrase detection, matching by last token. `find` gives (start, end) pairs."""
    found = [
        mention.position + 1 in {end for _, end in find(sentence)}
        for sample in samples
        for sentence in sample.sentences
        for mention in boxed_phrases(sentence)
    ]
    return ratio(sum(found), len(found))


def has_boxed_phrases(samples: Iterable[Sample]) -> bool:
    """Whether any box was given for more than a single word."""
    return any(
        m.start is not None for s in samples for one in s.sentences for m in boxed_phrases(one)
    )


def boxed_phrases(sentence: Sentence) -> Iterator[Mention]:
    """Each boxed phrase, as a mention of its last word."""
    given = [phrase for phrase in sentence.phrases or () if phrase.boxes]
    for phrase in given:
        last = phrase.end - 1
        yield Mention(
            last, sentence.tokens[last].lower(), phrase.boxes, phrase.frames, phrase.start
        )
    for mention in sentence.mentions:
        last = mention.position
        if mention.boxes and last < len(sentence.tokens) and all(p.end != last + 1 for p in given):
            word = sentence.tokens[last].lower()
            yield Mention(last, word, mention.boxes, mention.frames, mention.start)


def _prediction(mention: Mention, words: Sequence[GroundedWord]) -> GroundedWord | None:
    """The predicted phrase with the same tokens, or else the first with the same last token."""
    end = mention.position + 1
    exact = (word for word in words if word.extent == (mention.start, end))
    ending = (w for w in words if (w.extent[1] if w.extent else w.position + 1) == end)
    return next(exact, None) or next(ending, None)


def _look_alike(a: Mention, b: Mention) -> bool:
    if a.label != b.label:
        return False
    return bool(iou(as_array(a.boxes)[:, None], as_array(b.boxes)).max() < _HIT_FROM)
