"""SigLIP's text tower. Its vectors can be compared with a store's appearance features."""

import json
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional
from tqdm import tqdm

from cvae_grounding.core.layout import FeatureLayout
from cvae_grounding.features.extraction.additions import SIGLIP_SHAPE
from cvae_grounding.features.extraction.pretrained import Pretrained, loading, under
from cvae_grounding.features.extraction.runtime import Runtime, batches
from cvae_grounding.features.extraction.settings import ExtractorSettings, appearance_model
from cvae_grounding.features.extraction.transformer import Layers, linear

_TYPICAL = ("a woman in a red hat is walking near a lake", "dog", "two old cars")
_BATCH_SIZE = 8
_QUIET_SECONDS = 5  # before a progress bar is shown


class SiglipText:
    """Each text is padded to the tower's full length, as SigLIP computes in the padding too."""

    def __init__(self, name: str, revision: str | None, runtime: Runtime) -> None:
        with loading(name, "a SigLIP model with its text tower and tokeniser"):
            from tokenizers import Tokenizer

            model = Pretrained(name, revision, "siglip")
            tower = under(model.weights(), "text_model")
            shape = SIGLIP_SHAPE.updated(model.config.get("text_config") or {})
            self._tokens = tower["embeddings.token_embedding.weight"]
            self._positions = tower["embeddings.position_embedding.weight"]
            self._norm, self._head = shape.norm(tower, "final_layer_norm"), linear(tower, "head")
            self._tokenizer = Tokenizer.from_file(str(model.file("tokenizer.json")))
            padding = json.loads(model.file("tokenizer_config.json").read_bytes())["pad_token"]
            self._tokenizer.enable_truncation(length := len(self._positions))
            self._tokenizer.enable_padding(
                length=length, pad_id=self._tokenizer.token_to_id(padding)
            )
            self._layers = Layers(
                tower, shape, model.weights_file, lambda: self._embed(_TYPICAL), _TYPICAL, runtime
            )
        self._device = runtime.device

    def __call__(self, texts: Sequence[str]) -> Tensor:
        """(len(texts), A) unit vectors, on the CPU."""
        lasts = []
        shown = tqdm(texts, "Reading words", leave=False, delay=_QUIET_SECONDS, disable=None)
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            for batch in batches(shown, _BATCH_SIZE):
                lasts.append(self._layers(self._embed(batch).to(self._device))[:, -1].cpu())
            return functional.normalize(self._head(self._norm(torch.cat(lasts))), dim=-1)

    def _embed(self, texts: Sequence[str]) -> Tensor:
        ids = [encoding.ids for encoding in self._tokenizer.encode_batch(list(texts))]
        return self._tokens[torch.tensor(ids)] + self._positions


def has_text_tower(layout: FeatureLayout) -> bool:
    """Whether the appearance features are from a SigLIP that can read text. A folder may hold only
    the half for pictures."""
    if not (layout.appearance_width and appearance_model(layout.extractor)):
        return False
    place = Path(ExtractorSettings.from_json(layout.extractor).appearance or "")
    return not place.is_dir() or (place / "tokenizer.json").is_file()


@lru_cache(maxsize=1)
def siglip_text(extractor: str, device: torch.device) -> SiglipText:
    """That of the model which made the appearance features, by an extractor's JSON. It is kept."""
    settings = ExtractorSettings.from_json(extractor)
    assert settings.appearance is not None
    revision = settings.revisions.get(settings.appearance)
    return SiglipText(settings.appearance, revision, Runtime(str(device), "auto"))
