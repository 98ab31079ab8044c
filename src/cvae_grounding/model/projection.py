"""The paper's encoder."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from cvae_grounding.core.batch import Visual
from cvae_grounding.model.architecture import Architecture, DataSizes
from cvae_grounding.model.encoder import Encoder, Scene, mean_region
from cvae_grounding.model.frames import GvdFrameEncoder
from cvae_grounding.model.linear import Linear, linear
from cvae_grounding.model.recurrent import BidirectionalRNN

_CORNERS = 4
_POSITION_WIDTH = 4  # a segment's index, the number of segments, its start and its end
_POSITION_EMBEDDING = 50


class ProjectionEncoder(Encoder):
    """The paper's, in which each W is a linear layer with ReLU and dropout, and LN a layer norm.

    x_i = W_x [LN feature_i ; LN W_b box_i ; LN softmax o_i]
    v = W_v global feature      with a segment's position beside it, where there is one
    F = W_f grid                and then a bidirectional GRU, over a video's frames

    With `use_appearance`, x_i and v also read the appearance of the region and of the whole.
    """

    encodes_grid = True
    mean_appearance: Tensor | None  # most of an image-text model's vector, so it is taken away

    def build(self, architecture: Architecture, sizes: DataSizes) -> None:
        layout, detector, width = sizes.layout, self.detector, architecture.width

        def projection(inputs: int, outputs: int = width) -> nn.Sequential:
            layer = Linear(inputs, outputs)
            return nn.Sequential(layer, nn.ReLU(), nn.Dropout(architecture.dropout))

        has_fc7 = detector is not None and detector.has_fc7
        self.fc7_dropout = nn.Dropout(architecture.dropout if has_fc7 else 0)
        self.input_dropout = nn.Dropout(architecture.input_dropout)
        # In a video, a box's time stands beside its corners.
        self.box = projection(
            _CORNERS + 1 if layout.video else _CORNERS, architecture.box_embedding
        )

        region_inputs = detector.classes.in_features if detector else layout.region_width
        region_inputs += architecture.box_embedding + layout.appearance_width
        self.class_scores = architecture.class_scores
        if self.class_scores:
            sizes.require_classifier("architecture.class_scores")
            region_inputs += sizes.classes
        self.region = projection(region_inputs)

        # Each is None where the data lacks its input, which also undoes any earlier `build`.
        self.position = self.summary = self.cell = self.timeline = self.frames = None
        mean = torch.zeros(layout.appearance_width) if layout.appearance_width else None
        self.register_buffer("mean_appearance", mean)
        beside = self._global_appearance_width = layout.appearance_width * architecture.use_global
        if layout.positions:
            self.position = projection(_POSITION_WIDTH, _POSITION_EMBEDDING)
            beside += _POSITION_EMBEDDING
        if layout.global_width or beside:
            self.summary = projection((layout.global_width or width) + beside)
        if layout.grid_width and layout.video and architecture.frame_encoder == "gvd":
            self.frames = GvdFrameEncoder(layout.grid_width, width, architecture.dropout)
        elif layout.grid_width:
            self.cell = projection(layout.grid_width)
            if layout.video:
                self.timeline = BidirectionalRNN(nn.GRU, width, width)

    def measure(self, visual: Visual) -> None:
        if visual.appearance is not None:
            described = visual.mask[:, : visual.appearance.shape[1]]
            self.mean_appearance = visual.appearance[described].to(self._dtype).mean(0)

    def forward(self, visual: Visual) -> Scene:
        features = visual.regions.to(self._dtype)
        location = visual.relative_boxes.to(self._dtype)
        if self.layout.video:
            time = visual.frames / visual.frame_counts[:, None]
            location = torch.cat([location, time[..., None]], -1)
        hidden, class_logits = self.detector(features) if self.detector else (features, None)
        parts = [self.fc7_dropout(hidden), self.box(location)]
        if self.class_scores and class_logits is not None:
            parts.append(class_logits.softmax(-1))
        if self.mean_appearance is not None and visual.appearance is not None:
            parts.append(visual.appearance.to(self._dtype) - self.mean_appearance)
        regions = self._regions(parts)
        global_feature, grid = self._global_feature(visual, regions), self._grid(visual)
        return self._scene(visual, features, class_logits, regions, global_feature, grid)

    def _regions(self, parts: list[Tensor]) -> Tensor:
        """W_x [LN part ; ...].

        Where the first and widest part is the stored features, it is multiplied apart. Joined to
        parts that learn, it would be given a gradient too, which is a third of this layer's work.
        A GPU's step is bound by its launches, so there it stays one product.
        """
        if parts[0].requires_grad or not (parts[0].is_cpu and torch.is_grad_enabled()):
            return self.region(self.input_dropout(_normalise_and_join(parts)))
        layer, relu, dropout = self.region
        assert isinstance(layer, Linear)
        stored, learnt = (
            self.input_dropout(_normalise_and_join(p)) for p in (parts[:1], parts[1:])
        )
        of_stored, of_learnt = layer.weight.split([stored.shape[-1], learnt.shape[-1]], 1)
        return dropout(relu(linear(stored, of_stored, layer.bias) + linear(learnt, of_learnt)))

    @property
    def _dtype(self) -> torch.dtype:
        return next(self.region.parameters()).dtype

    def _global_feature(self, visual: Visual, regions: Tensor) -> Tensor:
        if visual.global_feature is None:
            feature = mean_region(regions, visual.mask)
        else:
            feature = visual.global_feature.to(self._dtype)
        beside = []
        if self.position is not None and visual.positions is not None:
            beside.append(self.position(visual.positions.to(self._dtype)))
        if self._global_appearance_width and visual.global_appearance is not None:
            assert self.mean_appearance is not None
            beside.append(visual.global_appearance.to(self._dtype) - self.mean_appearance)
        if beside:
            feature = _normalise_and_join([feature, *beside])
        return feature if self.summary is None else self.summary(self.input_dropout(feature))

    def _grid(self, visual: Visual) -> Tensor | None:
        if visual.grid is None or visual.grid_mask is None:
            return None
        if self.frames is not None:
            return self.frames(visual.grid.to(self._dtype), visual.grid_mask)
        if self.cell is None:
            return None
        cells = self.cell(visual.grid.to(self._dtype))
        return cells if self.timeline is None else self.timeline(cells, visual.grid_mask.sum(1))


def _normalise_and_join(parts: list[Tensor]) -> Tensor:
    return torch.cat([functional.layer_norm(part, part.shape[-1:]) for part in parts], -1)
