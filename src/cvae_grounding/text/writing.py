"""A caption's words as a tagger should see them: with capitals and punctuation, without noise."""

import html
from typing import NamedTuple

import regex

from cvae_grounding.core.samples import Sentence
from cvae_grounding.text.tagging import is_english
from cvae_grounding.text.tokens import token_spans

_FULL_STOP = "."

_ASIDE = regex.compile(
    r"""
      \[ (?!["']) [^\[\]\n]{1,80} \]                              # [door slams], but not ['dog']
    | ♪ [^♪]* ♪ | </?\p{L}[^<>\n]{0,80}>                          # a song, <image>
    | \( (?=[^()]{0,80}\p{Lu}{2}) [^()\p{Ll}]{2,80} \)            # (DOG BARKING)
    | (?&opening) (?:
          \( [^()]{1,80} \)                                       # (phone rings) Pick it up
        | \p{Lu}[\w'-]* (?:\ [\p{Lu}\d][\w'-]*){0,2} (?:\ \([^()]*\))? \** : (?=\**\s)  # Dr Lee:
        | \d{1,2} [.)] (?=\s)                                     # an item's number
      )
    | \b\p{Lu}{2,} (?:\ [\p{Lu}\d]+){0,2} (?:\ \([^()]*\))? : (?=\s)  # WOMAN:, after any word
    (?(DEFINE) (?P<opening> (?<= (?:^|[.!?\n\])]|>>) [\s*#>-]{0,20} ) ) )
    """,
    regex.VERBOSE,
)
_ENTITY = regex.compile(r"&#?\w+;")
# A long line that goes on in lower case was only wrapped. Any other line break ends a sentence.
_LINE_BREAK = regex.compile(
    r"\n(?=[ \t]*\p{Ll})(?<=(?:\S++[ \t]++){4}\S++[ \t\r]*+\n)|(?P<end>[\n|•])"
)
_PUNCTUATION = regex.compile(r"[,;:.!?()]|(?<= )&")
_CLITICS = ("s", "t", "re", "ve", "ll", "d", "m")


class Writing(NamedTuple):
    """A caption as written.

    Attributes:
        words: Its words and punctuation marks. The last is a full stop.
        places: For each token, the index of its word; None for a token of markup or of an aside.
            The tokens of "t - shirt" share a word.
    """

    words: list[str]
    places: list[int | None]


def writing_of(sentence: Sentence) -> Writing:
    spans = token_spans(sentence.text)
    if len(spans) != len(sentence.tokens):
        return Writing(list(sentence.tokens), list(range(len(sentence.tokens))))
    text, words, places, done = _cleaned(sentence.text), list[str](), list[int | None](), 0
    for token, (start, end) in zip(sentence.tokens, spans, strict=True):
        if text[start:end] != sentence.text[start:end]:
            places.append(None)
            continue
        gap, word = text[done:start], token.capitalize() if text[start].isupper() else token
        if words and gap == " - " and _is_hyphenated(words[-1], token):
            word = f"{words.pop()}-{word}"
        elif words and gap.strip() in ("'", "’") and token in _CLITICS:  # "isn ' t", "dog&#39;s"
            word = "n't" if token == "t" else f"'{token}"
            words[-1] = words[-1].removesuffix("n") if token == "t" else words[-1]
        elif words:
            words += ["and" if mark == "&" else mark for mark in _PUNCTUATION.findall(gap)[:1]]
        places.append(len(words))
        words.append(word)
        done = end
    # The tagger has learnt from sentences that end in a full stop.
    return Writing([*words, _FULL_STOP], places)


def _cleaned(text: str) -> str:
    """Of the same length, with entities decoded, and a full stop for each aside or line break."""
    text = _ENTITY.sub(lambda found: html.unescape(found[0]).ljust(len(found[0])), text)
    text = _ASIDE.sub(lambda found: _FULL_STOP.ljust(len(found[0])), text)
    return _LINE_BREAK.sub(lambda found: _FULL_STOP if found["end"] else " ", text)


def _is_hyphenated(before: str, after: str) -> bool:
    """Some models put spaces around every hyphen, which then looks like a dash."""
    is_letter = len(before) == 1 and before.isalpha() and after != "a"
    return is_letter or is_english(f"{before.lower()}-{after}")
