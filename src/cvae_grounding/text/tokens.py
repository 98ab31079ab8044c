"""A caption's words, and where they stand in its text."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from sys import intern

import regex

_PATTERN = r"""(?x)
    \d+(?:[.,]\d+)+
    | {word}?(?=n't\b) | n't\b | '(?:s|re|ve|ll|d|m)\b
    | {word}(?:{joint}{word})*
"""
_TOKEN = regex.compile(
    _PATTERN.format(
        # Marks, such as the vowel signs of Hindi and Thai, and Persian's joiners continue a word.
        word=r"[\p{L}\p{N}_][\p{L}\p{N}_\p{M}\u200c\u200d]*",
        joint=r"(?:-|(?<=[\p{Cyrillic}\p{Hebrew}])['\u05f3\u05f4])",
    )
)
_ASCII_TOKEN = re.compile(_PATTERN.format(word=r"\w+", joint="-"), re.ASCII)  # the same, but faster
_RESPELLINGS = {
    "’": "'",
    "\u00ad": "",  # a soft hyphen
    "\u0e4d\u0e32": "\u0e33",  # the vowel "am" of Thai and of Lao, which NFKC takes apart
    "\u0ecd\u0eb2": "\u0eb3",
}


def tokenize(text: str) -> tuple[str, ...]:
    """Lower-case words without punctuation. Hyphenated words stay whole; `'s` is split off."""
    pattern = _ASCII_TOKEN if text.isascii() else _TOKEN
    return tuple(map(intern, pattern.findall(_normalise(text))))


def plain_name(name: str) -> str:
    """A class's words. Case and hyphens do not count, nor the underscore of "traffic_light"."""
    return " ".join(tokenize(regex.sub("[_-]", " ", name)))


def token_spans(text: str) -> list[tuple[int, int]]:
    """For each token, the `start` and `end` at which `text[start:end]` spells it."""
    normal, pattern = _normalise(text), _ASCII_TOKEN if text.isascii() else _TOKEN
    spans = [match.span() for match in pattern.finditer(normal)]
    if normal == text.lower() and len(normal) == len(text):
        return spans
    # Normalising has moved characters. Offset i of the text is offset len(_normalise(text[:i])) of
    # the normal form, so invert that by bisection over the boundaries of graphemes.
    places = [0, *(character.end() for character in regex.finditer(r"\X", text))]

    def moved(place: int) -> int:
        return len(_normalise(text[:place]))

    firsts = (bisect_right(places, start, key=moved) - 1 for start, _ in spans)
    lasts = (bisect_left(places, end, key=moved) for _, end in spans)
    return [(places[first], places[last]) for first, last in zip(firsts, lasts, strict=True)]


def _normalise(text: str) -> str:
    text = unicodedata.normalize("NFKC", text)
    for spelling, usual in _RESPELLINGS.items():
        text = text.replace(spelling, usual)
    return text.lower()
