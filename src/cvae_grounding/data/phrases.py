"""Which phrases of a caption get a box: its noun phrases, or else its class words."""

from collections.abc import Sequence
from dataclasses import replace

from cvae_grounding.core.batch import MOST_MODIFIERS, NO_CLASS
from cvae_grounding.core.samples import Mention, Sentence
from cvae_grounding.data.vocabulary import Vocabulary
from cvae_grounding.text.cues import DENYING_WORDS
from cvae_grounding.text.english import ARTICLES, LINKS, group_size, start_of
from cvae_grounding.text.languages import ENGLISH, LANGUAGES
from cvae_grounding.text.phrases import Extent, Phrase, parse


def with_class_words(sentence: Sentence, vocabulary: Vocabulary) -> Sentence:
    """The sentence with a mention of each word that names a class, and no other mention."""
    classes = vocabulary.classes_of(sentence.tokens)
    mentions = (Mention(at, vocabulary.classes[c]) for at, c in enumerate(classes) if c != NO_CLASS)
    return replace(sentence, mentions=tuple(mentions))


def without_idle_words(sentence: Sentence, language: str) -> Sentence:
    """The sentence without the mentions that name nothing in the picture."""
    if not sentence.mentions or language not in LANGUAGES:
        return sentence
    parsed = parse(sentence, LANGUAGES[language])
    kept = (mention for mention in sentence.mentions if not parsed.names_nothing(mention.position))
    return replace(sentence, mentions=tuple(kept))


def absent_phrases(sentence: Sentence, language: str) -> list[Phrase]:
    """The things that the sentence says are not there."""
    if language not in LANGUAGES or DENYING_WORDS.isdisjoint(sentence.tokens):
        return []  # every training step asks, so most captions must get by without a parse
    return parse(sentence, LANGUAGES[language]).absent()


def word_phrase(tokens: Sequence[str], mention: Mention) -> Phrase:
    """A class word as a phrase of one token, found without a tagger.

    Its modifiers go back to the nearest article or linking word. Its governor is that link, or the
    word before that article.
    """
    at, words = mention.position, ["", *(token.lower() for token in tokens)]
    start = at + 1
    while start > 1 and words[start - 1] not in ARTICLES and words[start - 1] not in LINKS:
        start -= 1
    return Phrase(
        start=at,
        end=at + 1,
        head=at,
        lemma=mention.label,
        words=(words[at + 1],),
        modifiers=tuple(words[start : at + 1][-MOST_MODIFIERS:]),
        governor=words[start - 2 if words[start - 1] in ARTICLES else start - 1],
        count=group_size(tokens, at),
        is_tangible=ENGLISH.is_tangible(mention.label),
    )


def noun_phrases(sentence: Sentence, language: str, vocabulary: Vocabulary) -> list[Phrase]:
    """Those that are given with the sentence, or else those found in it.

    An annotated word always ends a phrase, since that is where it is scored.
    """
    if sentence.phrases is None:
        extents = _with_mentions(found_extents(sentence, language, vocabulary), sentence)
    else:
        extents = [(given.start, given.end) for given in sentence.phrases]
        ends = {end for _, end in extents}
        extents += [extent for extent in _with_mentions([], sentence) if extent[1] not in ends]
    if language in LANGUAGES:
        return parse(sentence, LANGUAGES[language]).phrases(extents)
    return [_untagged(sentence, extent, vocabulary) for extent in extents]


def found_extents(sentence: Sentence, language: str, vocabulary: Vocabulary) -> list[Extent]:
    """Where the phrases are, by the caption's words alone."""
    if language in LANGUAGES:
        return parse(sentence, LANGUAGES[language]).extents
    return [
        (start_of(vocabulary.classes[index], sentence.tokens, position), position + 1)
        for position, index in enumerate(vocabulary.classes_of(sentence.tokens))
        if index != NO_CLASS
    ]


def _with_mentions(found: Sequence[Extent], sentence: Sentence) -> list[Extent]:
    starts = {end: start for start, end in found}
    for mention in sentence.mentions:
        if (position := mention.position) < len(sentence.tokens):
            around = (start for start, end in found if start <= position < end)
            starts[position + 1] = min(
                [position if mention.start is None else mention.start, *around]
            )
    return sorted((start, end) for end, start in starts.items())


def _untagged(sentence: Sentence, extent: Extent, vocabulary: Vocabulary) -> Phrase:
    """Its noun is its last word that names a class, or else its last word."""
    (start, end), words = extent, [token.lower() for token in sentence.tokens]
    classes = vocabulary.classes_of(words)
    head = next((at for at in reversed(range(start, end)) if classes[at] != NO_CLASS), end - 1)
    lemma = words[head] if classes[head] == NO_CLASS else vocabulary.classes[classes[head]]
    governor = words[start - 1] if start else ""
    return Phrase(start, end, head, lemma, tuple(words[start:end]), (*words[start:head],), governor)
