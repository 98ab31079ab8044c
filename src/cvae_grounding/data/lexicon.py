"""From a caption's phrases to the `Queries` that the network scores.

A phrase has a row in the detector's class layer: weights followed by a bias, so that a region's
logit is `[features, 1] · row`. It also has terms, for which q learns vectors.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from tqdm import tqdm

from cvae_grounding.core.batch import (
    MOST_MODIFIERS,
    NO_CLASS,
    NO_PHRASE,
    NO_TERM,
    SEVERAL,
    Captions,
    Queries,
)
from cvae_grounding.core.samples import Sentence, Which
from cvae_grounding.data.collate import collate_captions
from cvae_grounding.data.phrase_table import PhrasesByCaption
from cvae_grounding.data.phrases import (
    absent_phrases,
    noun_phrases,
    with_class_words,
    without_idle_words,
    word_phrase,
)
from cvae_grounding.data.schema import Schema
from cvae_grounding.features.extraction.settings import ExtractorSettings
from cvae_grounding.features.extraction.text_encoder import PROMPT, text_encoder
from cvae_grounding.features.sample import BACKGROUND
from cvae_grounding.text.english import words_of
from cvae_grounding.text.languages import LANGUAGES
from cvae_grounding.text.nouns import EVERYDAY_NOUNS
from cvae_grounding.text.phrases import Phrase
from cvae_grounding.text.tagging import lemma_alone
from cvae_grounding.text.tokens import plain_name

EVERYDAY_LOGIT = -6.0
"""OWL-ViT's usual logit for a noun that a region does not show."""

_FEWEST_EVERYDAY_CLASSES = 50  # the mean logit of fewer is no guide to that
_SOME_EVERYDAY_NOUNS = EVERYDAY_NOUNS[::8]  # enough for a mean, and quick to encode
_ALIKE_NOUNS = 3
_TEXTS_AT_ONCE = 2048  # between two moves of the progress bar
_SHORTEST_PART = 4  # letters of a compound's last part


