"""GVD's encoder of a video's frame features."""

import torch
from torch import Tensor, nn

from cvae_grounding.model.linear import Linear
from cvae_grounding.model.recurrent import BidirectionalRNN
from cvae_grounding.model.regions import widen

_APPEARANCE_AND_MOTION = (2048, 1024)  # the widths of the two parts of GVD's frame features
_DROPOUT_BETWEEN_GRUS = 0.2
_MOMENTUM, _EPSILON = 0.1, 1e-5  # those of torch's BatchNorm


class GvdFrameEncoder(nn.Module):
    """F = BiGRU(BiGRU(ReLU(BatchNorm [W_a appearance ; W_m motion]))).

    Each W is a linear layer with ReLU and dropout. Features of another width than GVD's, such as
    those from `extract`, have no motion, and are projected whole.
    """

    def __init__(self, inputs: int, width: int, dropout: float) -> None:
        super().__init__()
        has_motion = inputs == sum(_APPEARANCE_AND_MOTION)
        self.widths = list(_APPEARANCE_AND_MOTION) if has_motion else [inputs]
        outputs = width // len(self.widths)
        self.projections = nn.ModuleList(
            nn.Sequential(Linear(part, outputs), nn.ReLU(), nn.Dropout(dropout))
            for part in self.widths
        )
        self.norm = MaskedBatchNorm(width)
        self.first = BidirectionalRNN(nn.GRU, width, width)
        self.dropout = nn.Dropout(_DROPOUT_BETWEEN_GRUS)
        self.second = BidirectionalRNN(nn.GRU, width, width)

    def forward(self, frames: Tensor, mask: Tensor) -> Tensor:
        """(B, L, E) features, of which `mask` (B, L) marks the real ones, to (B, L, width)."""
        parts = zip(self.projections, frames.split(self.widths, -1), strict=True)
        joined = torch.cat([project(part) for project, part in parts], -1)
        lengths = mask.sum(1)
        hidden = self.first(self.norm(joined, mask).relu(), lengths)
        return self.second(self.dropout(hidden), lengths)


class MaskedBatchNorm(nn.Module):
    """BatchNorm over the real frames of a padded batch.

    Picking those out for `nn.BatchNorm1d` would make the host wait for a GPU to count them.
    """

    running: Tensor  # (2, width) mean and variance

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))
        self.bias = nn.Parameter(torch.zeros(width))
        self.register_buffer("running", torch.stack([torch.zeros(width), torch.ones(width)]))

    def forward(self, values: Tensor, mask: Tensor) -> Tensor:
        values = widen(values)
        mean, variance = self._batch_moments(values, mask) if self.training else self.running
        return (values - mean) * ((variance + _EPSILON).rsqrt() * self.weight) + self.bias

    def _batch_moments(self, values: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and variance of the real frames, towards which the running ones also move."""
        real, count = mask[..., None], mask.sum()
        mean = (values * real).sum((0, 1)) / count
        squares = ((values - mean).square() * real).sum((0, 1))
        with torch.no_grad():
            found = torch.stack([mean, squares / (count - 1)])
            # Neither a single frame nor an overflow in float16 may spoil them for good.
            self.running.lerp_(found.where(found.isfinite(), self.running), _MOMENTUM)
        return mean, squares / count
