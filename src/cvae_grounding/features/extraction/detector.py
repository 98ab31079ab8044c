"""Boxes and region features from OWL-ViT or OWLv2."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from math import isqrt
from pathlib import Path
from typing import Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.pictures import Squashed
from cvae_grounding.features.extraction.pretrained import Pretrained, Weights, loading, under
from cvae_grounding.features.extraction.runtime import Runtime
from cvae_grounding.features.extraction.settings import DETECTOR, DETECTOR_KINDS, ExtractorSettings
from cvae_grounding.features.extraction.text_encoder import PROMPT, text_encoder
from cvae_grounding.features.extraction.transformer import Layers, Shape, linear, noise, patches_of
from cvae_grounding.features.sample import Features

_SHAPE = Shape(num_attention_heads=12, hidden_act="quick_gelu", layer_norm_eps=1e-5)
_NMS_OVERLAP = 0.7
_MEAN, _STD = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)  # CLIP's
# The size bias is a geometric mean of this grid's cell and the trained grid's, in which the smaller
# has this weight. Chosen on Flickr8k's val photos, at 384 to 1,024 pixels.
_SMALLER_CELL_WEIGHT = 0.3
_LOGIT_MARGIN = 1e-4  # OWL-ViT's, which keeps the logit of 1 finite
_MOST_OBJECTS = 576  # of OWLv2's 3,600 boxes; as many as OWL-ViT has in all


class OwlVit:
    """OWL-ViT, with region features in which every class logit is linear.

    The model's logit for a box and a text is `(e · t + shift) * scale`, where e and t are unit
    vectors. So a region's feature is `[e, shift] * scale` and a class's weight is `[t, 1]`.

    OWLv2 differs in two ways. It reads a picture padded to a square, not squashed to one. And its
    class head was trained only on the boxes of high objectness, so only those are kept.

    Attributes:
        width: The length of a region's feature. The global feature is the mean of all patches'.
    """

    def __init__(self, settings: ExtractorSettings, runtime: Runtime) -> None:
        self._settings, self._runtime = settings, runtime
        name, side = settings.detector, settings.size
        with loading(name, DETECTOR):
            model = Pretrained(name, settings.revisions.get(name), *DETECTOR_KINDS)
            weights = model.weights()
            tower = under(under(weights, *DETECTOR_KINDS), "vision_model")
            shape = _SHAPE.updated(model.config.get("vision_config") or {})
            # All but the layers stay in float32. In 16 bits, the heads would give imprecise boxes.
            rest = {
                key: tensor.to(runtime.device)
                for key, tensor in (weights | tower).items()
                if not key.startswith((*DETECTOR_KINDS, "encoder"))
            }
            self._kernels = rest["embeddings.patch_embedding.weight"]
            if side % (patch := self._kernels.shape[-1]):
                raise InputError(
                    f"size: {side} pixels, but {name} cuts pictures into patches of {patch}. "
                    "Choose a multiple of that."
                )
            cells, positions = side // patch, rest["embeddings.position_embedding.weight"]
            self._first = rest["embeddings.class_embedding"] + positions[0]
            self._positions = _stretched(positions[1:], cells)
            self._norms = [
                shape.norm(rest, f"{n}norm") for n in ("pre_layer", "post_layer", "layer_")
            ]
            self._layers = Layers(
                tower, shape, model.weights_file, lambda: self._embed(noise(side)), side, runtime
            )
            parts = ("dense0", "logit_shift", "logit_scale")
            self._class_head = [linear(rest, f"class_head.{part}") for part in parts]
            self._is_v2 = model.config["model_type"] == "owlv2"
            self._box_head = _head(rest, "box_head")
            self._objectness = _head(rest, "objectness_head") if self._is_v2 else None
        trained = isqrt(len(positions) - 1) if settings.box_bias == "corrected" else cells
        self._box_bias = box_bias(cells, trained).to(runtime.device)
        # A folder's model may have been saved again since this process last read it.
        self._text_encoder = text_encoder(settings, anew=Path(name).is_dir())
        self.width: int = len(rest["class_head.dense0.bias"]) + 1
        self._ranking = self._class_weights(settings.names)

    @torch.inference_mode()
    def detect(self, images: Sequence[Squashed], keep_all: bool) -> list[Features]:
        """The best distinct boxes of each picture, best first; with `keep_all`, then the others."""
        found = []
        for image, (regions, corners) in zip(images, self._all_regions(images), strict=True):
            scores = (regions @ self._ranking.T).amax(-1).sigmoid()
            arrays = (tensor.cpu() for tensor in (regions, corners.clamp(0, 1), scores))
            found.append(self._ranked(keep_all, image.size, *arrays))
        return found

    def ranking_by(self, names: Sequence[str]) -> Self:
        other = copy(self)
        other._ranking = self._class_weights(names)
        return other

    def _all_regions(self, images: Sequence[Squashed]) -> Iterable[tuple[Tensor, Tensor]]:
        """Each picture's (P, D) features, and its (P, 4) boxes as fractions of it."""
        side, (_, after_layers, before_heads) = self._settings.size, self._norms
        inputs = [_padded(image, side) for image in images] if self._is_v2 else images
        pixels = self._runtime.pixels(inputs, (side, side), _MEAN, _STD)
        hidden = after_layers(self._layers(self._embed(pixels)))
        patches = before_heads(hidden[:, 1:] * hidden[:, :1])
        embedding, shift, scale = (layer(patches) for layer in self._class_head)
        regions = torch.cat([functional.normalize(embedding, dim=-1), shift], -1)
        regions = regions * (functional.elu(scale) + 1)
        centre, extent = (self._box_head(patches) + self._box_bias).sigmoid().split(2, -1)
        corners = torch.cat([centre - extent / 2, centre + extent / 2], -1)
        if self._objectness:
            return map(_objects, images, regions, corners, self._objectness(patches)[..., 0])
        return zip(regions, corners, strict=True)

    def _embed(self, pixels: Tensor) -> Tensor:
        patches = patches_of(pixels, self._kernels) + self._positions
        return self._norms[0](torch.cat([self._first.expand(len(pixels), 1, -1), patches], 1))

    def _ranked(
        self,
        keep_all: bool,
        size: tuple[int, int],
        regions: Tensor,
        corners: Tensor,
        scores: Tensor,
    ) -> Features:
        order = scores.argsort(descending=True, stable=True)
        keep = order[distinct(corners[order].numpy(), self._settings.best_regions)]
        if keep_all:
            keep = torch.cat([keep, order[~torch.isin(order, keep)]])
        sides = np.array(size, np.float32)
        edges = corners[keep].numpy() * np.tile(sides, 2)
        first = np.minimum(edges[:, :2], sides - 1)
        last = np.maximum(edges[:, 2:] - 1, first)  # a box includes its last pixel
        boxes = np.concatenate([first, last], 1)
        whole = regions.mean(0).numpy()
        return Features(size, boxes, regions[keep].numpy(), scores[keep].numpy(), whole)

    def _class_weights(self, names: Sequence[str]) -> Tensor:
        return self._text_encoder([PROMPT.format(name) for name in names]).to(self._runtime.device)