@dataclass(frozen=True)
class Lexicon:
    """Finds the phrases of captions, and looks up their rows and terms.

    Attributes:
        by_phrase: Whether those are noun phrases, and not class words.
    """

    schema: Schema
    by_phrase: bool

    @property
    def reads_text(self) -> bool:
        """Whether the detector's text encoder makes the rows."""
        return self.by_phrase and bool(self.schema.layout.extractor)

    @property
    def has_detector(self) -> bool:
        return self.reads_text or bool(self._named_rows)

    def unannotated(self, sentence: Sentence) -> Sentence:
        """The sentence as it is trained on and scored: by its words alone."""
        bare = Sentence(sentence.tokens, text=sentence.text)
        return bare if self.by_phrase else with_class_words(bare, self.schema.vocabulary)

    def asked(self, sentence: Sentence) -> Sentence:
        """As `unannotated`, with its given phrases. The "hat" of "no hat" is no class word."""
        bare = without_idle_words(self.unannotated(sentence), self.schema.language)
        return replace(bare, phrases=sentence.phrases)

    def phrases(self, sentence: Sentence, max_length: int | None = None) -> list[Phrase]:
        """Its noun phrases, or else its mentions within the first `max_length` words."""
        if self.by_phrase:
            return noun_phrases(sentence, self.schema.language, self.schema.vocabulary)
        tokens = sentence.tokens[:max_length]
        return [word_phrase(tokens, m) for m in sentence.mentions if m.position < len(tokens)]

    def class_phrase(self, name: str) -> Phrase:
        """A class's name, unparsed. Its last word is its noun, or the plural of a learnt one."""
        *modifiers, noun = words = tuple(plain_name(name).split())
        if len(self.schema.terms) > 1 and f"noun {noun}" not in self._ids:
            lemma = lemma_alone(noun, self.schema.language)
            noun = lemma if f"noun {lemma}" in self._ids else noun
        return Phrase(0, len(words), len(modifiers), noun, words, tuple(modifiers), is_class=True)

    def collate(
        self,
        sentences: Sequence[Sequence[Sentence]],
        phrases: Sequence[PhrasesByCaption],
        max_length: int | None = None,
        known: Mapping[str, np.ndarray] | None = None,
    ) -> Captions:
        """Each picture's captions, with the queries of their phrases.

        Args:
            known: The phrases' `text_rows`, if they have been worked out before.
        """
        tokens = [[sentence.tokens for sentence in picture] for picture in sentences]
        captions = collate_captions(tokens, self.schema.vocabulary, max_length)
        flat = [phrase for picture in phrases for caption in picture for phrase in caption]
        lengths, words = captions.lengths.tolist(), len(captions.owner)
        offset, owners, nouns, twins = 0, [], [], []
        partners: list[list[int]] = []
        for b, picture in enumerate(phrases):
            for length, caption in zip(lengths[b], picture, strict=False):
                owners += [b] * len(caption)
                nouns += [offset + p.head if p.head < length - 1 else words for p in caption]
                partners += _partners(caption, first=len(partners))
                lemmas = [phrase.lemma for phrase in caption]
                twins += [lemmas.count(lemma) > 1 for lemma in lemmas]
                offset += length
        noun = torch.tensor(nouns, dtype=torch.long)
        if self.by_phrase:
            classes, rows = torch.full_like(noun, NO_CLASS), self._rows(flat, known)
        else:
            classes = captions.pack(captions.classes)[noun]
            rows = self._class_rows[classes.numpy()]
        terms = torch.tensor(list(map(self._term_ids, flat)), dtype=torch.long)
        absent = [
            (b, *ids)
            for b, picture in enumerate(sentences)
            for ids in (self._absent_ids(picture) if phrases[b] else ())
        ]
        denials = torch.tensor(absent, dtype=torch.long).view(len(absent), 3 + MOST_MODIFIERS)
        which = torch.tensor([p.which or Which(force=0) for p in flat], dtype=torch.float)
        queries = Queries(
            rows=torch.from_numpy(rows),
            classes=classes,
            terms=terms.view(len(flat), 2 + MOST_MODIFIERS),
            owner=torch.tensor(owners, dtype=torch.long),
            noun=noun,
            things=torch.tensor([p.count or SEVERAL for p in flat], dtype=torch.long),
            partners=torch.tensor(partners, dtype=torch.long).view(len(flat), 3),
            has_twin=torch.tensor(twins, dtype=torch.bool),
            which=which.view(len(flat), len(Which._fields)),
            absent=denials[:, 1:],
            absent_from=denials[:, 0],
            counts=tuple(sum(map(len, picture)) for picture in phrases),
            chooses=any(phrase.which for phrase in flat),
        )
        return replace(captions, queries=queries)

    def text_rows(self, phrases: Iterable[Phrase]) -> dict[str, np.ndarray]:
        """The text encoder's row for each different phrase."""
        texts = list(dict.fromkeys(map(self._text, phrases))) if self.reads_text else []
        rows: dict[str, np.ndarray] = {}
        starts = range(0, len(texts), _TEXTS_AT_ONCE)
        for start in tqdm(starts, "Reading phrases", leave=False, disable=len(starts) < 2 or None):
            part = texts[start : start + _TEXTS_AT_ONCE]
            rows.update(zip(part, read_texts(self.schema.layout.extractor, part), strict=True))
        return rows

    def read_ahead(self, sentences: Iterable[Sentence]) -> None:
        """Have the text encoder read their phrases now. It is much quicker on many at once."""
        phrases = [phrase for sentence in sentences for phrase in self.phrases(sentence)]
        self.text_rows(phrases)
        self.noun_rows(phrases)

    def noun_rows(self, phrases: Sequence[Phrase]) -> np.ndarray | None:
        """The rows of the phrases' nouns alone, where those differ from the phrases' own."""
        if not (self.reads_text and phrases):
            return None
        return read_texts(self.schema.layout.extractor, [PROMPT.format(p.lemma) for p in phrases])

    def alike_rows(self, phrases: Sequence[Phrase]) -> np.ndarray:
        """For each phrase, the mean row of the other everyday nouns that are most like it."""
        texts, extractor = list(map(self._text, phrases)), self.schema.layout.extractor
        everyday = read_texts(extractor, EVERYDAY_NOUNS)
        likeness = read_texts(extractor, texts) @ everyday.T
        likeness[np.array(texts)[:, None] == np.array(EVERYDAY_NOUNS)] = -np.inf
        return everyday[np.argsort(-likeness)[:, :_ALIKE_NOUNS]].mean(1)

    @cached_property
    def everyday_row(self) -> np.ndarray:
        """The mean row of everyday nouns. Some regions answer to any text, and this shows which."""
        if self.reads_text:
            return read_texts(self.schema.layout.extractor, _SOME_EVERYDAY_NOUNS).mean(0)
        if len(self._named_rows) >= _FEWEST_EVERYDAY_CLASSES:
            return np.mean(list(self._named_rows.values()), 0)
        return np.append(self._class_rows[NO_CLASS, :-1], np.float32(EVERYDAY_LOGIT))

    def _rows(self, phrases: list[Phrase], known: Mapping[str, np.ndarray] | None) -> np.ndarray:
        rows = self._class_rows[[NO_CLASS] * len(phrases)]
        known = self.text_rows(phrases) if known is None else known
        for row, phrase in zip(rows, phrases, strict=True):
            row[:] = known[self._text(phrase)] if self.reads_text else self._named_row(phrase)
        return rows

    def _text(self, phrase: Phrase) -> str:
        """The encoder knows English. Of another language it can read at best a noun alone."""
        if phrase.is_class:
            return PROMPT.format(" ".join(phrase.words))
        return " ".join(phrase.words) if self.schema.language == "en" else phrase.lemma

    def _named_row(self, phrase: Phrase) -> np.ndarray | int:
        """That of the longest class name that the phrase ends in: "hot dog" before "dog"."""
        modifiers = phrase.modifiers
        for start in range(len(modifiers) + 1):
            for noun in (phrase.words[len(modifiers)], phrase.lemma):
                if (name := " ".join([*modifiers[start:], noun])) in self._named_rows:
                    return self._named_rows[name]
        return 0

    @cached_property
    def _class_rows(self) -> np.ndarray:
        """By class. NO_CLASS, and every class of features without a classifier, gets zeros."""
        schema, classifier = self.schema, self.schema.classifier
        width = schema.layout.region_width if classifier is None else classifier.weight.shape[1]
        classes = len(schema.vocabulary.classes)
        rows = np.zeros((classes + 1, width + 1), np.float32)
        if classifier is not None:
            rows[:classes] = np.column_stack([classifier.weight, classifier.bias])[:classes]
        return rows

    @cached_property
    def _named_rows(self) -> dict[str, np.ndarray]:
        """By each name of each class that the detector knows."""
        named: dict[str, np.ndarray] = {}
        if classifier := (self.by_phrase and self.schema.all_classes) or self.schema.classifier:
            rows = np.column_stack([classifier.weight, classifier.bias]).astype(np.float32)
            for names, row in zip(classifier.names, rows, strict=True):
                for name in names.split(",") if names != BACKGROUND and row.any() else ():
                    named.setdefault(" ".join(words_of(name)), row)
        return named

    def _term_ids(self, phrase: Phrase) -> list[int]:
        ids = [self._ids.get(term, NO_TERM) for term in _terms(phrase)]
        language = LANGUAGES.get(self.schema.language)
        if language and language.compounds:  # an unknown "Schlittenhund" is a "Hund"
            parts = (phrase.lemma[at:] for at in range(len(phrase.lemma) - _SHORTEST_PART + 1))
            ids[0] = next(filter(None, (self._ids.get(f"noun {part}") for part in parts)), ids[0])
        return ids + [NO_TERM] * (2 + MOST_MODIFIERS - len(ids))

    def _absent_ids(self, sentences: Iterable[Sentence]) -> Iterator[list[int]]:
        """Only of phrases whose words are all known: "no purple hat" must not deny every hat."""
        for sentence in sentences if len(self.schema.terms) > 1 else ():
            for phrase in absent_phrases(sentence, self.schema.language):
                noun, _, *modifiers = ids = self._term_ids(phrase)
                if NO_TERM not in (noun, *modifiers[: len(phrase.modifiers)]):
                    yield ids

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {term: index for index, term in enumerate(self.schema.terms)}


