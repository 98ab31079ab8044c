"""Linear layers that multiply in 8 bits, on x86 CPUs."""

import torch
from torch import Tensor

# Both leave room for rounding: an input must fit into 0 to 255, and a pair of weights into ±128.
_INPUT_STEPS, _WEIGHT_STEPS = 254, 126
_MIN_STEP = 1e-12  # for a row that is constant
_DEVIATION_FLOOR = 0.5  # of the channels' mean deviation, so that no channel is blown up


def rounded(weight: Tensor) -> tuple[Tensor, Tensor]:
    """A matrix in 8 bits, and the step of each row."""
    # A CPU without VNNI adds the products of two neighbouring weights in 16 bits. That cannot
    # overflow if the sum of the two is within the range of one.
    pairs = weight[:, 0:-1:2] + weight[:, 1::2]
    largest = torch.maximum(weight.abs().amax(1), pairs.abs().amax(1))
    steps = (largest / _WEIGHT_STEPS).clamp_min(_MIN_STEP)
    return (weight / steps[:, None]).round_().to(torch.int8), steps


class Int8Linear:
    """x Wᵀ + b, for a `rounded` W. Each row of x is rounded to a step of its own too.

    No step depends on another row, so a picture's features do not depend on the rest of its batch.
    """

    def __init__(self, weight: Tensor, steps: Tensor, bias: Tensor) -> None:
        self._packed, self._steps = torch.ops.onednn.qlinear_prepack(weight, None), steps
        self._zero_points = torch.zeros(len(weight), dtype=torch.long)
        self._sums_and_bias = torch.stack([weight.sum(1, dtype=torch.int32) * steps, bias])

    def __call__(self, inputs: Tensor) -> Tensor:
        """With x ≈ step · (u − zero) for bytes u: x Wᵀ = step · u Wᵀ − step · zero · ΣW."""
        rows = inputs.flatten(0, -2)
        least = rows.amin(1, keepdim=True).clamp_max(0)
        step = ((rows.amax(1, keepdim=True) - least) / _INPUT_STEPS).clamp_min(_MIN_STEP)
        zero = (-least / step).round()
        # Casting cuts the fraction off, so half a step is added first. It is faster through int16.
        as_bytes = (rows * step.reciprocal()).add_(zero + 0.5).to(torch.int16).to(torch.uint8)
        products = torch.ops.onednn.qlinear_pointwise(
            qx=as_bytes,
            x_scale=1.0,
            x_zero_point=0,
            qw=self._packed,
            w_scale=self._steps,
            w_zero_point=self._zero_points,
            bias=None,
            output_scale=1.0,
            output_zero_point=0,
            output_dtype=torch.float32,
            post_op_name="none",
            post_op_args=[],
            post_op_algorithm="",
        )
        factors = torch.cat([-step * zero, torch.ones_like(step)], 1)
        outputs = products.mul_(step).addmm_(factors, self._sums_and_bias)
        return outputs.unflatten(0, inputs.shape[:-1])


def level_channels(
    gain: Tensor, shift: Tensor, weight: Tensor, bias: Tensor, typical: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """A layer norm and a linear layer after it that do the same, but with smaller rounding errors.

    A few channels of a transformer are far larger than the rest, and would set every row's step.
    Their mean moves into the bias, and half of their scale into the weights (SmoothQuant, Xiao et
    al., 2023).

    Args:
        typical: (..., D) some outputs of the norm.
    """
    deviation, mean = torch.std_mean(typical.flatten(0, -2), 0)
    deviation += _DEVIATION_FLOOR * deviation.mean() + _MIN_STEP
    scale = (deviation / weight.square().mean(0).sqrt().clamp_min(_MIN_STEP)).sqrt()
    return gain / scale, (shift - mean) / scale, weight * scale, bias + weight @ mean
