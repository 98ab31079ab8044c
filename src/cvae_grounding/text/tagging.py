"""Parts of speech and lemmas, from HanTa, whose models come inside its package."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from importlib.resources import files
from itertools import islice, pairwise
from math import inf
from typing import Any

from HanTa.HanoverTagger import EMPTY, END, START, UNKNOWN, HanoverTagger

from cvae_grounding.text.commands import command_verbs
from cvae_grounding.text.english import singular
from cvae_grounding.text.languages import ENGLISH, LANGUAGES, Language
from cvae_grounding.text.nouns import EVERYDAY_NOUNS

_LONGEST_WORD = 40  # the tagger's time grows fast with a word's length, so it reads only the end
_MOSTLY_CAPITALS = 0.7  # with this share of its words capitalised, a text is a title
_CACHED_WORDS = 100_000
_BEAM, _MARGIN = 6, 1.0  # HanTa drops a path that is this far behind the sixth best
_BARE_VERBS = ("VVB", "VVI")
_PLAIN_VERB = "put"  # stands in for a command's verb, so that its object is tagged as one
_SENTENCE_ENDS = (".", "!", "?")
_EVERYDAY = frozenset(EVERYDAY_NOUNS)

_WORDS_JUDGED = 5_000
_FEWEST_WORDS_JUDGED = 5  # by the lexicons alone
# The taggers' lexicons know jargon no better than French. But English jargon has no foreign
# function words, and few accents.
_FUNCTION_WORDS = {
    "en": "a and is of the with",
    "de": "auf das dem der ein eine einem einen einer im mit und zwei",
    "other": "avec con dans een el het il le les na och po por sur um uma un una une z",
}
_TELLING_SHARE = 0.1  # of function words, or of accented words
# The English tagger's lexicon has 96% of the words of Flickr's English captions and 21% of the
# German ones. The German tagger's has 51% and 82%.
_SURE_COVERAGE, _LEAST_COVERAGE = 0.75, 0.55

_Path = tuple[float, tuple[int, int], Any]
"""Some tags: their log probability, the last two of them, and the path of all but the last."""


def tag(words: Sequence[str], language: Language) -> list[str]:
    """The tag of each word and punctuation mark, worked out a sentence at a time."""
    pairs = enumerate(pairwise(words[:-1]), 2)
    ends = [end for end, (word, mark) in pairs if mark in _SENTENCE_ENDS and len(word) > 1]
    sentences = (list(words[start:end]) for start, end in pairwise([0, *ends, len(words)]))
    return [found for sentence in sentences for found in _tag_sentence(sentence, language)]


def _tag_sentence(words: list[str], language: Language) -> list[str]:
    """Capitals count only where some words have one and most do not."""
    verbs = list(command_verbs(words)) if language is ENGLISH else []
    words = [_PLAIN_VERB if at in verbs else word for at, word in enumerate(words)]
    capitals = sum(word[:1].isupper() for word in words[1:])
    cased = 0 < capitals < _MOSTLY_CAPITALS * len(words)
    tags = viterbi([word[-_LONGEST_WORD:] or "-" for word in words], language, cased)
    for at in verbs:
        tags[at] = _BARE_VERBS[0]
    return [
        language.noun_tag if found in language.plural_tags and _is_no_plural(word) else found
        for word, found in zip(words, tags, strict=True)
    ]


def viterbi(words: Sequence[str], language: Language, cased: bool) -> list[str]:
    """The tags of HanTa's `tag_sent`, which is slower: it tries every tag on every word."""
    tagger = _tagger(language)
    transitions = tagger.LP_trans_word
    paths: list[_Path] = [(0.0, (EMPTY, START), None)]
    for at, word in enumerate(words):
        emissions = _emissions(word, language, cased and at > 0)
        least = sorted([p[0] for p in paths])[-_BEAM] - _MARGIN if len(paths) >= _BEAM else -inf
        best: dict[tuple[int, int], _Path] = {}
        for path in paths:
            score, state, _ = path
            if score >= least:
                following, last = transitions[state], state[1]
                for tag, emission in emissions:
                    total, state = score + following[tag] + emission, (last, tag)
                    if state not in best or total > best[state][0]:
                        best[state] = total, state, path
        paths = list(best.values())
    tags, path = [], max(paths, key=lambda path: path[0] + transitions[path[1]][END])
    for _ in words:
        _, (_, tag), path = path
        tags.append(tagger.int2tag[tag])
    return tags[::-1]


