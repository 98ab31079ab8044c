"""The words to ground: from a list, or the likely nouns of the captions."""

# ruff: noqa: SIM905

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.samples import Sample
from cvae_grounding.io.files import read_lines
from cvae_grounding.text.english import singular, tokenize
from cvae_grounding.text.nouns import EVERYDAY_NOUNS

_MOST = 500
# A word counts as a noun if this share of its uses end a noun phrase, which verbs and adjectives
# seldom do.
_HEAD_SHARE = 0.4

_OF_ONE = {"a", "an", "one", "another", "each", "every", "this"}
_OPENERS = _OF_ONE | set(
    """
    the some any several many few both these those other his her its their my your our 's
    two three four five six seven eight nine ten
    about above across after against along among around at before behind below beneath beside
    between by down during for from in inside into near of off on onto outside over past through
    toward towards under underneath up upon with within without
    """.split()
)
_CLOSERS = set(
    """
    and or but as if so than then that to while whilst when where which who whose what how until
    i you he she it we they me him them us himself herself itself themselves there here
    am is are was were be been being has have had do does did can will 're 've 'll 'd 'm n't
    not no all out away back together very just also too next nearby alone ahead
    """.split()
)
_NOT_THINGS = set(
    """
    black white red green blue yellow brown grey gray pink purple tan dark bright
    big small large little young old tall long short
    front side middle edge end top bottom left right center centre background foreground distance
    air midair day night time way kind type pair lot view something other
    """.split()
)
_KNOWN = frozenset(EVERYDAY_NOUNS)


def read_classes(path: Path) -> tuple[str, ...]:
    """One name a line, in lower case, without repeats."""
    names = (" ".join(tokenize(line)) for line in read_lines(path))
    if not (classes := tuple(dict.fromkeys(filter(None, names)))):
        raise InputError(f"{path}: names no class. Write one a line.")
    if wordy := next((name for name in classes if name.count(" ") >= 5), None):
        raise InputError(f"{path}: {wordy[:60]!r} is too long for a class. Write one a line.")
    return classes


def frequent_nouns(samples: Iterable[Sample], where: object) -> tuple[str, ...]:
    """The 500 commonest likely nouns in English captions, in the singular.

    A word is a likely noun if it names an everyday thing or often ends a noun phrase. `where`
    names the captions in an error.
    """
    sentences = [sentence.tokens for sample in samples for sentence in sample.sentences]
    words = Counter(word for tokens in sentences for word in tokens)
    heads = Counter(word for tokens in sentences for word in _heads(tokens))
    known = _KNOWN | words.keys()
    uses: Counter[str] = Counter()
    as_head: Counter[str] = Counter()
    for word, count in words.items():
        name = word if word in _KNOWN else singular(word, known)
        uses[name] += count
        as_head[name] += heads[word]
    nouns = [
        name
        for name, count in uses.items()
        if name in _KNOWN or as_head[name] >= _HEAD_SHARE * count
        if name not in _NOT_THINGS and len(name) > 1 and name[0].isalpha()
    ]
    if not nouns:
        raise InputError(f"{where}: no English noun was found in it. Give a list of classes.")
    return tuple(sorted(nouns, key=lambda name: (-uses[name], name))[:_MOST])


def _heads(tokens: Sequence[str]) -> Iterator[str]:
    """The last word of each phrase that a determiner or preposition opens."""
    for start, opener in enumerate(tokens):
        if opener not in _OPENERS:
            continue
        head = None
        for word in tokens[start + 1 :]:
            plural = singular(word) != word or word == "people"
            verb = word.endswith(("ing", "ed")) or (plural and opener in _OF_ONE)
            if word in _OPENERS or word in _CLOSERS or (verb and head and head not in _NOT_THINGS):
                break
            head = word
            if plural:
                break
        if head is not None:
            yield head
