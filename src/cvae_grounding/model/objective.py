"""The training loss."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from torch import Tensor

from cvae_grounding.core.batch import Captions, Visual
from cvae_grounding.model.network import Alignments, Network
from cvae_grounding.model.regions import kl_divergence

LOSS_TERMS = ("loss", "ce", "reconstruction", "kl", "posterior", "prior", "boxes")
"""The logged terms of our objectives. They are in nats, and lower is better."""


@dataclass(frozen=True)
class Loss:
    """One process's loss for one step.

    Attributes:
        total: The mean to minimise.
        count: How many words or captions it is a mean of. Processes are weighted by it.
        terms: Unweighted means to log, by name. The β schedule follows the one named `kl`.
    """

    total: Tensor
    count: int
    terms: dict[str, Tensor] = field(default_factory=dict)


class Objective(ABC):
    """Turns a batch into a loss.

    A subclass keeps each argument of its constructor in an attribute of the same name, from which a
    checkpoint records it.
    """

    def prepare(self, corpus: Iterable[Sequence[Sequence[int]]]) -> None:  # noqa: B027
        """Look over the training captions, as word ids by picture, before training starts."""

    @abstractmethod
    def __call__(
        self, network: Network, visual: Visual, captions: Captions, epoch: int, beta: float
    ) -> Loss:
        """The loss of a batch in the 0-based `epoch`, with `beta` from the β schedule."""

    def validation_loss(self, alignments: Alignments, epoch: int, beta: float) -> Loss:
        """What is logged as `val/loss`: by default the cross-entropy under soft attention."""
        cross_entropy = -alignments.soft_log_likelihood.mean()
        return Loss(cross_entropy, len(alignments.captions.owner), {"ce": cross_entropy})


class HybridObjective(Objective):
    """The paper's: (1 − λ) · CE + λ · (E_q[−log p(y_t | z_t)] + β · KL(q ‖ p)), a mean over words.

    Args:
        weight: λ after the warm-up. With 0 the model is the soft-attention baseline.
        warmup_epochs: Epochs at λ = 0.
        estimator: `gumbel` estimates E_q from soft samples, as the paper does. `exact` sums over
            the regions, with the word table.
        samples: Gumbel-Softmax samples a word.
        temperature: Their temperature.
    """

    def __init__(
        self,
        weight: float = 0.5,
        warmup_epochs: int = 0,
        estimator: Literal["gumbel", "exact"] = "gumbel",
        samples: int = 10,
        temperature: float = 0.8,
    ) -> None:
        if not 0 <= weight <= 1 or samples < 1 or temperature <= 0:
            raise ValueError("`weight` must lie in [0, 1], and `samples` and `temperature` above 0")
        self.weight = weight
        self.warmup_epochs = warmup_epochs
        self.estimator = estimator
        self.samples = samples
        self.temperature = temperature

    def __call__(
        self, network: Network, visual: Visual, captions: Captions, epoch: int, beta: float
    ) -> Loss:
        return self._loss(network(network.encoder(visual), captions), epoch, beta)

    def validation_loss(self, alignments: Alignments, epoch: int, beta: float) -> Loss:
        return self._loss(alignments, epoch, beta)

    def _loss(self, alignments: Alignments, epoch: int, beta: float) -> Loss:
        weight = self.weight if epoch >= self.warmup_epochs else 0.0
        if not weight:
            soft, likelihood = alignments.soft_log_likelihood, None
        elif self.estimator == "exact":
            soft = alignments.soft_log_likelihood
            likelihood = (alignments.q.exp() * alignments.table).sum(-1)
        else:
            soft, likelihood = alignments.soft_and_sampled(self.samples, self.temperature)
        total = cross_entropy = -soft.mean()
        terms = {"ce": cross_entropy, "lambda": total.new_full((), weight)}
        if likelihood is not None:
            terms["reconstruction"] = -likelihood.mean()
            terms["kl"] = kl_divergence(alignments.q, alignments.prior).mean()
            cvae = terms["reconstruction"] + beta * terms["kl"]
            total = (1 - weight) * cross_entropy + weight * cvae
        return Loss(total, len(alignments.captions.owner), terms)