@lru_cache(_CACHED_WORDS)
def _emissions(word: str, language: Language, cased: bool) -> list[tuple[int, float]]:
    """The word's possible tags, with log p(word | tag). Their order is HanTa's, and breaks ties."""
    tagger = _tagger(language)
    found = dict(tagger._tag_word(word, casesensitive=cased, conditional=True))
    tags = (tag for tag in tagger.LP_trans_word[EMPTY, START] if tag != END)
    is_unknown = found.keys() <= {UNKNOWN}
    return [(tag, float(found.get(tag, 0))) for tag in tags if is_unknown or tag in found]


def is_english(word: str) -> bool:
    """Whether the English tagger's lexicon has a lower-case word."""
    return word in _tagger(ENGLISH).cache


def _is_no_plural(word: str) -> bool:
    """The tagger guesses at words that it lacks, and takes "grasper" for the plural of "grasp"."""
    return not is_english(word := word.lower()) and singular(word) == word


@lru_cache(_CACHED_WORDS)
def may_be_verb(word: str) -> bool:
    """Whether an English word is ever a bare verb, as "swing" is and "tennis" is not."""
    return any(tag in _BARE_VERBS for tag, _ in _tagger(ENGLISH).tag_word(word[-_LONGEST_WORD:]))


@lru_cache(_CACHED_WORDS)
def noun_lemma(word: str, tag: str, language: Language) -> str:
    """The singular of a lower-case word that is used as a noun."""
    if word in language.pairs or not 0 < len(word) <= _LONGEST_WORD:
        return word
    if language.plural_tags and tag not in language.plural_tags:
        return word
    if language is ENGLISH and (everyday := singular(word, _EVERYDAY)) in _EVERYDAY:
        return everyday  # the tagger has "leave" for "leaves"
    tag = tag if language.roles.get(tag) == "N" else language.noun_tag
    return _tagger(language).analyze(word, tag)[0].lower()


def lemma_alone(word: str, code: str) -> str:
    """The singular of a lower-case noun that comes without its sentence."""
    if (language := LANGUAGES.get(code)) is None:
        return word
    is_plural = language.plural_tags and singular(word) != word
    return noun_lemma(word, min(language.plural_tags) if is_plural else language.noun_tag, language)


def apparent_language(words: Iterable[str], stated: str) -> str:
    """`stated`, unless the words are plainly in another language: then its code, or `other`."""
    sample = list(islice(filter(str.isalpha, words), _WORDS_JUDGED))
    if not sample or stated not in LANGUAGES:
        return stated
    counts = Counter(word.lower() for word in sample)
    hits = {code: sum(counts[w] for w in text.split()) for code, text in _FUNCTION_WORDS.items()}
    likeliest = max([stated, *hits], key=hits.__getitem__)
    if len(sample) > 1 and hits[likeliest] >= _TELLING_SHARE * len(sample):
        return likeliest
    is_accented = sum(not word.isascii() for word in sample) >= _TELLING_SHARE * len(sample)
    if len(sample) < _FEWEST_WORDS_JUDGED:
        return stated
    shares = {}
    for code in dict.fromkeys([stated, *LANGUAGES]):
        known = _tagger(LANGUAGES[code]).cache
        shares[code] = sum(word.lower() in known for word in sample) / len(sample)
        if shares[code] >= _SURE_COVERAGE:
            return code
    best = max(shares, key=shares.__getitem__)
    if shares[best] >= _LEAST_COVERAGE:
        return best if is_accented else stated
    return "other" if is_accented and stated == "en" else stated


@cache
def _tagger(language: Language) -> HanoverTagger:
    # By its full path, as HanTa would first unpickle a file of that name in the current folder.
    return HanoverTagger(str(files("HanTa") / language.model))
