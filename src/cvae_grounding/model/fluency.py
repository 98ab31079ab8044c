"""A pretrained language model's part in the decoder. Not in the paper."""

from collections.abc import Callable, Sequence
from typing import Protocol

import torch
from torch import Tensor, nn

from cvae_grounding.core.batch import END
from cvae_grounding.model.coverage import Past
from cvae_grounding.model.linear import Linear, linear
from cvae_grounding.model.precision import without_autocast

FIRST_WEIGHT = 0.5
_DROPOUT = 0.3
_LEAST_DEVIATION = 0.01


class Reader(Protocol):
    """A frozen language model, over the vocabulary's word ids."""

    outputs: Tensor  # (V, D)

    def __call__(self, beginnings: Sequence[tuple[int, ...]]) -> Tensor:
        """(len(beginnings), D) its state after each."""


class Fluency(nn.Module):
    """With h_t the frozen model's state after the words y_<t, and E its output embeddings:

        the LSTM reads emb(y_{t-1}) + W h_t
        the word head adds weight · E h_t

    So grammar and common sense come from that model, and what is learnt is the picture's part and
    the user's own style. No gradient passes through it.

    Args:
        reader_on: Gives that model on a device. It is not called until a caption is read.
        width: D, of its states.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(
        self, reader_on: Callable[[torch.device], Reader], width: int, embedding: int
    ) -> None:
        super().__init__()
        self._reader_on = reader_on
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("deviation", torch.ones(width))
        self.project = nn.Sequential(nn.Dropout(_DROPOUT), Linear(width, embedding))
        self.weight = nn.Parameter(torch.tensor(FIRST_WEIGHT))

    def measure(self, past: Past) -> None:
        deviation, self.mean = torch.std_mean(self.states(past), 0, correction=0)
        self.deviation = deviation.clamp_min(_LEAST_DEVIATION)

    def states(self, past: Past) -> Tensor:
        """h_t: (K, D)."""
        beginnings = [tuple(word for word in row if word != END) for row in past.words.tolist()]
        with without_autocast(self.mean.device):
            return self._reader(beginnings).to(self.mean.dtype)

    def embedding(self, states: Tensor) -> Tensor:
        """W h_t: (K, E)."""
        return self.project((states - self.mean) / self.deviation)

    def logits(self, states: Tensor) -> Tensor:
        """weight · E h_t: (K, V)."""
        with torch.no_grad():
            logits = linear(states, self._reader.outputs.to(states.dtype))
        return self.weight * logits

    @property
    def _reader(self) -> Reader:
        return self._reader_on(self.mean.device)
