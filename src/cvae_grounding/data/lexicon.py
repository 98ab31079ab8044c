"""What the detector is asked for, given a phrase: a row of its class layer.

A row is the layer's weights followed by its bias, so a region's logit is `[features, 1] · row`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

from cvae_grounding.core.layout import FeatureLayout
from cvae_grounding.features.extraction.settings import ExtractorSettings
from cvae_grounding.features.extraction.text_encoder import PROMPT, TextEncoder
from cvae_grounding.features.sample import BACKGROUND, Classifier
from cvae_grounding.text.english import words_of
from cvae_grounding.text.languages import LANGUAGES
from cvae_grounding.text.nouns import EVERYDAY_NOUNS
from cvae_grounding.text.phrases import Phrase

_SHORTEST_PART = 4  # letters of a compound's last part
_SOME_EVERYDAY_NOUNS = EVERYDAY_NOUNS[::8]  # enough for a mean, and quick to encode

ReadText = Callable[[Sequence[str]], Tensor]
"""The detector's text encoder."""


@dataclass(frozen=True)
class Lexicon:
    """A phrase takes the first row that there is: its noun's learnt one, its text's, its class's.

    Attributes:
        named: The rows of the detector's classes, by name.
        read_text: The detector's text encoder, if the features have one.
        learnt: By lemma, the rows of the nouns for which the captions are trusted instead.
    """

    language: str
    named: Mapping[str, Tensor] = field(default_factory=dict)
    read_text: ReadText | None = None
    learnt: Mapping[str, Tensor] = field(default_factory=dict)

    @property
    def is_empty(self) -> bool:
        """Whether there is no detector to ask."""
        return not self.named and self.read_text is None

    def noun_rows(self, nouns: Sequence[str]) -> dict[str, Tensor]:
        """Those of nouns on their own, where there is one."""
        rows = self.rows([Phrase(0, 1, 0, noun, (noun,)) for noun in nouns])
        return {noun: row for noun, row in zip(nouns, rows, strict=True) if row is not None}

    def rows(self, phrases: Sequence[Phrase]) -> list[Tensor | None]:
        """None for a phrase of which nothing is known."""
        rows = [self.learnt.get(self.learnt_noun(phrase.lemma)) for phrase in phrases]
        unknown = [index for index, row in enumerate(rows) if row is None]
        if self.read_text is None:
            for index in unknown:
                rows[index] = self._class_row(phrases[index])
        elif unknown:
            read = self.text_rows([self._text(phrases[index]) for index in unknown])
            for index, row in zip(unknown, read, strict=True):
                rows[index] = row
        return rows

    def reference_rows(self, phrases: Sequence[Phrase], rows: Tensor) -> tuple[Tensor, Tensor]:
        """To judge the phrases' `rows` by: each one's noun's row, and the everyday nouns' mean.

        It needs the text encoder. A prompt shifts all logits, so the mean has one where the
        phrase's own row has: that is a learnt row, which is made from those of classes.
        """
        is_learnt = torch.tensor([[self.learnt_noun(p.lemma) in self.learnt] for p in phrases])
        nouns = self.text_rows([PROMPT.format(phrase.lemma) for phrase in phrases])
        bare, prompted = (
            self.text_rows([form.format(noun) for noun in _SOME_EVERYDAY_NOUNS]).mean(0)
            for form in ("{}", PROMPT)
        )
        return rows.where(is_learnt, nouns), prompted.where(is_learnt, bare)

    def text_rows(self, texts: Sequence[str]) -> Tensor:
        assert self.read_text is not None
        return functional.pad(self.read_text(texts), (0, 1))  # the bias is 0

    def learnt_noun(self, lemma: str) -> str:
        """The lemma or, if only that was learnt, its last part: "Hund" of "Schlittenhund"."""
        language = LANGUAGES.get(self.language)
        starts = range(len(lemma) - _SHORTEST_PART + 1) if language and language.compounds else ()
        return next((lemma[at:] for at in starts if lemma[at:] in self.learnt), lemma)

    def _text(self, phrase: Phrase) -> str:
        """Of another language the encoder can read at best a loan word, such as "Frisbee"."""
        return " ".join(phrase.words) if self.language == "en" else phrase.lemma

    def _class_row(self, phrase: Phrase) -> Tensor | None:
        """That of the longest name that the phrase ends in: "hot dog" before "dog"."""
        modifiers = phrase.modifiers
        for start in range(len(modifiers) + 1):
            for noun in (phrase.words[len(modifiers)], phrase.lemma):
                if (name := " ".join([*modifiers[start:], noun])) in self.named:
                    return self.named[name]
        return None


def named_rows(classifier: Classifier | None) -> dict[str, Tensor]:
    """By each of a class's names. A row of zeros stands for a class that the detector lacks."""
    if classifier is None:
        return {}
    weight, bias = torch.tensor(classifier.weight), torch.tensor(classifier.bias)
    rows = torch.cat([weight, bias[:, None]], 1).float()
    named: dict[str, Tensor] = {}
    for names, row in zip(classifier.names, rows, strict=True):
        for name in names.split(",") if names != BACKGROUND and row.any() else ():
            named.setdefault(" ".join(words_of(name)), row)
    return named


def text_reader(layout: FeatureLayout) -> ReadText | None:
    """The text encoder of the detector that made such features. It is loaded at its first use."""
    return _LazyReader(layout.extractor) if layout.extractor else None


@dataclass(frozen=True)
class _LazyReader:
    """It holds no model itself, so that it is cheap to copy and to pickle."""

    extractor: str

    def __call__(self, texts: Sequence[str]) -> Tensor:
        settings = ExtractorSettings.from_json(self.extractor)
        detector = ExtractorSettings(detector=settings.detector, revisions=settings.revisions)
        return _encoder(detector)(texts)


@cache
def _encoder(settings: ExtractorSettings) -> TextEncoder:
    # Validation may be the first to ask, and weights made in its inference mode would stay so.
    with torch.inference_mode(False), torch.random.fork_rng(devices=[]):
        return TextEncoder.load(settings)
