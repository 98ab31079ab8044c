"""Grounded words and phrases, as their caption spells them."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from cvae_grounding.core.predictions import GroundedWord
from cvae_grounding.core.samples import Sentence
from cvae_grounding.text.english import start_of
from cvae_grounding.text.tokens import token_spans, tokenize

_NAMING = ("position", "label", "extent", "phrase", "span")


def as_written(sentence: Sentence) -> str:
    """The caption's original text or, if that is not known, its tokens joined by spaces."""
    return sentence.text if _has_text(sentence) else " ".join(sentence.tokens)


def extent_of(word: GroundedWord, tokens: Sequence[str]) -> tuple[int, int]:
    """The tokens `start:end` of the word's phrase, or of a class name such as "traffic light"."""
    return word.extent or (start_of(word.label, tokens, word.position), word.position + 1)


def spelt(
    sentence: Sentence, words: Sequence[GroundedWord], again: Sequence[Sequence[GroundedWord]] = ()
) -> tuple[GroundedWord, ...]:
    """The words with their `phrase` and `span`. A span that was given comes back as it was.

    After them come those of `again`, which has each word's further appearances.
    """
    text, tokens = as_written(sentence), sentence.tokens
    if _has_text(sentence):
        spans = token_spans(text)
    else:
        ends = accumulate(len(token) + 1 for token in tokens)
        spans = [(end - 1 - len(token), end - 1) for token, end in zip(tokens, ends, strict=True)]
    given, result = iter(sentence.phrases or ()), []
    for word in words:
        start, end = extent_of(word, tokens)
        phrase = next(given, None) if word.extent else None  # given phrases keep their order
        span = phrase.span if phrase and phrase.span else (spans[start][0], spans[end - 1][1])
        result.append(replace(word, phrase=text[span[0] : span[1]], span=span))
    names = [{name: getattr(word, name) for name in _NAMING} for word in result]
    later = (replace(w, **name) for name, own in zip(names, again, strict=False) for w in own)
    return (*result, *later)


def _has_text(sentence: Sentence) -> bool:
    return tokenize(sentence.text) == sentence.tokens
