"""Users' numbers, which may come as tensors, arrays or lists."""

from typing import Any

import numpy as np


def is_tensor(values: object) -> bool:
    """Told without importing torch, which scoring files does not need."""
    return hasattr(values, "detach")


def to_array(values: Any) -> np.ndarray:
    """A tensor may be on any device, and need gradients."""
    if is_tensor(values):
        values = values.detach().cpu()
        if str(values.dtype) == "torch.bfloat16":  # NumPy has no such type
            values = values.float()
    return np.asarray(values)
