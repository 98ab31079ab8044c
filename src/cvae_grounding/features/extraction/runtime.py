"""Where the networks run, and how pictures reach them."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.pictures import Size, Squashed
from cvae_grounding.core.processor import cpu_has
from cvae_grounding.features.extraction.settings import Precision

T = TypeVar("T")

_THREADS_A_GPU = 4

log = logging.getLogger(__name__)


class Runtime:
    """A device and a precision.

    Args:
        device: A torch device. The default is the GPU if there is one.
        precision: The type in which the networks' trunks compute.

    Attributes:
        precision: The same, with `auto` resolved.
    """

    def __init__(self, device: str | None, precision: Precision) -> None:
        found = torch.accelerator.current_accelerator(check_available=True)
        try:
            self.device = torch.device(device or found or "cpu")
            torch.zeros(1, device=self.device)
        except (RuntimeError, AssertionError, ImportError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"device {device!r} cannot be used ({cause}). Try cpu.") from None
        self.precision = _choose(precision, self.device)
        self.dtype = torch.bfloat16 if self.precision == "bf16" else torch.float32

    def __str__(self) -> str:
        return f"{self.precision} on {self.device}"

    @property
    def batch_size(self) -> int:
        """The default. On a CPU, a larger batch takes more memory and no less time."""
        return 1 if self.device.type == "cpu" else 8

    @property
    def workers(self) -> int:
        """The threads that keep it busy: one a core, or some that decode while a GPU computes."""
        cores = torch.get_num_threads()
        return cores if self.device.type == "cpu" else _THREADS_A_GPU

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
        return ((pixels - shift) / scale).permute(0, 3, 1, 2)


def devices(name: str | None) -> list[str | None]:
    """The device that is named, or else every CUDA GPU. None leaves the choice to `Runtime`."""
    count = torch.cuda.device_count() if name in (None, "cuda") else 0
    return [f"cuda:{index}" for index in range(count)] or [name]


def _choose(asked: Precision, device: torch.device) -> Precision:
    """Int8 on an x86 CPU without AMX; else bfloat16 where the hardware has it; else float32."""
    has_int8, has_bf16 = device.type == "cpu" and _cpu_has_int8(), _has_bf16(device)
    if asked == "auto":
        prefers_int8 = has_int8 and not (has_bf16 and cpu_has("amx_bf16"))
        return "int8" if prefers_int8 else "bf16" if has_bf16 else "fp32"
    if asked == "int8" and not has_int8:
        log.warning(f"int8 needs an x86 CPU with AVX2, so {device} uses the precision `auto`.")
        return _choose("auto", device)
    if asked == "bf16" and not has_bf16 and device.type in ("cpu", "cuda"):
        log.warning(
            f"This {device.type} lacks the instructions that make bf16 fast, so it may be several "
            "times slower than fp32. --precision auto takes the fastest."
        )
    return asked


def _cpu_has_int8() -> bool:
    is_x86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return is_x86 and torch.backends.mkldnn.is_available()


def _has_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # Every CPU with AMX has these instructions too.
    return device.type == "cpu" and cpu_has("avx512_bf16")


def batches(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch
