"""Linear layers that take oneDNN's matrix product on a CPU, where it is the faster.

torch gives float32 products to MKL, which is slow for few rows, as in captioning, and leaves AMD's
AVX-512 unused. Only the rounding differs.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from cvae_grounding.core.processor import cpu_has

# Small products gain little, and converting their rows costs time.
_LEAST_WIDTH = 400  # of both the inputs and the outputs
_LEAST_ROWS = 4
_FEW_ROWS = 64  # with more, MKL is the faster wherever it uses the whole processor


class Linear(nn.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        return linear(inputs, self.weight, self.bias)


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if not suits_onednn(inputs, weight):
        return functional.linear(inputs, weight, bias)
    rows = inputs.flatten(0, -2).to_mkldnn()
    return functional.linear(rows, weight, bias).to_dense().unflatten(0, inputs.shape[:-1])


def suits_onednn(inputs: Tensor, weight: Tensor) -> bool:
    rows = inputs.shape[:-1].numel()
    few, amd = rows <= _FEW_ROWS, _is_amd_with_avx512()
    return (
        min(weight.shape) >= _LEAST_WIDTH
        and rows >= _LEAST_ROWS
        # In training, many rows cost memory: oneDNN's copy of them, and a kernel for each count.
        and ((few and amd) if torch.is_grad_enabled() else (few or amd))
        and inputs.is_cpu
        and inputs.dtype == weight.dtype == torch.float32
        and not torch.is_autocast_enabled("cpu")
        and torch.backends.mkldnn.is_available()
        and bool(torch.backends.mkldnn.enabled)
    )


def _is_amd_with_avx512() -> bool:
    return cpu_has("avx512_f", "sse4a")  # only AMD has SSE4a
