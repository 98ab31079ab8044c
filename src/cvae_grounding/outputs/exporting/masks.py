"""From a picture's boxes to the outlines of their objects, by Segment Anything (SAM)."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from cvae_grounding.core.io.extra import needing_extra
from cvae_grounding.core.samples import Box
from cvae_grounding.features.extraction.pretrained import Pretrained, loading
from cvae_grounding.features.extraction.runtime import Runtime
from cvae_grounding.features.extraction.settings import PINNED
from cvae_grounding.outputs.exporting.dataset import Outline

with needing_extra("masks", "Making masks"):
    import contourpy
    import shapely

_BOXES_AT_ONCE = 16
_TOLERANCE = 0.1  # of a mask's cell, by which an outline may stray so as to have fewer points
_SMALLEST_PART = 0.02  # of the largest; a smaller one is a speck
_BACKGROUND = -1e3  # the logit around a mask, which closes each outline


class Segmenter:
    """A SAM, by its name on the hub or its folder."""

    def __init__(self, name: str, device: str | None) -> None:
        self._runtime, revision = Runtime(device, "auto"), PINNED.get(name)
        with loading(name, "a SAM model"):
            from transformers import SamModel, SamProcessor

            Pretrained(name, revision, "sam")  # which refuses another kind of model
            model, report = SamModel.from_pretrained(
                name, revision=revision, dtype=torch.float32, output_loading_info=True
            )
            if missing := report["missing_keys"]:  # which transformers would make up
                raise KeyError(min(missing))
            self._model = model.eval().to(self._runtime.device)
            self._processor = SamProcessor.from_pretrained(name, revision=revision).image_processor
        self._model.vision_encoder.to(self._runtime.dtype)

    @torch.inference_mode()
    def __call__(self, picture: Image.Image, boxes: Sequence[Box]) -> list[Outline]:
        """An outline for each box of x, y, width and height. The picture is encoded once."""
        model, device = self._model, self._runtime.device
        pixels = self._processor(picture, return_tensors="pt")["pixel_values"]
        embedded = model.get_image_embeddings(pixels.to(device, self._runtime.dtype)).float()
        corners = torch.tensor([(x, y, x + width, y + height) for x, y, width, height in boxes])
        longest, outlines = max(picture.size), []  # SAM pads a picture to a square of that side
        for part in corners.float().split(_BOXES_AT_ONCE):
            prompts = (part * pixels.shape[-1] / longest)[None].to(device)
            found = model(image_embeddings=embedded, input_boxes=prompts, multimask_output=True)
            # The surest of its three guesses fits better than the one that it gives alone.
            surest = found.iou_scores[0].argmax(1)
            masks: Tensor = found.pred_masks[0, range(len(part)), surest].cpu()
            for logits, box in zip(masks.numpy(), part.tolist(), strict=True):
                outlines.append(outline(logits, longest / len(logits), box))
        return outlines


def outline(logits: np.ndarray, cell: float, corners: Sequence[float]) -> Outline:
    """Around the positive logits within a box, or else around the box. Holes are filled.

    Args:
        logits: (N, N) on a grid whose cells are `cell` pixels wide.
    """
    # The grid is carried on to the picture's edge, so that a mask can reach it.
    grid = np.pad(np.pad(logits, 1, "edge"), 1, constant_values=_BACKGROUND)
    places = (np.arange(len(grid)) - 1.5) * cell
    lines = contourpy.contour_generator(places, places, grid).lines(0)
    rings = [shapely.make_valid(shapely.Polygon(line)) for line in lines if len(line) > 3]
    box = shapely.box(*corners)
    shape = shapely.union_all(rings).intersection(box).simplify(_TOLERANCE * cell)
    parts = [part for part in shapely.get_parts(shape) if part.area] or [box]
    parts = [part for part in parts if part.area >= _SMALLEST_PART * shapely.area(parts).max()]
    polygons = [shapely.get_coordinates(part.exterior)[:-1].round(2).tolist() for part in parts]
    return Outline(polygons, round(float(shapely.area(parts).sum()), 2))
