"""The detector's text encoder, which makes a row of its class layer from any text."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cvae_grounding.features.extraction.cache import cached
from cvae_grounding.features.extraction.prefixes import PrefixTree
from cvae_grounding.features.extraction.pretrained import Pretrained, loading, under
from cvae_grounding.features.extraction.runtime import batches
from cvae_grounding.features.extraction.settings import DETECTOR, DETECTOR_KINDS, ExtractorSettings
from cvae_grounding.features.extraction.transformer import Layer, Shape, arranged
from cvae_grounding.features.sample import Classifier
from cvae_grounding.text.nouns import EVERYDAY_NOUNS

PROMPT = "a photo of a {}"
"""The text that stands for a class."""

_SHAPE = Shape(num_attention_heads=8, hidden_act="quick_gelu", layer_norm_eps=1e-5)
_BATCH_SIZE = 96
_MAX_CACHED = 50_000  # texts, at about 2 kB each
_START, _END = "<|startoftext|>", "<|endoftext|>"
_PIECE = r"'s|'t|'re|'ve|'m|'ll|'d|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+"  # what CLIP splits a text into

_shared: dict[tuple[str, str | None], "TextEncoder"] = {}


def text_encoder(settings: ExtractorSettings, anew: bool = False) -> "TextEncoder":
    """That of the settings' detector, on the CPU. It is kept, until it is loaded `anew`."""
    key = settings.detector, settings.revisions.get(settings.detector)
    if anew or key not in _shared:
        _shared[key] = TextEncoder(*key)
    return _shared[key]


class TextEncoder:
    """Encodes each text once. Of a text that is too long it keeps the end, where the noun is."""

    def __init__(self, name: str, revision: str | None = None) -> None:
        with loading(name, DETECTOR):
            model = Pretrained(name, revision, *DETECTOR_KINDS)
            towers = under(model.weights(), *DETECTOR_KINDS)
            tower, self._projection = under(towers, "text_model"), towers["text_projection.weight"]
            shape = _SHAPE.updated(model.config.get("text_config") or {})
            self._tokens = tower["embeddings.token_embedding.weight"]
            self._positions = tower["embeddings.position_embedding.weight"]
            self._layers = [Layer(weights, shape) for weights in arranged(tower, shape)]
            self._norm = shape.norm(tower, "final_layer_norm")
            self._tokenizer = _tokenizer(model)
            self._cached = partial(cached, model.weights_file)
        self._start, self._end = map(self._tokenizer.token_to_id, (_START, _END))
        self._rows: dict[str, Tensor] = {}

    def __call__(self, texts: Sequence[str]) -> Tensor:
        """(len(texts), D) rows `[t, 1]`, where t is a unit vector."""
        if not texts:
            return torch.zeros(0, len(self._projection) + 1)
        if len(self._rows) > _MAX_CACHED:
            self._rows.clear()
        new = set(texts) - self._rows.keys()
        for prompt in ("{}", PROMPT) if new else ():  # every run asks for these, so they are kept
            everyday = list(map(prompt.format, EVERYDAY_NOUNS))
            if new.intersection(everyday) and set(texts).issuperset(everyday):
                rows = self._cached(everyday, partial(self._named, everyday))["rows"]
                self._rows.update(zip(everyday, rows, strict=True))
        for batch in batches(sorted(new - self._rows.keys()), _BATCH_SIZE):
            self._rows.update(zip(batch, self._encode(batch), strict=True))
        return torch.stack([self._rows[text] for text in texts])

    def classifier(self, names: Sequence[str]) -> Classifier:
        """The detector's class layer for any names."""
        weight = self([PROMPT.format(name) for name in names]).numpy()
        return Classifier(tuple(names), weight, np.zeros(len(names), np.float32))

    def _named(self, texts: Sequence[str]) -> dict[str, Tensor]:
        return {"rows": self._encode(texts)}

    def _encode(self, texts: Sequence[str]) -> Tensor:
        tokens, room = [], len(self._positions) - 2
        for encoding in self._tokenizer.encode_batch(texts, add_special_tokens=False):
            ids = (self._start, *encoding.ids[-room:], self._end)
            tokens.append(ids[: ids.index(self._end) + 1])  # an unknown letter ends it too
        pooled = PrefixTree(self._layers, self._tokens, self._positions)(tokens)
        vectors = functional.linear(self._norm(pooled), self._projection)
        return functional.pad(functional.normalize(vectors, dim=-1), (0, 1), value=1)


def _tokenizer(model: Pretrained) -> Any:
    """CLIP's byte pair encoding."""
    from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers

    if (path := model.file("vocab.json", "tokenizer.json")).name == "vocab.json":
        files = str(path), str(model.file("merges.txt"))
        tokenizer = Tokenizer(
            models.BPE.from_file(*files, unk_token=_END, end_of_word_suffix="</w>")
        )
    else:
        tokenizer = Tokenizer(Tokenizer.from_file(str(path)).model)
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFC(), normalizers.Lowercase()])
    pieces = pre_tokenizers.Split(Regex(_PIECE), "removed", invert=True)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pieces, pre_tokenizers.ByteLevel(False)])
    return tokenizer
