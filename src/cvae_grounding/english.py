"""The little English that grounding needs: tokens and noun numbers, by rule."""

import re
import unicodedata
from collections.abc import Container

_TOKEN = re.compile(r"\d+(?:[.,]\d+)+|\w+?(?=n't\b)|n't\b|'(?:s|re|ve|ll|d|m)\b|\w+(?:-\w+)*")

_IRREGULAR = {
    "children": "child",
    "feet": "foot",
    "geese": "goose",
    "graffiti": "graffitus",  # as the Flickr30k Entities class list spells it
    "mice": "mouse",
    "oxen": "ox",
    "teeth": "tooth",
}
_SINGULAR_LOOKING_PLURAL = {"abdomen", "canvas", "his", "its", "lens", "news", "ramen", "specimen"}
_SINGULAR_ENDINGS = ("ss", "us", "is")
_PLURAL_ENDINGS = (  # plural ending, singular ending; the likelier reading first
    ("men", "man"),
    ("sses", "ss"),
    ("shes", "sh"),
    ("ches", "ch"),
    ("xes", "x"),
    ("ies", "y"),
    ("lves", "lf"),
    ("eaves", "eaf"),
    ("arves", "arf"),
    ("knives", "knife"),
    ("atoes", "ato"),
    ("s", ""),
    ("es", ""),
    ("ves", "fe"),
    ("ves", "f"),
)


def tokenize(text: str) -> tuple[str, ...]:
    """Lower-case words without punctuation. Hyphenated words stay whole; `'s` is split off."""
    return tuple(_TOKEN.findall(unicodedata.normalize("NFKC", text).replace("’", "'").lower()))


def singular(word: str, known: Container[str] = ()) -> str:
    """The singular of a lower-case noun, preferring a spelling that is in `known`."""
    if word in _IRREGULAR:
        return _IRREGULAR[word]
    spellings = [
        word.removesuffix(plural) + ending
        for plural, ending in _PLURAL_ENDINGS
        if word.endswith(plural) and len(word) > 2
    ]
    if not spellings or word.endswith("ss") or word in _SINGULAR_LOOKING_PLURAL:
        return word
    guess = word if word.endswith(_SINGULAR_ENDINGS) or len(spellings[0]) < 3 else spellings[0]
    return next((spelling for spelling in spellings if spelling in known), guess)
