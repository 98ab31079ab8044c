"""What the CPU can do."""

from collections.abc import Mapping
from functools import cache

import torch


@cache
def cpu_has(*features: str) -> bool:
    """By torch's names, such as `avx512_f`. torch 2.9 cannot tell, and then the answer is no."""
    found: Mapping[str, object] = getattr(torch.cpu, "get_capabilities", dict)()
    return all(found.get(feature) for feature in features)
