"""Recurrent layers over padded sequences."""

from typing import Any

import torch
from torch import Tensor, nn

from cvae_grounding.model.linear import linear, suits_onednn
from cvae_grounding.model.precision import without_autocast
from cvae_grounding.model.regions import widen

Cell = tuple[Tensor, ...]
"""An LSTM's h and c, each (1, rows, width)."""


def advance(
    lstm: nn.LSTM, inputs: Tensor, cell: Cell | None = None, shared: Tensor | None = None
) -> tuple[Tensor, Cell]:
    """`lstm([shared ; inputs], cell)`: the (B·N, T, H) outputs and the last cell.

    Args:
        inputs: (B·N, T, ·).
        shared: (B, ·), an input that is the same for all words of a picture.
    """
    rows, steps, width = inputs.shape
    w_ih: Tensor
    w_ih, *others = lstm.all_weights[0]
    if shared is not None:
        if inputs.is_cpu and steps > 1 and len(shared) < shared.shape[1]:
            # The LSTM would multiply a picture's row by its weights again at every word. Instead,
            # put the B products into the weights, and feed a one-hot vector that picks one.
            of_shared, of_inputs = w_ih.split([shared.shape[1], width], 1)
            w_ih = torch.cat([of_shared @ shared.T, of_inputs], 1)
            shared = torch.eye(len(shared), dtype=inputs.dtype)
        beside = shared.repeat_interleave(rows // len(shared), 0)[:, None].expand(-1, steps, -1)
        inputs = torch.cat([beside, inputs], -1)
    if not inputs.is_cpu:
        return _call(lstm, inputs, cell)
    if torch.is_autocast_enabled("cpu"):
        # torch picks the fused kernel by the inputs' type, before autocast narrows them. Narrowed
        # here, they get the plain kernel on a CPU whose fused one has no 16-bit form.
        inputs = inputs.to(torch.get_autocast_dtype("cpu"))
    cell = cell or (inputs.new_zeros(1, rows, lstm.hidden_size),) * 2
    if steps == 1:  # the fused kernel repacks the weights, which costs more than one word does
        h, c = _lstm_cell(inputs[:, 0], cell[0][0], cell[1][0], w_ih, *others)
        return h[:, None], (h[None], c[None])
    outputs, h, c = torch.lstm(
        inputs,
        cell,
        [w_ih, *others],
        has_biases=True,
        num_layers=1,
        dropout=0.0,
        train=lstm.training,
        bidirectional=False,
        batch_first=True,
    )
    return outputs, (h, c)


def _lstm_cell(inputs: Tensor, h: Tensor, c: Tensor, *weights: Tensor) -> tuple[Tensor, Tensor]:
    """torch's own, or the same with faster products."""
    w_ih, w_hh, b_ih, b_hh = weights
    if not suits_onednn(h, w_hh):
        return torch.lstm_cell(inputs, (h, c), *weights)
    admit, keep, new, emit = (linear(inputs, w_ih, b_ih) + linear(h, w_hh, b_hh)).chunk(4, 1)
    c = keep.sigmoid() * c + admit.sigmoid() * new.tanh()
    return emit.sigmoid() * c.tanh(), c


def _call(layer: nn.RNNBase, inputs: Tensor, cell: Cell | None = None) -> Any:
    """On a GPU, in float32.

    Autocast would run cuDNN's layers in float16 even under `bf16-mixed`, which has no loss scaler
    to keep their gradients from underflowing.
    """
    if inputs.is_cpu:
        return layer(inputs, cell)
    with without_autocast(inputs.device):
        return layer(widen(inputs), cell)


class BidirectionalRNN(nn.Module):
    """A bidirectional LSTM or GRU with `width` outputs, half from each direction.

    It mirrors each sequence within its length instead of packing it. That needs no lengths on the
    host, and on a CPU it keeps the fused kernel, which packed sequences lose.
    """

    def __init__(self, kind: type[nn.LSTM] | type[nn.GRU], inputs: int, width: int) -> None:
        super().__init__()
        self.onward = kind(inputs, width // 2, batch_first=True)
        self.backward = kind(inputs, width // 2, batch_first=True)

    def forward(self, inputs: Tensor, lengths: Tensor, shared: Tensor | None = None) -> Tensor:
        """(rows, T, ·) and (rows,) to (rows, T, width). Only an LSTM takes `shared`."""
        steps = torch.arange(inputs.shape[1], device=inputs.device)
        mirror = torch.where(steps < lengths[:, None], lengths[:, None] - 1 - steps, steps)
        starts = torch.arange(len(inputs), device=inputs.device)[:, None] * len(steps)
        order = (starts + mirror).flatten()

        def mirrored(sequences: Tensor) -> Tensor:
            return sequences.flatten(0, 1).index_select(0, order).view(sequences.shape)

        def read(layer: nn.RNNBase, sequences: Tensor) -> Tensor:
            if isinstance(layer, nn.LSTM):
                return advance(layer, sequences, shared=shared)[0]
            return _call(layer, sequences)[0]

        backward = mirrored(read(self.backward, mirrored(inputs)))
        return torch.cat([read(self.onward, inputs), backward], -1)
