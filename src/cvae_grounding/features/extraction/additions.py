"""The optional networks, which add to the detector's features: a CNN and an image-text model."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import isqrt
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.pictures import Size, Squashed
from cvae_grounding.features.extraction.pretrained import Pretrained, layer_of, loading, under
from cvae_grounding.features.extraction.runtime import Runtime, batches
from cvae_grounding.features.extraction.settings import ExtractorSettings
from cvae_grounding.features.extraction.transformer import (
    Layers,
    Shape,
    arranged_mlp,
    mlp_of,
    noise,
    patches_of,
)
from cvae_grounding.features.sample import Features

_SIGLIP_MEAN = _SIGLIP_STD = (0.5, 0.5, 0.5)
SIGLIP_SHAPE = Shape(num_attention_heads=12, hidden_act="gelu_pytorch_tanh", layer_norm_eps=1e-6)
_MIN_COVER = 1e-9  # keeps the logarithm finite, even for a box outside the picture


class Additions:
    """The networks that the settings name: both, one or neither.

    Args:
        described: How many of a picture's first regions get an appearance. The default is all.

    Attributes:
        sizes: The input size of each.
    """

    def __init__(
        self, settings: ExtractorSettings, runtime: Runtime, described: int | None = None
    ) -> None:
        cnn, siglip, revisions = settings.cnn, settings.appearance, settings.revisions
        self.cnn = Cnn(cnn, runtime) if cnn else None
        self.appearance = None
        if siglip:
            self.appearance = Appearance(siglip, runtime, revisions.get(siglip), described)
        self._networks = [network for network in (self.cnn, self.appearance) if network]
        self.sizes = [network.size for network in self._networks]

    def to_pictures(
        self, features: Sequence[Features], pictures: Sequence[Squashed]
    ) -> list[Features]:
        for network in self._networks:
            features = network.add_to(features, pictures)
        return list(features)

    def to_segment(
        self, segment: Features, pictures: Iterable[Squashed], batch_size: int
    ) -> Features:
        """`pictures` are the segment's frames, in order."""
        rows = [np.flatnonzero(segment.frames == frame) for frame in range(segment.frame_count)]
        frames: list[Features] = []
        for batch in batches(zip(map(segment.select, rows), pictures, strict=True), batch_size):
            frames += self.to_pictures(*zip(*batch, strict=True))
        if self.cnn:
            segment = with_frame_grid(segment, frames)
        if self.appearance:
            segment = with_frame_appearance(segment, frames, np.concatenate(rows).argsort())
        return segment


def with_frame_grid(segment: Features, frames: Sequence[Features]) -> Features:
    """A segment's grid is its frames' global features, and its global feature is their mean."""
    grid = np.stack([np.asarray(frame.global_feature) for frame in frames])
    return replace(segment, grid=grid, global_feature=grid.mean(0))


def with_frame_appearance(
    segment: Features, frames: Sequence[Features], order: np.ndarray | slice = slice(None)
) -> Features:
    """`order` puts the regions of the frames into the segment's order."""
    regions = np.concatenate([np.asarray(frame.appearance) for frame in frames])
    whole = np.mean([np.asarray(frame.global_appearance) for frame in frames], 0)
    return replace(segment, appearance=regions[order], global_appearance=whole)


class Cnn:
    """A timm model, by name or folder. Its last feature map, `width` wide, is a picture's grid."""

    def __init__(self, name: str, runtime: Runtime) -> None:
        source = f"local-dir:{name}" if Path(name).is_absolute() else name.removeprefix("timm/")
        with loading(name, "a timm model"):
            import timm

            model = timm.create_model(source, pretrained=True)
        self._model = model.eval().to(runtime.device, runtime.dtype)
        self._name, self._runtime = name, runtime
        self.width: int = model.num_features
        _, height, width = model.pretrained_cfg["input_size"]
        self.size: Size = width, height

    @torch.inference_mode()
    def add_to(self, features: Sequence[Features], pictures: Sequence[Squashed]) -> list[Features]:
        """Each picture's features with the grid, row by row, and its mean as the global feature."""
        config = self._model.pretrained_cfg
        pixels = self._runtime.pixels(pictures, self.size, config["mean"], config["std"])
        maps = self._model.forward_features(pixels.to(self._runtime.dtype))
        if maps.ndim != 4 or maps.shape[1] != self.width:
            raise InputError(f"{self._name}: gives no feature map. Choose a CNN, such as a ResNet.")
        return [
            replace(sample, grid=grid.numpy(), global_feature=grid.mean(0).numpy())
            for sample, grid in zip(features, maps.flatten(2).mT.float().cpu(), strict=True)
        ]


