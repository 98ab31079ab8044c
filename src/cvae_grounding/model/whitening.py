"""Features on their principal axes, so that a linear model learns all directions at a like pace."""

import torch
from torch import Tensor, nn

_LEAST_VARIANCE = 1e-4  # as a share of the largest, so that an idle direction is not blown up
_MOST_SAMPLES = 50_000


class Whitening(nn.Module):
    """The first principal components, each divided by the square root of its standard deviation.

    They are scaled to a mean variance of 1. Until `measure` is called, they are all 0.
    """

    mean: Tensor
    axes: Tensor

    def __init__(self, inputs: int, components: int) -> None:
        super().__init__()
        self.width = min(inputs, components)
        self.register_buffer("mean", torch.zeros(inputs))
        self.register_buffer("axes", torch.zeros(inputs, self.width))

    def measure(self, samples: Tensor) -> None:
        """Find the axes of these (N, inputs) samples, unless they are all alike."""
        if not len(samples):
            return
        samples = samples[:: len(samples) // _MOST_SAMPLES + 1].double()
        centred = samples - self.mean.copy_(samples.mean(0))
        variances, axes = torch.linalg.eigh(centred.T @ centred / len(samples))
        variances, axes = variances[-self.width :], axes[:, -self.width :]
        if variances[-1] > torch.finfo(torch.float32).eps * samples.square().mean():
            deviations = variances.clamp_min(_LEAST_VARIANCE * variances[-1]).sqrt()
            self.axes.copy_(axes / (deviations * deviations.mean()).sqrt())

    def forward(self, values: Tensor) -> Tensor:
        return (values.to(self.mean.dtype) - self.mean) @ self.axes
