"""Everything that a model takes from its training data, and keeps in its checkpoint."""

import re
from dataclasses import asdict, dataclass, is_dataclass
from pathlib import Path
from typing import Any, Self

import torch

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.layout import FeatureLayout
from cvae_grounding.data.vocabulary import Vocabulary
from cvae_grounding.features.extraction.gpt2 import Gpt2
from cvae_grounding.features.extraction.settings import (
    ExtractorSettings,
    appearance_model,
    without_cnn,
)
from cvae_grounding.features.sample import Classifier


@dataclass(frozen=True)
class Schema:
    """The vocabulary, the features that the model reads, and the untrained detector.

    Attributes:
        classifier: One row for each of the vocabulary's classes, then any background row.
        language: That of the training captions.
        by_phrase: Whether it was trained on noun phrases, and not on class words.
        terms: By id, the terms of phrases that q has vectors for. Empty if q reads no phrases.
        components: How many principal components of the features those vectors have.
        all_classes: The detector's whole classifier, if phrases are looked up in it by name.
        boxed: A key for each picture whose true boxes it has been trained on.
        gpt2: The pretrained language model that its decoder builds on, if any.
    """

    vocabulary: Vocabulary
    layout: FeatureLayout
    classifier: Classifier | None = None
    language: str = "en"
    by_phrase: bool = False
    terms: tuple[str, ...] = ()
    components: int = 128
    all_classes: Classifier | None = None
    boxed: tuple[str, ...] = ()
    gpt2: Gpt2 | None = None

    def check(self, found: FeatureLayout, path: str | Path) -> None:
        """Refuse features that do not fit, or that come from another extractor."""
        wanted = self.layout
        remedy = f"Use features made as the model's were: {wanted.provenance!r}."
        if wanted.appearance_width and not found.appearance_width:
            raise InputError(
                f"{path}: has no appearance features, and the model was trained with them. Make "
                "them with `cvae-ground extract --appearance`."
            )
        for name in ("region", "global", "grid", "appearance"):
            need, have = getattr(wanted, f"{name}_width"), getattr(found, f"{name}_width")
            if need and have != need:
                cause = f"{name} features of width {have}" if have else f"no {name} features"
                raise InputError(f"{path}: has {cause}, but the model needs width {need}. {remedy}")
        if wanted.positions and not found.positions:
            raise InputError(f"{path}: has no segment positions, which the model needs. {remedy}")
        if _maker(found, wanted) != _maker(wanted, wanted):
            raise InputError(
                f"{path}: its provenance is {found.provenance!r}, but the model was trained on "
                f"{wanted.provenance!r}. {_how_to_make(wanted)}"
            )
        trained_on, given = appearance_model(wanted.extractor), appearance_model(found.extractor)
        if wanted.appearance_width and trained_on and given and given != trained_on:
            raise InputError(
                f"{path}: its appearance features are from {given}, but the model was trained on "
                f"those of {trained_on}. Extract with that as --appearance."
            )

    def state(self) -> dict[str, Any]:
        """As tensors and primitives."""
        return {name: _state(value) for name, value in vars(self).items() if value is not None}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        parts: dict[str, Any] = {
            "vocabulary": Vocabulary(**state["vocabulary"]),
            "layout": FeatureLayout(**state["layout"]),
        }
        if "gpt2" in state:
            parts["gpt2"] = Gpt2(**state["gpt2"])
        for name in state.keys() & {"classifier", "all_classes"}:
            weight, bias, *fc7 = (tensor.cpu().numpy().copy() for tensor in state[name]["arrays"])
            parts[name] = Classifier(state[name]["names"], weight, bias, tuple(fc7) or None)
        return cls(**state | parts)


def _state(value: Any) -> Any:
    if isinstance(value, Classifier):
        arrays = (value.weight, value.bias, *(value.fc7 or ()))
        return {"names": value.names, "arrays": [*map(torch.tensor, arrays)]}
    return asdict(value) if is_dataclass(value) and not isinstance(value, type) else value


def _maker(layout: FeatureLayout, wanted: FeatureLayout) -> str:
    """The part of a provenance that matters to a model that reads the `wanted` features."""
    reads_cnn = wanted.global_width or wanted.grid_width
    provenance = layout.provenance if reads_cnn else without_cnn(layout.provenance)
    # A detector is the same whether it came from the hub, as owner/name, or from a folder.
    return re.sub(r"^[\w.-]+/", "", provenance)


def _how_to_make(layout: FeatureLayout) -> str:
    if not layout.extractor:
        return "Use features that were made the same way, and give them the same provenance."
    made = ExtractorSettings.from_json(layout.extractor)
    cnn = f" --cnn {made.cnn}" if made.cnn else ""
    return (
        f"Extract with --detector {made.detector} --size {made.size} --box_bias {made.box_bias}"
        f"{cnn}, or train a model on these features."
    )