def distinct(corners: np.ndarray, most: int) -> list[int]:
    """Non-maximum suppression of boxes, the best first. torchvision takes too long to import."""
    areas, free = (corners[:, 2:] - corners[:, :2]).prod(1), np.ones(len(corners), bool)
    kept: list[int] = []
    while len(kept) < most and free.any():
        kept.append(best := int(free.argmax()))
        low, high = np.maximum(corners, corners[best]), np.minimum(corners, corners[best])
        shared = (high[:, 2:] - low[:, :2]).clip(min=0).prod(1)
        free &= shared <= _NMS_OVERLAP * (areas + areas[best] - shared)
        free[best] = False
    return kept


def _head(weights: Weights, name: str) -> Callable[[Tensor], Tensor]:
    first, second, last = (linear(weights, f"{name}.dense{number}") for number in range(3))
    return lambda patches: last(functional.gelu(second(functional.gelu(first(patches)))))


def _stretched(positions: Tensor, cells: int) -> Tensor:
    """The (P, D) embeddings of a square grid's places, for a grid of `cells` a side."""
    grid = positions.T.unflatten(1, (isqrt(len(positions)), -1))[None]
    return functional.interpolate(grid, cells, mode="bicubic")[0].flatten(1).T


def _padded(image: Squashed, side: int) -> Squashed:
    """In its own proportions, at the top left of a black square."""
    width, height = (max(1, round(side * length / max(image.size))) for length in image.size)
    square = Image.new("RGB", (side, side))
    square.paste(Image.fromarray(image.pixels[side, side]).resize((width, height)))
    return Squashed(image.size, {(side, side): np.asarray(square)})


def _objects(
    image: Squashed, regions: Tensor, corners: Tensor, objectness: Tensor
) -> tuple[Tensor, Tensor]:
    """The likeliest objects whose centres are not in the padding, with boxes in the picture."""
    corners = corners * max(image.size) / corners.new_tensor(image.size * 2)
    overshoot = (corners[:, :2] + corners[:, 2:]).amax(1) / 2 - 1
    is_inside = overshoot <= overshoot.min().clamp_min(0)  # a thin picture keeps at least one
    order = objectness.argsort(descending=True, stable=True)
    kept = order[is_inside[order]][:_MOST_OBJECTS]
    return regions[kept], corners[kept]


def box_bias(cells: int, trained_cells: int) -> Tensor:
    """(cells², 4): the logits of a centre and a size that are added to the box head's output.

    OWL-ViT starts each box at its cell's lower right corner, with the cell's size, and has learnt
    to move it back by half a cell of the grid that it was trained on. On a coarser grid that leaves
    boxes too large, and too far right and down. So a box starts half a trained cell past its own
    cell's middle, with a size between those of the two cells.
    """
    along = ((torch.arange(cells) + 0.5) / cells + 0.5 / trained_cells).clamp_max(1)
    centres = torch.cartesian_prod(along, along).flip(1)  # x and y, row by row
    coarse, fine = sorted((cells, trained_cells))
    size = (coarse / fine) ** _SMALLER_CELL_WEIGHT / coarse
    boxes = functional.pad(centres, (0, 2), value=size)
    return (boxes + _LOGIT_MARGIN).log() - (_LOGIT_MARGIN - boxes).log1p()
