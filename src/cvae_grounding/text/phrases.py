"""A caption's noun phrases. They are patterns of the letters that `letters.py` gives its words."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from sys import intern

import regex

from cvae_grounding.core.samples import Sentence, Which
from cvae_grounding.text import cues
from cvae_grounding.text.languages import Language
from cvae_grounding.text.letters import letters_of
from cvae_grounding.text.tagging import noun_lemma, tag
from cvae_grounding.text.writing import writing_of

Extent = tuple[int, int]
"""The tokens `start:end` of a sentence."""

_PHRASE = regex.compile(
    r"""
      [DP]{1,3} C? (?: (?&adjective) | G (?=A*N) | (?&painted) ){0,8} N+  # the two barking dogs
    | C? (?: (?&adjective) | (?&painted) ){0,8} N+                        # snow covered hills
    | [DP]{1,3} C? A{1,3} | X                                             # the other, someone
    (?(DEFINE)
      (?P<adjective> R? A (?: J{1,2} (?=R?A) )? | N (?=AN) )  # very old, black and white, sky blue
      (?P<painted> [NR]? T (?=A*N) )
    )
    """,
    regex.VERBOSE,
)
_COLOURS = regex.compile(r"A{1,2}(?:JA{1,2}){0,2}")  # as in "a man in black and white"
_COMPARING_TAGS = ("AJC", "AJS", "ORD")
_CACHED_CAPTIONS = 50_000  # training reads each more than once, and validation again and again
_MOST_WORDS_AFTER_HEAD = 6  # a text encoder keeps the end of a long phrase, and must keep the head


@dataclass(frozen=True, slots=True)
class Phrase:
    """A noun phrase, and what its caption says about it.

    Attributes:
        start: Its first token.
        end: One past its last token.
        head: The token of its noun.
        lemma: That noun's singular. For "another" and the like, that of the noun that it means.
        words: What describes the thing: the phrase without its determiners and numerals.
        modifiers: Those of `words` that stand before the noun.
        governor: The word before the phrase, or "" at the start.
        count: How many things it names; None for an unstated several.
        owner: The index of an earlier phrase that wears, holds or touches it.
        is_worn: Whether it is worn or held, and so lies within its owner. In "a man in white" and
            "a man in the sea", either may lie within the other.
        is_tangible: False if it names nothing that a box can hold, as "a trick" does.
        is_class: Whether it is the name of a class, and comes from no caption.
        which: Which of its kind it is, as in "the dog on the left" or "the smaller dog".
        relation: The index of an earlier phrase, and how that lies to this one: in "a cat under a
            table", the table has (0, "under").
    """

    start: int
    end: int
    head: int
    lemma: str
    words: tuple[str, ...]
    modifiers: tuple[str, ...] = ()
    governor: str = ""
    count: int | None = 1
    owner: int | None = None
    is_worn: bool = False
    is_tangible: bool = True
    is_class: bool = False
    which: Which | None = None
    relation: tuple[int, cues.Relation] | None = None


def parse(sentence: Sentence, language: Language) -> "Parse":
    """Tag a sentence, with a cache. Its mentions and given phrases are not read."""
    return _parse(sentence.tokens, sentence.text, language)


@lru_cache(_CACHED_CAPTIONS)
def _parse(tokens: tuple[str, ...], text: str, language: Language) -> "Parse":
    return Parse(Sentence(tokens, text=text), language)


class Parse:
    """A sentence with its tags."""

    def __init__(self, sentence: Sentence, language: Language) -> None:
        self._language = language
        written, places = writing_of(sentence)
        tags = tag(written, language)
        self._written = [intern(word.lower()) for word in written]
        # Unlike the tokens, these have a letter for each punctuation mark too.
        self._letters = letters_of(self._written, tags, language)
        self._tokens, self._places = sentence.tokens, places
        self._tags = ["" if place is None else tags[place] for place in places]
        self._roles = "".join("." if place is None else self._letters[place] for place in places)
        # A word of several tokens stands at the last. The others are empty, as is all noise.
        self._words, last = [""] * len(places), {place: at for at, place in enumerate(places)}
        for place, index in last.items():
            self._words[index] = "" if place is None else self._written[place]

    @cached_property
    def extents(self) -> list[Extent]:
        """Where its phrases are, in order, except those of things that are said to be absent."""
        return [extent for extent, is_absent in self._named.items() if not is_absent]

    def phrases(self, extents: Sequence[Extent] | None = None) -> list[Phrase]:
        """A phrase for each of `extents`, by default for those that were found."""
        extents = self.extents if extents is None else extents
        order = sorted(range(len(extents)), key=extents.__getitem__)
        found: dict[int, Phrase] = {}
        for index in order:
            phrase = self._phrase(*extents[index])
            if found:
                owner, is_worn = self._owner(phrase, found)
                relation, phrase = self._relation(phrase, found), self._resolved(phrase, found)
                if owner is not None or relation:
                    phrase = replace(phrase, owner=owner, is_worn=is_worn, relation=relation)
            found[index] = phrase
        self._choose(found)
        return [found[index] for index in range(len(extents))]

    def absent(self) -> list[Phrase]:
        """The things that are said not to be there."""
        return [self._phrase(*extent) for extent, is_absent in self._named.items() if is_absent]

    def names_nothing(self, index: int) -> bool:
        """Whether a token is in an aside, or is about an absent thing or the picture itself."""
        is_left_out = not any(start <= index < end for start, end in self.extents)
        return self._places[index] is None or (
            is_left_out and any(start <= index < end for start, end in self._chunks)
        )

    def is_noun(self, index: int) -> bool:
        word = self._words[index]
        return self._roles[index] == "N" and bool(word) and word not in self._language.stand_ins

    @cached_property
    def _named(self) -> dict[Extent, bool]:
        """Each phrase, and whether its thing is said to be absent."""
        found: list[Extent] = []
        for start, end in self._chunks:
            if self._is_place(end - 1) or cues.is_picture_itself(self._setting(start, end)):
                continue
            if found and self._continues(found[-1], start):
                start = found.pop()[0]
            found.append((start, end))
        named, last = dict[Extent, bool](), (0, 0)
        for start, end in found:
            in_list = named.get(last, False) and set(self._roles[last[1] : start]) <= {"J"}
            setting, last = self._setting(start, end), (start, end)
            named[last] = cues.is_denied(setting, in_list)
        return named

    @cached_property
    def _chunks(self) -> list[Extent]:
        found, place, tokens_at = [], 0, defaultdict(list)
        for token, at in enumerate(self._places):
            tokens_at[at].append(token)
        while place < len(self._letters):
            match = _PHRASE.match(self._letters, place)
            index = tokens_at[place][0] if tokens_at[place] else None
            if match is None and index and self._follows_wearing(index):
                match = _COLOURS.match(self._letters, place)
            end = match.end() if match else place + 1
            is_chunk = match or (index is not None and self._stands_in(index))
            if is_chunk and (inside := [t for at in range(place, end) for t in tokens_at[at]]):
                found.append((inside[0], inside[-1] + 1))
            place = end
        return found

    def _setting(self, start: int, end: int, limit: int | None = None) -> str:
        """That of the tokens `start:end`. It leaves out those from `limit` on."""
        places = [place for place in self._places[start:end] if place is not None] or [0]
        words = self._written[: None if limit is None else self._places[limit]]
        return cues.setting_of(words, places[0], places[-1] + 1)

    def _is_place(self, index: int) -> bool:
        language, word = self._language, self._words[index]
        is_part = word in language.parts and self._words[index + 1 : index + 2] == [language.of]
        return is_part or word in language.places

    def _stands_in(self, index: int) -> bool:
        is_mutual = self._words[index : index + 2] == ["one", "another"]
        return self._words[index] in self._language.stand_ins and not is_mutual

    def _follows_wearing(self, index: int) -> bool:
        before = self._words[index - 1]
        return before == "in" or before in self._language.wearing

    def _continues(self, earlier: Extent, start: int) -> bool:
        """Whether "of" joins two chunks: in "a group of people", not in "the roof of a house"."""
        between = self._words[earlier[1] : start]
        return between == [self._language.of] and self._roles[start] not in "DP"

    def _phrase(self, start: int, end: int) -> Phrase:
        head = self._head(start, end)
        first = next((at for at in range(start, head) if self._roles[at] not in "DPC"), head)
        last = min(end, head + 1 + _MOST_WORDS_AFTER_HEAD)
        noun = self._words[head] or self._tokens[head].lower()
        lemma = noun_lemma(noun, self._tags[head], self._language)
        modifiers = tuple(filter(None, self._words[first:head]))
        return Phrase(
            start,
            end,
            head,
            lemma,
            words=(*modifiers, noun, *filter(None, self._words[head + 1 : last])),
            modifiers=modifiers,
            governor=self._words[start - 1] if start else "",
            count=self._count(start, head, lemma),
            is_tangible=self._language.is_tangible(lemma),
        )

    def _head(self, start: int, end: int) -> int:
        """The last token; for a span of several phrases ("a man in red"), that of the first."""
        ends = [stop for _, stop in self.extents if start < stop <= end]
        is_longer = ends and any(role not in "NGTA" for role in self._roles[ends[0] : end - 1])
        return (ends[0] if is_longer else end) - 1

    def _count(self, start: int, head: int, lemma: str) -> int | None:
        language, word = self._language, self._words[head]
        before = self._words[start:head]
        if language.plural_tags:
            is_plural = self._tags[head] in language.plural_tags
        else:
            opening = self._words[max(start - 1, 0) : start + 1]
            is_plural = word != lemma and language.singulars.isdisjoint(opening)
        is_plural = (is_plural and word not in language.pairs) or lemma in language.collectives
        numerals = [language.numerals[w] for w in before if w in language.numerals]
        if numerals and (is_plural or not language.plural_tags):
            return numerals[-1]
        return None if is_plural else 1

    def _resolved(self, phrase: Phrase, earlier: dict[int, Phrase]) -> Phrase:
        """In "one dog chases another", the second phrase is about a dog too."""
        is_bare = self._tags[phrase.head] in _COMPARING_TAGS  # "the smaller", "the second"
        if not (is_bare or self._words[phrase.head] in self._language.stand_ins):
            return phrase
        meant = next(iter(earlier.values())).lemma
        return replace(phrase, lemma=meant, words=(*phrase.modifiers, meant))

    def _owner(self, phrase: Phrase, earlier: dict[int, Phrase]) -> tuple[int | None, bool]:
        """The phrase's `owner` and `is_worn`."""
        index, previous = next(reversed(earlier.items()))
        between, language = self._words[previous.end : phrase.start], self._language
        wearer = index if previous.owner is None else previous.owner
        roles = self._roles[previous.end : phrase.start]
        if self._roles[phrase.start] == "P" or not language.wearing.isdisjoint(between[-2:]):
            return wearer, True
        if roles == "S" or (len(between) == 1 and between[0] in language.touching):
            return index, roles == "S"
        # A list of clothes goes on, unless it comes to someone of the wearer's kind.
        if roles in ("", "J") and earlier[wearer].lemma != phrase.lemma:
            return previous.owner, previous.is_worn
        return None, False

    def _relation(
        self, phrase: Phrase, earlier: dict[int, Phrase]
    ) -> tuple[int, cues.Relation] | None:
        if not (name := cues.relation_of(self._setting(phrase.start, phrase.end))):
            return None
        return _wearer(next(reversed(earlier)), earlier), name

    def _choose(self, phrases: dict[int, Phrase]) -> None:
        """Give each its `which`. In "a man in a red shirt on the left", that is the man."""
        for index, phrase in phrases.items():
            # "On the top" is no place if it goes on with "shelf".
            limit = next((start for start, _ in self._named if start >= phrase.end), None)
            setting = self._setting(phrase.start, phrase.end, limit)
            if choice := cues.choice_of(setting):
                # The detector would take "left" or "smaller" for how the thing looks.
                kept = tuple(word for word in phrase.modifiers if word not in choice.words)
                words = (*kept, *phrase.words[len(phrase.modifiers) :])
                phrases[index] = replace(phrase, modifiers=kept, words=words)
                meant = _wearer(index, phrases) if choice.is_of_wearer else index
                phrases[meant] = replace(phrases[meant], which=choice.which)


def _wearer(index: int, phrases: dict[int, Phrase]) -> int:
    """Whoever wears or holds this phrase's thing, or else that thing."""
    phrase = phrases[index]
    is_worn = phrase.is_worn or phrase.governor == "in"
    return phrase.owner if is_worn and phrase.owner is not None else index
