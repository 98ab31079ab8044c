"""The classes to ground, from a list or from the captions' nouns, and the captions' language."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.files import read_lines
from cvae_grounding.core.samples import Sample, Sentence
from cvae_grounding.text.languages import LANGUAGES
from cvae_grounding.text.phrases import parse
from cvae_grounding.text.tagging import apparent_language
from cvae_grounding.text.tokens import tokenize

_MOST_CLASSES = 500
_MOST_CAPTIONS = 40_000  # of more, an evenly spaced sample is tagged
# The tagger errs now and then, as in "a man smiles". So a word counts as a noun only if it heads a
# phrase in this share of its uses.
_NOUN_SHARE = 0.3


def read_classes(path: Path) -> tuple[str, ...]:
    """One name a line, in lower case, without repeats."""
    names = (" ".join(tokenize(line)) for line in read_lines(path))
    if not (classes := tuple(dict.fromkeys(filter(None, names)))):
        raise InputError(f"{path}: names no class. Write one a line.")
    if wordy := next((name for name in classes if name.count(" ") >= 5), None):
        raise InputError(f"{path}: {wordy[:60]!r} is too long for a class. Write one a line.")
    return classes


def frequent_nouns(
    samples: Iterable[Sample], where: object, language: str = "en"
) -> tuple[str, ...]:
    """The commonest head nouns of the phrases, in the singular. `where` starts an error."""
    if language not in LANGUAGES:
        raise InputError(
            f"{where}: with the language `other`, its nouns cannot be found. List them in "
            "--data.classes."
        )
    sentences = _sampled(samples)
    words = Counter(token.lower() for sentence in sentences for token in sentence.tokens)
    as_noun: Counter[str] = Counter()
    forms = defaultdict(set)
    for word, lemma in _nouns(sentences, language):
        as_noun[lemma] += 1
        forms[lemma].add(word)
    nouns = [
        lemma
        for lemma, count in as_noun.items()
        if count >= _NOUN_SHARE * sum(words[word] for word in forms[lemma])
        if len(lemma) > 1 and lemma[0].isalpha()
    ]
    if not nouns:
        name = LANGUAGES[language].name
        raise InputError(f"{where}: no {name} noun was found in it. Give a list of classes.")
    return tuple(sorted(nouns, key=lambda name: (-as_noun[name], name))[:_MOST_CLASSES])


def noun_lemmas(samples: Iterable[Sample], language: str) -> dict[str, str]:
    """The commonest lemma of each noun form in the captions. A lemma maps to itself."""
    uses = Counter(_nouns(_sampled(samples), language))
    lemmas = dict(pair for pair, _ in reversed(uses.most_common()))
    return {lemma: lemma for lemma in lemmas.values()} | lemmas


def language_of(sentences: Iterable[Sentence], stated: str) -> str:
    """`stated`, unless the captions are plainly in another language: then its code, or `other`."""
    return apparent_language((token for s in sentences for token in s.tokens), stated)


def require_language(
    sentences: Iterable[Sentence], stated: str, where: object, remedy: str
) -> None:
    """Refuse captions in another language. `remedy` may hold `{code}`."""
    if (code := language_of(sentences, stated)) != stated:
        looks = f"like {LANGUAGES[code].name}, not" if code in LANGUAGES else "unlike"
        raise InputError(
            f"{where}: the captions look {looks} {LANGUAGES[stated].name}. "
            + remedy.format(code=code)
        )


def _sampled(samples: Iterable[Sample]) -> list[Sentence]:
    sentences = [sentence for sample in samples for sentence in sample.sentences]
    return sentences[:: len(sentences) // _MOST_CAPTIONS + 1]


def _nouns(sentences: Iterable[Sentence], language: str) -> Iterator[tuple[str, str]]:
    """The word and lemma of each phrase's head, unless it is no noun, as "red" or "someone"."""
    for sentence in sentences:
        parsed = parse(sentence, LANGUAGES[language])
        for phrase in parsed.phrases():
            if parsed.is_noun(phrase.head):
                yield sentence.tokens[phrase.head].lower(), phrase.lemma
