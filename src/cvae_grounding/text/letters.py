"""A letter for each word's part of speech.

N noun        A adjective    D determiner    P possessive (his)    C numeral    R adverb
G running     T painted      J and, comma    S 's                  X someone    . any other
"""

from collections.abc import Sequence

import regex

from cvae_grounding.text.english import singular
from cvae_grounding.text.languages import Language
from cvae_grounding.text.tagging import may_be_verb

_PARTICIPLE = regex.compile(r"\w*[aeiouy]\w*ing")
_TAG_ENDS, _LONGEST_TAG = (",", ";", "."), 3


def letters_of(words: Sequence[str], tags: Sequence[str], language: Language) -> str:
    """For lower-case words and punctuation marks, from the tagger's tags."""
    letters = _corrected(words, tags, language)
    return _letters_of_tags(words, letters) if _is_tag_list(words, letters) else letters


def _corrected(words: Sequence[str], tags: Sequence[str], language: Language) -> str:
    """A letter for each word, with the tagger's commonest errors corrected."""
    letters = [
        "J" if word == "," else language.roles.get(word_tag, ".")
        for word, word_tag in zip(words, tags, strict=True)
    ]
    opener = ""
    for at, (word, letter) in enumerate(zip(words, letters, strict=True)):
        before, after = "".join(letters[max(at - 1, 0) : at]), "".join(letters[at + 1 : at + 2])
        if letter == "C" and word in language.stand_ins and before == "A" and after != "N":
            letters[at] = "N"  # "a brown one"
        elif letter in "NA" and at and words[at - 1] in language.actors and _is_verb(word, after):
            letters[at], opener = ".", word
        elif letter == "N" and _follows_side(words[max(at - 3, 0) : at], word):
            letters[at - 1 : at + 1] = "N."
        elif letter not in "NART":
            opener = word
        elif tags[at] in language.plural_tags and before == "N" and after not in ("N", "S"):
            # No plural ends "a man skateboards" or "jeans talks", so that is a verb.
            is_verb = opener in language.singulars or tags[at - 1] in language.plural_tags
            if is_verb and word not in language.pairs and words[at - 1] not in language.collectives:
                letters[at] = "."
    return "".join(letters)


def _follows_side(before: Sequence[str], word: str) -> bool:
    """Whether a word is the verb of "the dog on the left sleeps"."""
    is_side = " ".join(before) in ("on the left", "on the right", "to the left", "to the right")
    return is_side and (stem := singular(word)) != word and may_be_verb(stem)


def _is_tag_list(words: Sequence[str], letters: str) -> bool:
    """Whether a caption is a few words between commas, such as "hook, specimen bag", or one tag."""
    items = "".join("," if word in _TAG_ENDS else "w" for word in words).split(",")
    marks = "".join(c for word, c in zip(words, letters, strict=True) if word not in _TAG_ENDS)
    is_list = sum(map(bool, items)) > 1
    return max(map(len, items)) <= _LONGEST_TAG and bool(
        regex.fullmatch("[NAGTC.]+" if is_list else "[NAGT]*[NA]", marks)
    )


def _letters_of_tags(words: Sequence[str], letters: str) -> str:
    """Each tag ends in a noun, whatever the tagger made of it without a sentence around it."""
    return "".join(
        "." if word in _TAG_ENDS else "N" if after in _TAG_ENDS else letter
        for word, after, letter in zip(words, [*words[1:], "."], letters, strict=True)
    )


def _is_verb(word: str, after: str) -> bool:
    """Whether the word after an actor is a verb: in "boy kick ball", not in "baby swing"."""
    has_object = after in ("D", "P") or (after == "N" and may_be_verb(singular(word)))
    return has_object or _PARTICIPLE.fullmatch(word) is not None
