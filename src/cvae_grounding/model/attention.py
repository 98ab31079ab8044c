"""Scores of each word against the regions of its own picture."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from cvae_grounding.core.batch import Captions
from cvae_grounding.model.linear import Linear
from cvae_grounding.model.regions import widen

# Concat attention has words × regions × width activations, which are made a block at a time. On a
# CPU a block is what fits the cache. On a GPU, where each launch costs, their number is fixed.
_CPU_BLOCK = 2**18
_GPU_BLOCKS = 2


class ConcatScore(nn.Module):
    """score(h, x_i) = w · tanh(W_h h + W_x x_i)."""

    def __init__(self, width: int, attention: int) -> None:
        super().__init__()
        self.query = Linear(width, attention)
        self.key = Linear(width, attention, bias=False)
        self.weight = nn.Parameter(torch.empty(attention).uniform_(-1, 1) * attention**-0.5)

    def keys(self, values: Tensor) -> Tensor:
        """W_x x_i, once for all words: (B, M, H) to (B, M, A)."""
        return self.key(values)

    def forward(self, states: Tensor, keys: Tensor, captions: Captions) -> Tensor:
        """(K, H) states to (K, M) scores."""
        queries = captions.by_picture(self.query(states))
        weight = self.weight.to(keys.dtype)
        return captions.by_word(_ConcatScores.apply(queries, keys, weight, captions.counts))


class DotScore(nn.Module):
    """score(h, x_i) = hᵀ W x_i. W is applied to h, as a picture has fewer words than regions."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query = Linear(width, width, bias=False)

    def keys(self, values: Tensor) -> Tensor:
        return values.mT

    def forward(self, states: Tensor, keys: Tensor, captions: Captions) -> Tensor:
        return captions.matmul(self.query(states), keys)


class _ConcatScores(torch.autograd.Function):
    """(B, Q, A) queries and (B, M, A) keys to (B, Q, M), without keeping (B, Q, M, A).

    Both passes work through small blocks, and the backward pass computes them again. They use
    tanh(x) = 2 · sigmoid(2x) − 1, because torch's sigmoid is several times faster on some CPUs.
    """

    @staticmethod
    def forward(
        ctx: Any, queries: Tensor, keys: Tensor, weight: Tensor, counts: tuple[int, ...]
    ) -> Tensor:
        ctx.save_for_backward(queries, keys, weight)
        ctx.counts = counts
        scores = keys.new_zeros(*queries.shape[:2], keys.shape[1])
        for pictures, words, hidden in _hidden_blocks(queries, keys, counts):
            scores[pictures, words] = hidden @ weight
        return 2 * scores - weight.sum()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        queries, keys, weight = ctx.saved_tensors
        to_queries, to_keys, to_weight = (widen(torch.zeros_like(t)) for t in ctx.saved_tensors)
        for pictures, words, hidden in _hidden_blocks(queries, keys, ctx.counts):
            upstream = grad[pictures, words]
            to_weight += upstream.flatten() @ hidden.flatten(0, 2)
            torch.ops.aten.sigmoid_backward(upstream[..., None], hidden, grad_input=hidden)
            to_queries[pictures, words] = hidden.sum(2)
            to_keys[pictures] += hidden.sum(1) if hidden.shape[1] > 1 else hidden[:, 0]
        to_weight = 2 * to_weight - widen(grad).sum()
        return to_queries.mul_(4 * weight), to_keys.mul_(4 * weight), to_weight, None


def _hidden_blocks(
    queries: Tensor, keys: Tensor, counts: tuple[int, ...]
) -> Iterator[tuple[slice, slice, Tensor]]:
    """sigmoid(2 · (query + key)), for one block of pictures and their words at a time."""
    queries = 2 * queries
    for pictures, words in _blocks(keys, counts):
        doubled = torch.add(queries[pictures, words, None], keys[pictures, None], alpha=2)
        yield pictures, words, doubled.sigmoid_()


def _blocks(keys: Tensor, counts: tuple[int, ...]) -> Iterator[tuple[slice, slice]]:
    """Slices of the B pictures and of their Q words, which together cover every real word."""
    most = max(counts)
    if not keys.is_cpu:
        edges = sorted({most * part // _GPU_BLOCKS for part in range(_GPU_BLOCKS + 1)})
        yield from ((slice(None), slice(*ends)) for ends in pairwise(edges))
        return
    rows = max(1, _CPU_BLOCK * torch.get_num_threads() // keys[0].numel())
    together = max(1, rows // most)
    for first in range(0, len(counts), together):
        pictures = slice(first, first + together)
        real = max(counts[pictures])
        for start in range(0, real, rows):
            yield pictures, slice(start, min(start + rows, real))
