"""How well each region fits a phrase: the detector's logit, and what captions have taught."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional

from cvae_grounding.core.batch import Visual
from cvae_grounding.core.layout import FeatureLayout
from cvae_grounding.data.lexicon import Lexicon, named_rows, text_reader
from cvae_grounding.features.sample import Classifier
from cvae_grounding.grounding.confidence import EVERYDAY_LOGIT, FEWEST_EVERYDAY_CLASSES, Logits
from cvae_grounding.model.correction import NO_WORD, PhraseCorrection, Queries, Regions
from cvae_grounding.text.phrases import Phrase

_MOST_MODIFIERS = 4


@dataclass(frozen=True)
class PhraseModel:
    """It runs on the CPU in float32, whatever the network does, as it is small.

    Attributes:
        fc7: The weight and bias of the detector's layer before its class layer, if it has one.
        words: By id, the words that `correction` has vectors for.
    """

    lexicon: Lexicon
    fc7: tuple[Tensor, ...] | None = None
    words: tuple[str, ...] = ("",)
    correction: PhraseCorrection | None = field(default=None, repr=False)

    def untrained(self) -> Self:
        """The detector alone."""
        return replace(self, lexicon=replace(self.lexicon, learnt={}), correction=None)

    @torch.no_grad()
    def __call__(self, phrases: Sequence[Sequence[Phrase]], visual: Visual) -> list[Logits | None]:
        """For each phrase of each picture in turn, its logits, or None if nothing is known."""
        flat = [phrase for own in phrases for phrase in own]
        owners = [b for b, own in enumerate(phrases) for _ in own]
        with torch.autocast("cpu", enabled=False):
            rows = self.lexicon.rows(flat)
            known = [k for k, row in enumerate(rows) if row is not None]
            if not known:
                return [None] * len(flat)
            asked = [flat[k] for k in known]
            queries = self.queries(asked, [rows[k] for k in known], [owners[k] for k in known])
            regions = self.regions(visual)
            all_rows = torch.stack([queries.rows, *self._references(asked, queries.rows)], 1)
            pairs = zip(all_rows, queries.owner, strict=True)
            logits = torch.stack([own @ regions.features[b].T for own, b in pairs])  # (K, 3, M)
            if self.correction is None:
                correction = torch.zeros_like(logits[:, 0])
            else:
                correction = self.correction(queries, regions)
        by_phrase = dict(zip(known, torch.cat([logits, correction[:, None]], 1), strict=True))
        return [Logits(*by_phrase[k].numpy()) if k in by_phrase else None for k in range(len(flat))]

    def _references(self, phrases: Sequence[Phrase], rows: Tensor) -> tuple[Tensor, Tensor]:
        """The rows behind `Logits.noun` and `Logits.everyday`."""
        if self.lexicon.read_text is not None:
            return self.lexicon.reference_rows(phrases, rows)
        if len(named := self.lexicon.named) >= FEWEST_EVERYDAY_CLASSES:
            return rows, torch.stack(list(named.values())).mean(0).expand_as(rows)
        return rows, functional.pad(torch.zeros_like(rows[:, 1:]), (0, 1), value=EVERYDAY_LOGIT)

    def regions(self, visual: Visual) -> Regions:
        features = visual.regions.float().cpu()
        if self.fc7 is not None:
            features = functional.linear(features, *self.fc7).relu()
        return Regions(
            functional.pad(features, (0, 1), value=1),
            visual.relative_boxes.cpu(),
            visual.mask.cpu(),
            None if visual.appearance is None else visual.appearance.float().cpu(),
        )

    def queries(self, phrases: Sequence[Phrase], rows: Sequence[Any], owners: Any) -> Queries:
        """`rows` are the lexicon's for `phrases`, and `owners` their pictures."""
        learnt = (self.lexicon.learnt_noun(phrase.lemma) for phrase in phrases)
        padding = ("",) * _MOST_MODIFIERS
        modifiers = [(*padding, *phrase.modifiers)[-_MOST_MODIFIERS:] for phrase in phrases]
        return Queries(
            torch.stack(list(rows)),
            self._ids([noun if noun in self.lexicon.learnt else "" for noun in learnt]),
            self._ids([word for own in modifiers for word in own]).view(len(phrases), -1),
            self._ids([governor_of(phrase) for phrase in phrases]),
            torch.as_tensor(owners),
        )

    def _ids(self, words: Sequence[str]) -> Tensor:
        return torch.tensor([self._id_of.get(word, NO_WORD) for word in words])

    @cached_property
    def _id_of(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.words)}

    def state(self) -> dict[str, Any]:
        """As tensors and primitives."""
        lexicon = self.lexicon
        return {
            "language": lexicon.language,
            "reads_text": lexicon.read_text is not None,
            "named": _packed(lexicon.named),
            "learnt": _packed(lexicon.learnt),
            "fc7": self.fc7,
            "words": self.words,
            "correction": self.correction and dict(self.correction.state_dict()),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], layout: FeatureLayout) -> Self:
        named, learnt = (
            dict(zip(state[part]["names"], state[part]["rows"].cpu().clone(), strict=True))
            for part in ("named", "learnt")
        )
        read_text = text_reader(layout) if state["reads_text"] else None
        correction = None
        if weights := state["correction"]:
            widths = (len(weights.get(f"{part}.mean", ())) for part in ("features", "appearance"))
            with torch.random.fork_rng(devices=[]):
                correction = PhraseCorrection(len(state["words"]), *widths)
            correction.load_state_dict(weights)
        fc7 = state["fc7"] and tuple(tensor.cpu().clone() for tensor in state["fc7"])
        lexicon = Lexicon(state["language"], named, read_text, learnt)
        return cls(lexicon, fc7, tuple(state["words"]), correction)


def governor_of(phrase: Phrase) -> str:
    """Its entry in `words`. The mark keeps the start of a caption, "", apart from padding."""
    return f"{phrase.governor} _"


def detector_alone(
    layout: FeatureLayout, classifier: Classifier | None, language: str = "en"
) -> PhraseModel:
    """The untrained model: the text encoder of features from `extract`, or else the classifier."""
    read_text = text_reader(layout)
    if read_text is not None:
        read_text(["thing"])  # so that a detector that cannot be loaded stops the work at its start
    fc7 = None
    if classifier is not None and classifier.fc7 is not None:
        fc7 = tuple(torch.tensor(array).float() for array in classifier.fc7)
    return PhraseModel(Lexicon(language, named_rows(classifier), read_text), fc7)


def _packed(rows: Any) -> dict[str, Any]:
    stacked = torch.stack(list(rows.values())) if rows else torch.zeros(0)
    return {"names": tuple(rows), "rows": stacked}
