"""Boxes and region features from OWL-ViT or OWLv2."""

from collections.abc import Iterable, Sequence
from copy import copy
from functools import cached_property
from typing import Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.extra import needing_extra
from cvae_grounding.core.io.pictures import Squashed
from cvae_grounding.features.extraction.pretrained import load_detector, towers_of
from cvae_grounding.features.extraction.runtime import Runtime
from cvae_grounding.features.extraction.settings import ExtractorSettings
from cvae_grounding.features.extraction.text_encoder import PROMPT, TextEncoder
from cvae_grounding.features.extraction.transformer import take_layers
from cvae_grounding.features.sample import Classifier, Features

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
        with needing_extra():
            from torchvision.ops import nms  # type: ignore[import-untyped]
        self._nms, self._settings, self._runtime = nms, settings, runtime
        self._model, tokenizer = load_detector(settings)
        config = self._model.config
        if settings.size % (patch := config.vision_config.patch_size):
            raise InputError(
                f"size: {settings.size} pixels, but {settings.detector} cuts pictures into patches "
                f"of {patch}. Choose a multiple of that."
            )
        self._is_v2 = config.model_type == "owlv2"
        self._trunk = trunk = towers_of(self._model).vision_model
        self._layers = take_layers(trunk, self._embed, settings.size, runtime)
        self._model.to(runtime.device)
        # The heads stay in float32. In 16 bits, they would give imprecise boxes.
        for part in (trunk.embeddings, trunk.pre_layernorm):
            part.to(runtime.dtype)
        cells = settings.size // patch
        trained = config.vision_config.image_size // patch
        bias = box_bias(cells, trained if settings.box_bias == "corrected" else cells)
        self._box_bias = bias.to(runtime.device)
        self._text_encoder = TextEncoder(self._model, tokenizer)
        self.width: int = config.text_config.hidden_size + 1

    @torch.inference_mode()
    def detect(self, images: Sequence[Squashed], keep_all: bool) -> list[Features]:
        """The best distinct boxes of each picture, best first; with `keep_all`, then the others."""
        found = []
        for image, (regions, corners) in zip(images, self._all_regions(images), strict=True):
            scores = (regions @ self._ranking.T).amax(-1).sigmoid()
            arrays = (tensor.cpu() for tensor in (regions, corners.clamp(0, 1), scores))
            found.append(self._ranked(keep_all, image.size, *arrays))
        return found

    def classifier(self, names: Sequence[str]) -> Classifier:
        weight = self._class_weights(names).cpu().numpy()
        return Classifier(tuple(names), weight, np.zeros(len(names), np.float32))

    def ranking_by(self, names: Sequence[str]) -> Self:
        other = copy(self)
        other._ranking = self._class_weights(names)
        return other

    def _all_regions(self, images: Sequence[Squashed]) -> Iterable[tuple[Tensor, Tensor]]:
        """Each picture's (P, D) features, and its (P, 4) boxes as fractions of it."""
        model, head, side = self._model, self._model.class_head, self._settings.size
        inputs = [_padded(image, side) for image in images] if self._is_v2 else images
        pixels = self._runtime.pixels(inputs, (side, side), _MEAN, _STD)
        hidden = self._trunk.post_layernorm(self._layers(self._embed(pixels)).float())
        patches = model.layer_norm(hidden[:, 1:] * hidden[:, :1])
        embedding = functional.normalize(head.dense0(patches), dim=-1)
        scale = functional.elu(head.logit_scale(patches)) + 1
        regions = torch.cat([embedding, head.logit_shift(patches)], -1) * scale
        centre, extent = (model.box_head(patches) + self._box_bias).sigmoid().split(2, -1)
        corners = torch.cat([centre - extent / 2, centre + extent / 2], -1)
        if self._is_v2:
            return map(_objects, images, regions, corners, model.objectness_head(patches)[..., 0])
        return zip(regions, corners, strict=True)

    def _embed(self, pixels: Tensor) -> Tensor:
        trunk = self._trunk
        return trunk.pre_layernorm(trunk.embeddings(pixels, interpolate_pos_encoding=True))

    def _ranked(
        self,
        keep_all: bool,
        size: tuple[int, int],
        regions: Tensor,
        corners: Tensor,
        scores: Tensor,
    ) -> Features:
        keep = self._nms(corners, scores, _NMS_OVERLAP)[: self._settings.best_regions]
        if keep_all:
            order = scores.argsort(descending=True, stable=True)
            keep = torch.cat([keep, order[~torch.isin(order, keep)]])
        sides = np.array(size, np.float32)
        edges = corners[keep].numpy() * np.tile(sides, 2)
        first = np.minimum(edges[:, :2], sides - 1)
        last = np.maximum(edges[:, 2:] - 1, first)  # a box includes its last pixel
        boxes = np.concatenate([first, last], 1)
        whole = regions.mean(0).numpy()
        return Features(size, boxes, regions[keep].numpy(), scores[keep].numpy(), whole)

    @cached_property
    def _ranking(self) -> Tensor:
        return self._class_weights(self._settings.names)

    def _class_weights(self, names: Sequence[str]) -> Tensor:
        return self._text_encoder([PROMPT.format(name) for name in names])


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
