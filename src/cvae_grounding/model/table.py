"""The word table: every word's likelihood under every region, with no K × M × V tensor.

The head's logits are A[t] + R[i], so the softmax's normaliser is one matrix product:

    log p(y | z_t = i) = A[t, y] + R[i, y] − log (exp(A) · exp(R)ᵀ)[t, i]
"""

import math

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from cvae_grounding.core.batch import Captions
from cvae_grounding.core.errors import InputError
from cvae_grounding.model.precision import full_precision
from cvae_grounding.model.regions import widen

# Shifted logits are raised to this before `exp`, which keeps denormal numbers out of the product.
_FLOOR = -60.0
# A sum is trusted if it is this many times what the floor could have added: float32's precision.
_TRUST_RATIO = 1e7
_REPAIRS_AT_ONCE = 1024  # untrusted sums recomputed together, which bounds the memory


def word_table(from_states: Tensor, from_regions: Tensor, captions: Captions) -> Tensor:
    """log p(y_t | z_t = i, y_<t) for the captions' own words: (K, V) and (B, M, V) to (K, M)."""
    states, regions = widen(from_states), widen(from_regions)
    (exp_states, state_peaks), (exp_regions, region_peaks) = map(_exp_below_peak, (states, regions))
    with full_precision(states.device):
        if states.is_cpu:  # picture by picture, so that no padding is multiplied
            pictures = zip(exp_states.split(captions.counts), exp_regions, strict=True)
            sums = torch.cat([of_words @ of_regions.T for of_words, of_regions in pictures])
        else:
            sums = captions.matmul(exp_states, exp_regions.mT)

    # Where A and R peak on very different words, a sum is so small that the floor distorts it.
    # Those few pairs of word and region are recomputed with logsumexp.
    trusted = _TRUST_RATIO * states.shape[1] * math.exp(_FLOOR)
    owner, targets = captions.owner, captions.targets
    normalisers = sums.clamp_min(trusted).log() + state_peaks[:, None] + region_peaks[owner]
    for pairs in (sums < trusted).nonzero().split(_REPAIRS_AT_ONCE):
        if len(pairs):
            word, region = pairs.T
            arguments = (states, regions, word, owner[word], region)
            exact = checkpoint(_exact_normalisers, *arguments, use_reentrant=False)
            normalisers = normalisers.index_put((word, region), exact)
    return states.gather(1, targets[:, None]) + regions[owner, :, targets] - normalisers


class Mixture:
    """log Σ_i w_i · p(y | z_t = i) for every word y, as marginal decoding needs it.

    It works in float64, where the product is exact until A and R disagree by 700.

    Args:
        from_regions: R, (B, M, V).
    """

    def __init__(self, from_regions: Tensor) -> None:
        if from_regions.is_mps:
            raise InputError(
                "decoding.method: `marginal` needs float64, which MPS lacks. Run on the CPU."
            )
        self.regions = from_regions.double().softmax(-1)

    def __call__(self, from_states: Tensor, weights: Tensor, captions: Captions) -> Tensor:
        """(K, V) and (K, M) to (K, V)."""
        states = from_states.double().log_softmax(-1)
        sums = captions.matmul(states.exp(), self.regions.mT).clamp_min(1e-300)
        return (states + captions.matmul(weights / sums, self.regions).log()).float()


def _exp_below_peak(logits: Tensor) -> tuple[Tensor, Tensor]:
    """exp(logits − peak), and each row's peak."""
    peaks = logits.detach().amax(-1)
    shifted = logits - peaks[..., None]
    shifted.detach().clamp_min_(_FLOOR)  # hidden from autograd: the gradient there is as good as 0
    return shifted.exp_(), peaks


def _exact_normalisers(
    states: Tensor, regions: Tensor, word: Tensor, picture: Tensor, region: Tensor
) -> Tensor:
    return (states[word] + regions[picture, region]).logsumexp(-1)
