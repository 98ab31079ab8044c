"""Words, their ids and their classes."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Self

from cvae_grounding.core.batch import END, NO_CLASS
from cvae_grounding.core.samples import Sample
from cvae_grounding.text.english import singular, words_of

END_WORD = "<eos>"
UNKNOWN_WORD = "UNK"


@dataclass(frozen=True)
class Vocabulary:
    """The words that a model reads and writes, and the classes that it grounds.

    Attributes:
        words: By id. END_WORD is first and UNKNOWN_WORD last.
        classes: The class names.
        lemmas: Lemmas by word. A word that is not in it gets its singular, by rule.
    """

    words: tuple[str, ...]
    classes: tuple[str, ...]
    lemmas: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def from_samples(
        cls,
        samples: Iterable[Sample],
        classes: Sequence[str],
        min_count: int,
        lemmas: Mapping[str, str] | None = None,
    ) -> Self:
        """The lower-cased words that occur at least `min_count` times, commonest first."""
        tokens = chain.from_iterable(one.tokens for sample in samples for one in sample.sentences)
        counts = Counter[str]()
        for token, count in Counter(tokens).items():
            if token not in ("", UNKNOWN_WORD):
                counts[token.lower()] += count
        kept = (word for word, count in counts.items() if count >= min_count)
        words = sorted(kept, key=lambda word: (-counts[word], word))
        return cls((END_WORD, *words, UNKNOWN_WORD), tuple(classes), dict(lemmas or {}))

    @property
    def is_empty(self) -> bool:
        return self.words == (END_WORD, UNKNOWN_WORD)

    def __len__(self) -> int:
        return len(self.words)

    def encode(self, tokens: Iterable[str]) -> list[int]:
        """Word ids. A token that is unknown as it stands is tried in lower case."""
        ids, unknown = self._ids, len(self.words) - 1
        return [ids.get(token) or ids.get(token.lower()) or unknown for token in tokens]

    def decode(self, ids: Iterable[int]) -> tuple[str, ...]:
        return tuple(self.words[word] for word in ids if word != END)

    def class_of(self, token: str) -> int:
        """The index of the class that shares the token's lemma, or NO_CLASS."""
        if token not in self._token_classes:
            self._token_classes[token] = self._look_up_class(token)
        return self._token_classes[token]

    def classes_of(self, tokens: Sequence[str]) -> list[int]:
        """The class of each word of a sentence, or NO_CLASS.

        A class of several words, such as "hot dog", goes to the last of them, and the others then
        have none. Of two that overlap, the earlier wins, and then the longer.
        """
        classes = [self.class_of(token) for token in tokens]
        free = 0  # the first position that no such class has taken
        for start, token in enumerate(tokens if self._lengths else ()):
            for length in self._lengths.get(token.lower(), ()):
                end = start + length
                if free <= start and end <= len(tokens):
                    whole = self.class_of(" ".join(tokens[start:end]))
                    if whole != NO_CLASS:
                        classes[start:end], free = [NO_CLASS] * (length - 1) + [whole], end
        return classes

    def _look_up_class(self, token: str) -> int:
        word = token.lower()
        lemma = self.lemmas.get(token, self.lemmas.get(word))
        if lemma in self._lemma_classes:
            return self._lemma_classes[lemma]
        names = self._name_classes
        spellings = [word, lemma or singular(word, names)]
        *leading, last = words_of(word.replace("-", " ")) or [word]
        if leading:
            forms = (last, singular(last, self._last_words))
            spellings += (" ".join([*leading, form]) for form in forms)
        return next((names[spelling] for spelling in spellings if spelling in names), NO_CLASS)

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.words)}

    @cached_property
    def _name_classes(self) -> dict[str, int]:
        spaced = {" ".join(words_of(name)): index for index, name in enumerate(self.classes)}
        return spaced | {name.lower(): index for index, name in enumerate(self.classes)}

    @cached_property
    def _last_words(self) -> set[str]:
        return {word for name in self.classes for word in words_of(name)[-1:]}

    @cached_property
    def _lengths(self) -> dict[str, list[int]]:
        """By their first word, the lengths of the classes of several words, longest first."""
        lengths: dict[str, list[int]] = {}
        for words in sorted(map(words_of, self.classes), key=len, reverse=True):
            if len(words) > 1 and len(words) not in lengths.setdefault(words[0], []):
                lengths[words[0]].append(len(words))
        return lengths

    @cached_property
    def _lemma_classes(self) -> dict[str, int]:
        """As in GVD, the later of two classes that share a lemma takes all its words."""
        lemmas = self.lemmas
        return {lemmas[name]: index for index, name in enumerate(self.classes) if name in lemmas}

    @cached_property
    def _token_classes(self) -> dict[str, int]:
        return {}
