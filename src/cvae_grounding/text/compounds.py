"""The category name of an English phrase: its noun, or the compound that ends in it."""

# ruff: noqa: SIM905

from collections.abc import Iterator

from cvae_grounding.core.samples import Sentence
from cvae_grounding.text.english import ARTICLES, COLOURS
from cvae_grounding.text.languages import ENGLISH
from cvae_grounding.text.phrases import parse

_MOST_WORDS = 3  # "ice cream cone"

_DESCRIPTIONS = COLOURS | frozenset(
    """adult baby bamboo brick brunette cardboard cement ceramic chrome concrete cotton denim
    female fur giant glass iron leather little male marble metal plastic porcelain rubber silk steel
    stone straw teen teenage wicker wood wool youth""".split()
)
"""Modifiers that form no compound, though a tagger may call them nouns."""

_OTHER_THINGS = frozenset(
    """bean bag,cd player,dvd player,french fry,guinea pig,hot dog,ice cream,pit bull,
    record player,rubber band,sea lion,teddy bear""".replace("\n    ", "").split(",")
)
"""Compounds that are not a kind of their last word: a hot dog is no dog."""

_SET_PHRASES = _OTHER_THINGS | frozenset(
    """baby carriage,bathing suit,climbing wall,cutting board,dining room,dining table,diving board,
    fishing pole,fishing rod,frying pan,hard hat,high chair,hot tub,living room,parking lot,
    parking meter,potted plant,remote control,roller coaster,shopping bag,shopping cart,
    sleeping bag,steering wheel,stop sign,stuffed animal,swimming pool,walking stick,
    washing machine,wet suit""".replace("\n    ", "").split(",")
)
"""Compounds whose first word a tagger takes for an adjective or a verb."""

_PEOPLE = ENGLISH.collectives | {"anyone", "everyone", "somebody", "someone"}
_NO_THING = frozenset("anything everything it nothing something that this".split())


def name_of(sentence: Sentence, position: int, lemma: str) -> str | None:
    """For the English noun at `position`: "dog" of "two brown dogs", but "traffic light".

    A crowd's members and "someone" are each a "person". "Red" in "a man in red" has no name.
    """
    words = [token.lower() for token in sentence.tokens]
    before = words[position - 1] if position else ""
    if lemma in _NO_THING or (words[position] in COLOURS and before not in ARTICLES):
        return None
    if " " in lemma:  # a class of several words
        return lemma
    parsed = parse(sentence, ENGLISH)
    first = next((start for start, end in parsed.extents if start <= position < end), position)
    start = position
    while start > max(first, position + 1 - _MOST_WORDS):
        if not parsed.is_noun(start - 1) or words[start - 1] in _DESCRIPTIONS:
            break
        start -= 1
    if f"{before} {lemma}" in _SET_PHRASES:
        start = position - 1
    if start == position and lemma in _PEOPLE:
        return "person"
    return " ".join([*words[start:position], lemma])


def endings(sentence: Sentence, position: int, lemma: str) -> Iterator[str]:
    """The n-grams that end in the noun, longest first, each as written and in the singular.

    They stop at a compound such as "hot dog", which is not a "dog".
    """
    words = [token.lower() for token in sentence.tokens]
    for start in range(max(position + 1 - _MOST_WORDS, 0), position + 1):
        yield " ".join(words[start : position + 1])
        yield (singular := " ".join([*words[start:position], lemma.rpartition(" ")[2]]))
        if singular in _OTHER_THINGS:
            return
    yield lemma
