"""Recurrent layers over padded sequences."""

from typing import Any

import torch
from torch import Tensor, nn

from cvae_grounding.model.linear import linear
from cvae_grounding.model.precision import without_autocast
from cvae_grounding.model.regions import widen

Cell = tuple[Tensor, ...]
"""An LSTM's h and c, each (1, rows, width)."""

# The multiplications by W_ih in one step, from which skipping padding is worth a loop in Python.
_LEAST_WORK = 2**22


def advance(
    lstm: nn.LSTM,
    inputs: Tensor,
    lengths: Tensor,
    cell: Cell | None = None,
    shared: Tensor | None = None,
) -> tuple[Tensor, Cell]:
    """`lstm([shared ; inputs], cell)`: the (B·N, T, H) outputs and the cell after T words.

    Args:
        inputs: (B·N, T, ·).
        lengths: (B·N,). Beyond a row's length, its outputs and its cell mean nothing.
        shared: (B, ·), an input that is the same for all words of a picture.
    """
    rows, steps, _ = inputs.shape
    w_ih, w_hh, b_ih, b_hh = lstm.all_weights[0]
    on_plain_cpu = inputs.is_cpu and not torch.is_autocast_enabled("cpu")
    if on_plain_cpu and steps > 1 and cell is None and rows * w_ih.numel() >= _LEAST_WORK:
        return _skipping_padding(lstm, inputs, lengths, shared)
    if shared is not None:
        beside = shared.repeat_interleave(rows // len(shared), 0)[:, None].expand(-1, steps, -1)
        inputs = torch.cat([beside, inputs], -1)
    if not inputs.is_cpu or steps > 1:
        return _call(lstm, inputs, cell)
    # The fused kernel repacks the weights, which costs more than one word does.
    h, c = cell or (inputs.new_zeros(1, rows, lstm.hidden_size),) * 2
    h, c = _next_cell(linear(inputs[:, 0], w_ih, b_ih) + linear(h[0], w_hh, b_hh), c[0])
    return h[:, None], (h[None], c[None])


def _skipping_padding(
    lstm: nn.LSTM, inputs: Tensor, lengths: Tensor, shared: Tensor | None
) -> tuple[Tensor, Cell]:
    """Multiplies only real words, and `shared` once a picture. Only W_hh h is left to the loop."""
    w_ih, w_hh, b_ih, b_hh = lstm.all_weights[0]
    rows, steps, width = inputs.shape
    # As in a packed sequence: all first words, then all second words, with the longest row first.
    lengths, order = lengths.clamp_min(1).sort(descending=True, stable=True)
    running = torch.arange(int(lengths[0]))[:, None] < lengths
    step, rank = running.nonzero().T
    row, sizes = order[rank], running.sum(1).tolist()
    index = row * steps + step
    words = inputs.flatten(0, 1).index_select(0, index)
    if shared is None:
        gates = linear(words, w_ih, b_ih + b_hh)
    else:
        of_shared, of_words = w_ih.split([shared.shape[1], width], 1)
        pictures = linear(shared, of_shared, b_ih + b_hh)
        gates = linear(words, of_words) + pictures.index_select(0, row // (rows // len(shared)))

    previous: list[Tensor] = []
    h = c = words.new_zeros(rows, lstm.hidden_size)
    outputs, last = [], words.new_zeros(2, rows, lstm.hidden_size)
    for from_inputs in _RecurrentGradient.apply(gates, w_hh, previous).split(sizes):
        h, c = h[: len(from_inputs)], c[: len(from_inputs)]
        previous.append(h.detach())
        h, c = _next_cell(from_inputs + linear(h, w_hh.detach()), c)
        outputs.append(h)
    padded = h.new_zeros(rows * steps, lstm.hidden_size).index_copy(0, index, torch.cat(outputs))
    last = last.index_copy(1, order[: len(h)], torch.stack([h, c]))
    return padded.unflatten(0, (rows, steps)), last.split(1)


class _RecurrentGradient(torch.autograd.Function):
    """Passes the gates through, and gives W_hh its gradient in one product, not in one a step.

    By the backward pass, `previous` must hold the h that each step has read.
    """

    @staticmethod
    def forward(ctx: Any, gates: Tensor, w_hh: Tensor, previous: list[Tensor]) -> Tensor:
        ctx.previous = previous
        return gates

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        return grad, grad.T @ torch.cat(ctx.previous), None


def _next_cell(gates: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
    input_gate, forget_gate, candidate, output_gate = gates.chunk(4, 1)
    c = forget_gate.sigmoid() * c + input_gate.sigmoid() * candidate.tanh()
    return output_gate.sigmoid() * c.tanh(), c


def _call(layer: nn.RNNBase, inputs: Tensor, cell: Cell | None = None) -> Any:
    """torch's fused kernel, which on a GPU runs in float32.

    Autocast would run cuDNN's layers in float16 even under `bf16-mixed`, which has no loss scaler
    to keep their gradients from underflowing.
    """
    if not inputs.is_cpu:
        with without_autocast(inputs.device):
            return layer(widen(inputs), cell)
    if torch.is_autocast_enabled("cpu") and isinstance(layer, nn.LSTM):
        # torch picks the fused kernel by the inputs' type, before autocast narrows them. Narrowed
        # here, they get the plain kernel on a CPU whose fused one has no 16-bit form.
        inputs = inputs.to(torch.get_autocast_dtype("cpu"))
    return layer(inputs, cell)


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
                return advance(layer, sequences, lengths, shared=shared)[0]
            return _call(layer, sequences)[0]

        backward = mirrored(read(self.backward, mirrored(inputs)))
        return torch.cat([read(self.onward, inputs), backward], -1)
