"""Where the networks run, and how pictures reach them."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from cvae_grounding.core.errors import InputError
from cvae_grounding.extraction.settings import Precision
from cvae_grounding.extraction.squashing import Size, Squashed

T = TypeVar("T")


class Runtime:
    """A device and a precision.

    Args:
        device: A torch device. The default is the GPU if there is one.
        precision: The type in which the networks' trunks compute.
    """

    def __init__(self, device: str | None, precision: Precision) -> None:
        found = torch.accelerator.current_accelerator(check_available=True)
        try:
            self.device = torch.device(device or found or "cpu")
            torch.zeros(1, device=self.device)
        except (RuntimeError, AssertionError, ImportError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"device {device!r} cannot be used ({cause}). Try cpu.") from None
        self.dtype = torch.bfloat16 if precision == "bf16" else torch.float32

    @property
    def batch_size(self) -> int:
        """What suits the device. On a CPU, a larger batch takes more memory and no less time."""
        return 4 if self.device.type == "cpu" else 8

    def pixels(
        self,
        pictures: Sequence[Squashed],
        size: Size,
        mean: Sequence[float],
        std: Sequence[float],
    ) -> Tensor:
        """(B, 3, H, W): the pictures at one of the sizes that they were squashed to, normalised."""
        stacked = np.stack([picture.pixels[size] for picture in pictures])
        pixels = torch.from_numpy(stacked).to(self.device)
        shift, scale = 255 * torch.tensor([mean, std], device=self.device)
        return ((pixels - shift) / scale).permute(0, 3, 1, 2).to(self.dtype)


def batches(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch
