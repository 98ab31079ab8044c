"""Recurrent layers over padded sequences."""

import torch
from torch import Tensor, nn

Cell = tuple[Tensor, ...]
"""An LSTM's h and c, each (1, rows, width)."""


def advance(lstm: nn.LSTM, inputs: Tensor, cell: Cell | None) -> tuple[Tensor, Cell]:
    """`lstm(inputs, cell)`, for (rows, T, ·) inputs."""
    if inputs.shape[1] > 1 or not inputs.is_cpu:
        return lstm(inputs, cell)
    # The CPU's fused kernel repacks the weights on each call, which costs more than one word does.
    cell = cell or (inputs.new_zeros(1, len(inputs), lstm.hidden_size),) * 2
    h, c = torch.lstm_cell(inputs[:, 0], [part[0] for part in cell], *lstm.all_weights[0])
    return h[:, None], (h[None], c[None])


class BothWays(nn.Module):
    """A bidirectional LSTM or GRU with `width` outputs, half from each direction.

    It mirrors each sequence within its length instead of packing it. That needs no lengths on the
    host, and on a CPU it keeps the fused kernel, which packed sequences lose.
    """

    def __init__(self, kind: type[nn.LSTM] | type[nn.GRU], inputs: int, width: int) -> None:
        super().__init__()
        self.onward = kind(inputs, width // 2, batch_first=True)
        self.backward = kind(inputs, width // 2, batch_first=True)

    def forward(self, inputs: Tensor, lengths: Tensor) -> Tensor:
        """(rows, T, inputs) and (rows,) to (rows, T, width)."""
        steps = torch.arange(inputs.shape[1], device=inputs.device)
        mirror = torch.where(steps < lengths[:, None], lengths[:, None] - 1 - steps, steps)
        starts = torch.arange(len(inputs), device=inputs.device)[:, None] * len(steps)
        order = (starts + mirror).flatten()

        def mirrored(sequences: Tensor) -> Tensor:
            return sequences.flatten(0, 1).index_select(0, order).view(sequences.shape)

        backward = mirrored(self.backward(mirrored(inputs))[0])
        return torch.cat([self.onward(inputs)[0], backward], -1)
