"""Grid and global features from a timm CNN."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.extra import needing_extra
from cvae_grounding.features.extraction.runtime import Runtime
from cvae_grounding.features.extraction.squashing import Squashed
from cvae_grounding.features.sample import Features


class Cnn:
    """A pretrained network's last feature map, of a picture squashed to the network's own size.

    Args:
        name: A timm model's name, or a folder with its `config.json` and weights.
        runtime: Where it runs.

    Attributes:
        width: The map's channels.
        size: The width and height of its input.
    """

    def __init__(self, name: str, runtime: Runtime) -> None:
        with needing_extra():
            import timm
        source = f"local-dir:{name}" if Path(name).is_absolute() else name.removeprefix("timm/")
        try:
            model = timm.create_model(source, pretrained=True)
        except (OSError, ValueError, RuntimeError, KeyError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(
                f"{name}: cannot be loaded as a timm model ({cause}). Name one such as "
                "resnet50.a1_in1k and check the connection, or give a folder that holds one."
            ) from None
        self._model = model.eval().to(runtime.device, runtime.dtype)
        self._name, self._runtime = name, runtime
        self.width: int = model.num_features
        _, height, width = self._model.pretrained_cfg["input_size"]
        self.size: tuple[int, int] = width, height

    @torch.inference_mode()
    def grids(self, images: Sequence[Squashed]) -> torch.Tensor:
        """(B, L, E): the cells row by row."""
        config = self._model.pretrained_cfg
        pixels = self._runtime.pixels(images, self.size, config["mean"], config["std"])
        maps = self._model.forward_features(pixels)
        if maps.ndim != 4 or maps.shape[1] != self.width:
            raise InputError(f"{self._name}: gives no feature map. Choose a CNN, such as a ResNet.")
        return maps.flatten(2).mT.float().cpu()

    def add_to(self, features: Sequence[Features], images: Sequence[Squashed]) -> list[Features]:
        """Each picture's features with this network's grid, and its mean as the global feature."""
        return [
            replace(picture, grid=grid.numpy(), global_feature=grid.mean(0).numpy())
            for picture, grid in zip(features, self.grids(images), strict=True)
        ]
