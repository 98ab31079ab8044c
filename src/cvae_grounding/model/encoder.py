"""From stored features to the regions x, the global feature v and the context F."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from cvae_grounding.core.batch import NO_CLASS, Captions, Visual
from cvae_grounding.model.architecture import Architecture, DataSizes
from cvae_grounding.model.recurrent import BidirectionalRNN

_POSITION_EMBEDDING = 50


@dataclass(frozen=True)
class Scene:
    """Encoded pictures, each shared by all of its captions."""

    regions: Tensor  # (B, M, H)
    mask: Tensor  # (B, M)
    features: Tensor  # (B, M, D) as stored, widened
    boxes: Tensor  # (B, M, 4) as fractions of the picture
    global_feature: Tensor  # (B, H)
    grid: Tensor | None  # (B, L, H)
    grid_mask: Tensor | None  # (B, L)
    class_logits: Tensor | None  # (B, M, C)
    class_vectors: Tensor | None  # (C, ·), the rows of W_o


def own_class_logit(class_logits: Tensor | None, captions: Captions) -> Tensor:
    """o_i[class(y_t)] from (B, M, C) logits: (K, M), and 0 for a word without a class."""
    if class_logits is None:
        raise ValueError("class logits need the detector's classifier")
    classes = captions.pack(captions.classes)
    return class_logits[captions.owner, :, classes.clamp_min(0)] * (classes != NO_CLASS)[:, None]


class Detector(nn.Module):
    """The detector's last layers: fc7, where it has one, and the class layer W_o."""

    def __init__(self, classes: tuple[Tensor, Tensor], fc7: tuple[Tensor, Tensor] | None) -> None:
        super().__init__()
        self.fc7 = nn.Identity() if fc7 is None else nn.Sequential(_linear(*fc7), nn.ReLU())
        self.classes = _linear(*classes)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The features that the class layer reads, and its logits."""
        hidden = self.fc7(features)
        return hidden, self.classes(hidden)


class Encoder(nn.Module):
    def __init__(self, shape: Architecture, sizes: DataSizes, detector: Detector | None) -> None:
        super().__init__()
        layout = self.layout = sizes.layout

        def projection(inputs: int, outputs: int = shape.width) -> nn.Module:
            return nn.Sequential(nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(shape.dropout))

        self.detector = detector
        feature_width = layout.region_width
        if detector is not None:
            detector.classes.requires_grad_(shape.train_classifier)
            feature_width = detector.classes.in_features
        has_fc7 = detector is not None and not isinstance(detector.fc7, nn.Identity)
        self.fc7_dropout = nn.Dropout(shape.dropout if has_fc7 else 0)
        self.class_scores = shape.class_scores
        if shape.class_scores:
            sizes.require_classifier("architecture.class_scores")
        self.box = projection(4 + layout.video, shape.box_embedding)
        self.region = projection(
            feature_width + shape.box_embedding + shape.class_scores * sizes.classes
        )
        if layout.positions:
            self.position = projection(4, _POSITION_EMBEDDING)
        if layout.global_width or layout.positions:
            summary_width = layout.global_width or shape.width
            self.summary = projection(summary_width + layout.positions * _POSITION_EMBEDDING)
        if layout.grid_width:
            self.cell = projection(layout.grid_width)
            if layout.video:
                self.timeline = BidirectionalRNN(nn.GRU, shape.width, shape.width)

    def forward(self, visual: Visual) -> Scene:
        features = visual.regions.to(self._dtype)
        boxes = (visual.boxes / visual.sizes.repeat(1, 2)[:, None]).to(self._dtype)
        location = boxes
        if self.layout.video:
            when = visual.frames / visual.frame_counts[:, None]
            location = torch.cat([boxes, when[..., None]], -1)
        hidden, class_logits = self.detector(features) if self.detector else (features, None)
        parts = [self.fc7_dropout(hidden), self.box(location)]
        if self.class_scores and class_logits is not None:
            parts.append(class_logits.softmax(-1))
        regions = self.region(_join(parts))
        return Scene(
            regions=regions,
            mask=visual.mask,
            features=features,
            boxes=boxes,
            global_feature=self._global_feature(visual, regions),
            grid=self._grid(visual),
            grid_mask=visual.grid_mask,
            class_logits=class_logits,
            class_vectors=self.detector.classes.weight if self.detector else None,
        )

    @property
    def _dtype(self) -> torch.dtype:
        return next(self.region.parameters()).dtype

    def _global_feature(self, visual: Visual, regions: Tensor) -> Tensor:
        if visual.global_feature is not None:
            summary = visual.global_feature.to(self._dtype)
        else:
            real = visual.mask[..., None]
            summary = (regions * real).sum(1) / real.sum(1)
        if visual.positions is not None:
            return self.summary(_join([summary, self.position(visual.positions.to(self._dtype))]))
        return self.summary(summary) if self.layout.global_width else summary

    def _grid(self, visual: Visual) -> Tensor | None:
        if visual.grid is None or visual.grid_mask is None:
            return None
        cells = self.cell(visual.grid.to(self._dtype))
        return self.timeline(cells, visual.grid_mask.sum(1)) if self.layout.video else cells


def _join(parts: list[Tensor]) -> Tensor:
    return torch.cat([functional.layer_norm(part, part.shape[-1:]) for part in parts], -1)


def _linear(weight: Tensor, bias: Tensor) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], weight.shape[0], device="meta")
    layer.weight, layer.bias = nn.Parameter(weight.clone()), nn.Parameter(bias.clone())
    return layer
