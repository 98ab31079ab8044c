"""The detector's text encoder, which makes a row of its class layer from any text."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional

from cvae_grounding.features.extraction.pretrained import load_detector, towers_of
from cvae_grounding.features.extraction.runtime import batches
from cvae_grounding.features.extraction.settings import ExtractorSettings

PROMPT = "a photo of a {}"
"""The text that stands for a class."""

_BATCH_SIZE = 64
_MAX_CACHED = 200_000  # texts, at about 2 kB each


class TextEncoder:
    """Encodes each text once. Of a text that is too long it keeps the end, where the noun is."""

    def __init__(self, model: Any, tokenizer: Any) -> None:
        towers = towers_of(model)
        self._text_model, self._projection = towers.text_model, towers.text_projection
        self._longest = model.config.text_config.max_position_embeddings
        self._tokenizer = tokenizer
        tokenizer.truncation_side = "left"
        self._rows: dict[str, Tensor] = {}

    @classmethod
    def load(cls, settings: ExtractorSettings) -> Self:
        """The text encoder of the settings' detector, on the CPU."""
        return cls(*load_detector(settings))

    @torch.no_grad()
    def __call__(self, texts: Sequence[str]) -> Tensor:
        """(len(texts), D) rows `[t, 1]`, where t is a unit vector."""
        if not texts:
            return self._projection.weight.new_zeros(0, self._projection.out_features + 1)
        if len(self._rows) > _MAX_CACHED:
            self._rows.clear()
        if new := sorted(set(texts) - self._rows.keys()):
            ids = self._tokenizer(new, truncation=True, max_length=self._longest).input_ids
            by_length = sorted(zip(new, ids, strict=True), key=_length)
            for _, alike in groupby(by_length, key=_length):  # so that none needs padding
                for batch in batches(alike, _BATCH_SIZE):
                    self._encode(*zip(*batch, strict=True))
        return torch.stack([self._rows[text] for text in texts])

    def _encode(self, texts: Sequence[str], ids: Sequence[list[int]]) -> None:
        tokens = torch.tensor(ids, device=self._projection.weight.device)
        vectors = self._projection(self._text_model(tokens).pooler_output)
        rows = functional.pad(functional.normalize(vectors, dim=-1), (0, 1), value=1)
        self._rows.update(zip(texts, rows, strict=True))


def _length(encoded: tuple[str, list[int]]) -> int:
    return len(encoded[1])
