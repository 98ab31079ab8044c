"""Scores for whole phrases, as the literature on Flickr30k Entities has them."""

from collections.abc import Callable, Iterable, Iterator
from itertools import combinations

from cvae_grounding.core.predictions import GroundedSentence, GroundedWord, Predictions
from cvae_grounding.core.samples import Mention, Sample, Sentence
from cvae_grounding.metrics.boxes import as_array, iou, word_overlaps
from cvae_grounding.metrics.rule import ratio

_SAME_BOX = 0.5  # the least IoU; unlike a word's, a phrase's may be exactly this


def score_phrases(samples: Iterable[Sample], predictions: Predictions) -> dict[str, float]:
    """`phrase_accuracy` over all boxed phrases, and `phrase_pairs` if there are look-alikes.

    Those are two phrases of one caption with the same last word but different true boxes, and
    they count if both are right. A model that grounds single words is judged by the last word.
    """
    samples = list(samples)
    hits = [is_right for _, is_right in judged_phrases(samples, predictions)]
    pairs, count = [], 0
    for sentence in (sentence for sample in samples for sentence in sample.sentences):
        boxed = list(enumerate(_boxed(sentence), count))
        pairs += [(a, b) for (a, x), (b, y) in combinations(boxed, 2) if _look_alike(x, y)]
        count += len(boxed)
    scores = {"phrase_accuracy": ratio(sum(hits), len(hits))} if hits else {}
    if pairs:
        scores["phrase_pairs"] = ratio(sum(hits[a] and hits[b] for a, b in pairs), len(pairs))
    return scores


def judged_phrases(
    samples: Iterable[Sample], predictions: Predictions
) -> list[tuple[GroundedWord | None, bool]]:
    """For each boxed phrase or word, its prediction if it has one, and whether that is right."""
    phrases: list[tuple[Mention, GroundedWord | None]] = []
    for sample in samples:
        grounded = iter(predictions.get(sample.id, ()))
        for sentence in sample.sentences:
            own = next(grounded, GroundedSentence(()))
            phrases += [(mention, _answer(mention, own)) for mention in _boxed(sentence)]
    overlaps = iter(word_overlaps([(mention, word) for mention, word in phrases if word]))
    return [(word, word is not None and next(overlaps) >= _SAME_BOX) for _, word in phrases]


def share_found(
    samples: Iterable[Sample], find: Callable[[Sentence], Iterable[tuple[int, int]]]
) -> float:
    """The share of boxed phrases at whose end one of those ends that `find` gives."""
    found = [
        mention.position + 1 in {end for _, end in find(sentence)}
        for sample in samples
        for sentence in sample.sentences
        for mention in _boxed(sentence)
    ]
    return ratio(sum(found), len(found))


def has_boxed_phrases(samples: Iterable[Sample]) -> bool:
    """Whether any box was given for more than a single word."""
    return any(m.start is not None for s in samples for one in s.sentences for m in _boxed(one))


def _boxed(sentence: Sentence) -> Iterator[Mention]:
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


def _answer(mention: Mention, sentence: GroundedSentence) -> GroundedWord | None:
    end = mention.position + 1
    exact = (word for word in sentence.words if word.extent == (mention.start, end))
    ending = (w for w in sentence.words if (w.extent[1] if w.extent else w.position + 1) == end)
    return next(exact, None) or next(ending, None)


def _look_alike(a: Mention, b: Mention) -> bool:
    if a.label != b.label:
        return False
    return bool(iou(as_array(a.boxes)[:, None], as_array(b.boxes)).max() < _SAME_BOX)
