"""The phrases of a whole split, in a tenth of the memory that their objects would take."""

from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import fields
from functools import cache
from operator import attrgetter
from typing import Any

from cvae_grounding.core.samples import Sample, Sentence
from cvae_grounding.text.phrases import Phrase

PhrasesByCaption = Sequence[Sequence[Phrase]]

_VALUES = attrgetter(*(field.name for field in fields(Phrase)))
_PARTS = slice(3), slice(3, 6), slice(6, None)  # of those: its place, its words, and the rest


class PhraseTable:
    """By sample, the phrases that `find` gives for each caption's words. It asks once for each.

    Whole phrases seldom recur, but their parts do. So a phrase is kept as the ids of its parts.
    """

    def __init__(self, samples: Iterable[Sample], find: Callable[[Sentence], list[Phrase]]) -> None:
        ids: dict[tuple[Any, ...], int] = {}

        @cache
        def packed(tokens: tuple[str, ...], text: str) -> Sequence[int]:
            rows = map(_VALUES, find(Sentence(tokens, text=text)))
            return array("I", [ids.setdefault(row[at], len(ids)) for row in rows for at in _PARTS])

        self._samples = [[packed(s.tokens, s.text) for s in sample.sentences] for sample in samples]
        self._parts = list(ids)

    def __getitem__(self, index: int) -> PhrasesByCaption:
        return list(map(self._unpacked, self._samples[index]))

    def __iter__(self) -> Iterator[PhrasesByCaption]:
        return map(self.__getitem__, range(len(self._samples)))

    def _unpacked(self, ids: Sequence[int]) -> list[Phrase]:
        parts = map(self._parts.__getitem__, ids)
        phrases = zip(parts, parts, parts, strict=True)
        return [Phrase(*place, *words, *rest) for place, words, rest in phrases]