class Appearance:
    """A SigLIP model, by name or folder. It embeds each box and the whole picture, `width` wide.

    SigLIP pools its patches by attention. So a picture passes through it once, and only the
    pooling is repeated: for a box, each patch's attention is weighted by the share of the patch
    that the box covers.
    """

    def __init__(
        self, name: str, runtime: Runtime, revision: str | None = None, described: int | None = None
    ) -> None:
        self._described = described
        with loading(name, "a SigLIP model"):
            model = Pretrained(name, revision, "siglip", "siglip_vision_model")
            weights = model.weights()
            tower = under(weights, "vision_model") or weights
            shape = SIGLIP_SHAPE.updated(model.config.get("vision_config") or model.config)
            rest = {
                n: t.to(runtime.device) for n, t in tower.items() if not n.startswith("encoder")
            }
            self._kernels = layer_of(rest, "embeddings.patch_embedding")
            self._positions = rest["embeddings.position_embedding.weight"]
            self._patches_a_side, self.width = isqrt(len(self._positions)), self._positions.shape[1]
            side = self._patches_a_side * self._kernels[0].shape[-1]
            self._layers = Layers(
                tower, shape, model.weights_file, lambda: self._embed(noise(side)), side, runtime
            )
            self._probe, self._norm = rest["head.probe"], shape.norm(rest, "post_layernorm")
            self._attention = nn.MultiheadAttention(
                self.width, shape.num_attention_heads, batch_first=True, device="meta"
            )
            self._attention.load_state_dict(under(rest, "head.attention"), assign=True)
            self._mlp_norm = shape.norm(rest, "head.layernorm")
            self._mlp = mlp_of(arranged_mlp(under(rest, "head"), shape), shape)
        self._runtime = runtime
        self.size: Size = side, side

    @torch.inference_mode()
    def add_to(self, features: Sequence[Features], pictures: Sequence[Squashed]) -> list[Features]:
        """Each picture's features with `appearance` and `global_appearance`."""
        pixels = self._runtime.pixels(pictures, self.size, _SIGLIP_MEAN, _SIGLIP_STD)
        hidden = self._layers(self._embed(pixels))
        described = []
        for sample, patches in zip(features, hidden, strict=True):
            corners = sample.boxes[: self._described] + np.array([0, 0, 1, 1])
            edges = corners / np.tile(sample.size, 2)
            boxes = torch.tensor(np.concatenate([[[0, 0, 1, 1]], edges]), dtype=torch.float32)
            pooled = self._pool(patches, boxes.to(patches.device)).cpu().numpy()
            described.append(replace(sample, appearance=pooled[1:], global_appearance=pooled[0]))
        return described

    def _pool(self, patches: Tensor, boxes: Tensor) -> Tensor:
        """(M, A) unit vectors, from (P, A) patches and (M, 4) boxes as fractions of the picture."""
        patches, probes = self._norm(patches)[None], self._probe.expand(1, len(boxes), -1)
        bias = cover(boxes, self._patches_a_side).clamp_min(_MIN_COVER).log()
        pooled = self._attention(probes, patches, patches, attn_mask=bias, need_weights=False)[0][0]
        return functional.normalize(pooled + self._mlp(self._mlp_norm(pooled)), dim=-1)

    def _embed(self, pixels: Tensor) -> Tensor:
        return patches_of(pixels, *self._kernels) + self._positions


def cover(boxes: Tensor, cells: int) -> Tensor:
    """The share of each cell of a square grid, row by row, that each box covers: (M, cells²)."""
    starts = torch.arange(cells, device=boxes.device)
    left, top, right, bottom = (boxes.T[..., None] * cells - starts).clamp(0, 1)  # (M, cells) each
    return ((bottom - top)[:, :, None] * (right - left)[:, None]).flatten(1)