def terms_of(pictures: Iterable[PhrasesByCaption]) -> list[str]:
    """Every term of these pictures' phrases."""
    phrases = (phrase for picture in pictures for caption in picture for phrase in caption)
    return sorted({term for phrase in phrases for term in _terms(phrase)})


def _partners(caption: Sequence[Phrase], first: int) -> Iterator[list[int]]:
    """`Queries.partners` of a caption, whose first phrase has the index `first` in its batch."""
    owned = {phrase.owner: index for index, phrase in reversed(list(enumerate(caption)))}
    for index, phrase in enumerate(caption):
        beside = (n for n in (index - 1, index + 1) if 0 <= n < len(caption))
        others = (n for n in beside if n not in (phrase.owner, owned.get(index)))
        neighbour = next((n for n in others if caption[n].lemma != phrase.lemma), None)
        found = phrase.owner, owned.get(index), neighbour
        yield [NO_PHRASE if n is None else first + n for n in found]


def _terms(phrase: Phrase) -> list[str]:
    modifiers = (f"modifier {word}" for word in phrase.modifiers[-MOST_MODIFIERS:])
    return [f"noun {phrase.lemma}", f"governor {phrase.governor}", *modifiers]


def read_texts(extractor: str, texts: Sequence[str]) -> np.ndarray:
    """The rows of `texts`, by the text encoder of the detector that these settings name."""
    if not texts:
        return np.zeros(0, np.float32)
    encoder = text_encoder(ExtractorSettings.from_json(extractor))
    with torch.autocast("cpu", enabled=False):
        return np.pad(encoder(texts).numpy(), ((0, 0), (0, 1)))  # the bias is 0
