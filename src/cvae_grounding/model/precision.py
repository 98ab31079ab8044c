"""Blocks of code that choose their own precision, whatever the user has set."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch


def without_autocast(device: torch.device) -> AbstractContextManager[Any]:
    if not torch.amp.is_autocast_available(device.type):
        return nullcontext()
    return torch.autocast(device.type, enabled=False)


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """Matrix products in true float32: neither autocast nor TF32.

    Each backend's own flag can always be read. `torch.get_float32_matmul_precision` raises once
    the user has set one of them.
    """
    backends: Any = torch.backends
    flags = backends.mkldnn.matmul if device.type == "cpu" else backends.cuda.matmul
    before = flags.fp32_precision
    flags.fp32_precision = "ieee"
    try:
        with without_autocast(device):
            yield
    finally:
        flags.fp32_precision = before
