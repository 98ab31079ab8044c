"""Distributions over regions. Prior, q and true posterior are all (K, M) log-probabilities."""

import torch
from torch import Tensor
from torch.nn import functional

IMPOSSIBLE = -1e9
"""The log-probability of padding. Being finite, it keeps 0 · log 0 and its gradient at 0."""


def widen(values: Tensor) -> Tensor:
    """16-bit values as float32, and wider ones as they are."""
    return values.to(torch.promote_types(values.dtype, torch.float32))


def normalise(scores: Tensor, mask: Tensor) -> Tensor:
    """log softmax over the regions where `mask` is true."""
    return widen(scores).masked_fill(~mask, IMPOSSIBLE).log_softmax(-1)


def padded(scores: Tensor, regions: int, value: float = IMPOSSIBLE) -> Tensor:
    """Scores of the attended regions, followed by `value` for the rest of so many."""
    return functional.pad(scores, (0, regions - scores.shape[-1]), value=value)


def kl_divergence(q: Tensor, p: Tensor) -> Tensor:
    """KL(q ‖ p) = Σ_i q_i (log q_i − log p_i): (K,)."""
    return (q.exp() * (q - p)).sum(-1)


def gumbel_softmax(q: Tensor, samples: int, temperature: float) -> Tensor:
    """Soft samples softmax((log q + g) / τ), g ~ Gumbel(0, 1): (K, S, M)."""
    uniform = torch.rand(len(q), samples, q.shape[1], dtype=q.dtype, device=q.device)
    noise = -(-uniform.clamp_min(torch.finfo(q.dtype).tiny).log()).log()
    return ((q[:, None] + noise) / temperature).softmax(-1)
