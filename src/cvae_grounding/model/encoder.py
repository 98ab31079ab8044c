"""From stored features to the regions x, the global feature v and the context F."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

from torch import Tensor, nn

from cvae_grounding.core.batch import Visual
from cvae_grounding.model.architecture import Architecture, DataSizes
from cvae_grounding.model.detector import Detector
from cvae_grounding.model.regions import widen


@dataclass(frozen=True)
class Scene:
    """Encoded pictures, each shared by all of its captions.

    M counts the regions that the captioner attends to. A picture may have more, in `visual`.
    """

    regions: Tensor  # (B, M, H), x
    mask: Tensor  # (B, M), true for a real region
    features: Tensor  # (B, M, D), the stored features in float32
    boxes: Tensor  # (B, M, 4) as fractions of the picture
    global_feature: Tensor  # (B, H), v
    grid: Tensor | None  # (B, L, H), F
    grid_mask: Tensor | None  # (B, L)
    class_logits: Tensor | None  # (B, M, C), o
    appearance: Tensor | None  # (B, M, A), as stored
    visual: Visual  # all that was stored


class Encoder(nn.Module, ABC):
    """Encodes a batch's features, once for all of its captions.

    A subclass makes its layers in `build`, and ends `forward` with `self.scene(...)`. It keeps each
    argument of its constructor in an attribute of the same name, from which a checkpoint records
    it.
    """

    encodes_grid: ClassVar[bool] = False
    """Whether `forward` gives `scene` a grid, where the data has one."""

    detector: Detector | None

    def prepare(
        self, architecture: Architecture, sizes: DataSizes, detector: Detector | None
    ) -> None:
        """Take the detector's classifier, and build. The network calls this."""
        self.layout, self._attended = sizes.layout, sizes.attended
        self.register_module("detector", detector)
        if detector is not None:
            detector.classes.requires_grad_(architecture.train_classifier)
            if architecture.classifier_relu and detector.has_fc7:
                detector.rectify(architecture.dropout)
        self.build(architecture, sizes)

    def build(self, architecture: Architecture, sizes: DataSizes) -> None:
        """Make the layers, now that the data has given its sizes."""

    def measure(self, visual: Visual) -> None:
        """Take statistics of the features from a sample of the training data, in a new model."""

    def __call__(self, visual: Visual) -> Scene:
        """`forward` gets only the regions that the captioner attends to."""
        return replace(super().__call__(visual.first(self._attended)), visual=visual)

    @abstractmethod
    def forward(self, visual: Visual) -> Scene:
        """The encoded pictures."""

    def scene(
        self,
        visual: Visual,
        regions: Tensor,
        global_feature: Tensor | None = None,
        grid: Tensor | None = None,
    ) -> Scene:
        """A scene of (B, M, H) regions, with the boxes, masks and class logits that go with them.

        Args:
            global_feature: (B, H). The default is the mean region.
            grid: (B, L, H), if `encodes_grid` is set and the data has a grid.
        """
        features = visual.regions.to(widen(regions).dtype)
        class_logits = self.detector(features)[1] if self.detector else None
        if global_feature is None:
            global_feature = mean_region(regions, visual.mask)
        return self._scene(visual, features, class_logits, regions, global_feature, grid)

    def _scene(
        self,
        visual: Visual,
        features: Tensor,
        class_logits: Tensor | None,
        regions: Tensor,
        global_feature: Tensor,
        grid: Tensor | None,
    ) -> Scene:
        """For an encoder that has run the detector's classifier itself."""
        return Scene(
            regions=regions,
            mask=visual.mask,
            features=features,
            boxes=visual.relative_boxes.to(features.dtype),
            global_feature=global_feature,
            grid=grid,
            grid_mask=visual.grid_mask,
            class_logits=class_logits,
            appearance=visual.appearance,
            visual=visual,
        )


def mean_region(regions: Tensor, mask: Tensor) -> Tensor:
    """The mean of each picture's real regions: (B, M, H) to (B, H)."""
    real = mask[..., None]
    return (regions * real).sum(1) / real.sum(1)
