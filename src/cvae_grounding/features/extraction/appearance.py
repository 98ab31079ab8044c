"""What each region looks like, from an image-text model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cvae_grounding.core.io.extra import needing_extra
from cvae_grounding.features.extraction.pretrained import loading, read_weights
from cvae_grounding.features.extraction.runtime import Runtime
from cvae_grounding.features.extraction.squashing import Squashed
from cvae_grounding.features.extraction.transformer import take_layers
from cvae_grounding.features.sample import Features

_MEAN = _STD = (0.5, 0.5, 0.5)  # SigLIP's
_LEAST_COVER = 1e-9  # keeps the logarithm finite, even for a box outside the picture


class Appearance:
    """SigLIP's embedding of each box, and of the whole picture.

    SigLIP pools its patches by attention. So a picture passes through it once, and only the
    pooling is repeated: for a box, each patch's attention is weighted by the share of the patch
    that the box covers.

    Args:
        name: A SigLIP model's name on the Hugging Face hub, or a folder.
        runtime: Where it runs.
        revision: Its commit on the hub. The default is the latest.

    Attributes:
        width: That of an embedding.
        size: The width and height of its input.
    """

    def __init__(self, name: str, runtime: Runtime, revision: str | None = None) -> None:
        with needing_extra():
            from transformers import SiglipVisionModel
        with loading(name, revision, "a SigLIP model", "siglip", "siglip_vision_model"):
            model = read_weights(SiglipVisionModel, name, revision)
            # Older versions of transformers have one more level.
            trunk = getattr(model, "vision_model", model)
            if not trunk.use_head:
                raise ValueError("it has no pooling head")
        side = trunk.config.image_size
        self._layers = take_layers(trunk, trunk.embeddings, side, runtime)
        self._trunk, self._runtime = trunk.to(runtime.device), runtime
        self._trunk.embeddings.to(runtime.dtype)
        self._patches_a_side = side // trunk.config.patch_size
        self.width: int = trunk.config.hidden_size
        self.size: tuple[int, int] = side, side

    @torch.inference_mode()
    def add_to(self, features: Sequence[Features], images: Sequence[Squashed]) -> list[Features]:
        """Each picture's features with `appearance` and `global_appearance`."""
        pixels = self._runtime.pixels(images, self.size, _MEAN, _STD)
        hidden = self._layers(self._trunk.embeddings(pixels).contiguous())
        described = []
        for picture, patches in zip(features, hidden, strict=True):
            edges = (picture.boxes + np.array([0, 0, 1, 1])) / np.tile(picture.size, 2)
            boxes = torch.tensor(np.concatenate([[[0, 0, 1, 1]], edges]), dtype=torch.float32)
            pooled = self._pool(patches.float(), boxes.to(patches.device)).cpu().numpy()
            described.append(replace(picture, appearance=pooled[1:], global_appearance=pooled[0]))
        return described

    def _pool(self, patches: Tensor, boxes: Tensor) -> Tensor:
        """(M, A) unit vectors, from (P, A) patches and (M, 4) boxes as fractions of the picture."""
        head, patches = self._trunk.head, self._trunk.post_layernorm(patches)[None]
        bias = cover(boxes, self._patches_a_side).clamp_min(_LEAST_COVER).log()
        probes = head.probe.expand(1, len(boxes), -1)
        pooled = head.attention(probes, patches, patches, attn_mask=bias, need_weights=False)[0][0]
        return functional.normalize(pooled + head.mlp(head.layernorm(pooled)), dim=-1)


def cover(boxes: Tensor, cells: int) -> Tensor:
    """The share of each cell of a square grid, row by row, that each box covers: (M, cells²)."""
    starts = torch.arange(cells, device=boxes.device)
    left, top, right, bottom = (boxes.T[..., None] * cells - starts).clamp(0, 1)  # (M, cells) each
    return ((bottom - top)[:, :, None] * (right - left)[:, None]).flatten(1)
