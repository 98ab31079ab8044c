"""Loss terms as means over the words of all processes, and the watch for non-finite ones."""

from collections import Counter
from typing import NoReturn

import torch
from pytorch_lightning import Trainer
from torch import Tensor

from cvae_grounding.core.errors import InputError
from cvae_grounding.metrics.records import gather
from cvae_grounding.model.network import Alignments
from cvae_grounding.model.objective import Loss
from cvae_grounding.model.regions import kl_divergence

# float16 overflows now and then, and its loss scaler skips that step. So under `16-mixed` it takes
# this many non-finite readings in a row to stop a run.
_FLOAT16_PATIENCE = 5


def over_all_processes(
    trainer: Trainer, loss: Loss, count: int
) -> tuple[Tensor, dict[str, Tensor]]:
    """Average a training step over the words of all processes, of which this one has `count`.

    Returns:
        The weight of this process's loss, as DDP alone would weight the processes equally
        whatever their numbers of words; and the mean of each term, for logging.
    """
    terms = {"loss": loss.total} | loss.terms
    values = [torch.ones_like(loss.total), *terms.values()]
    sums = torch.stack([value.detach().float() for value in values]) * count
    sums = trainer.strategy.reduce(sums, reduce_op="sum")
    share = count * trainer.world_size / sums[0]
    return share, dict(zip(terms, sums[1:] / sums[0], strict=True))


class LossWatch:
    """Stops a run whose loss has gone non-finite for good."""

    def __init__(self) -> None:
        self._in_a_row = 0

    def check(self, trainer: Trainer, loss: Tensor) -> None:
        # Reading a value stalls a GPU, so there it is read only when the logger is about to.
        every = trainer.log_every_n_steps  # type: ignore[attr-defined]
        if loss.is_cpu or (every and (trainer.global_step + 1) % every == 0):
            self._in_a_row = 0 if loss.isfinite() else self._in_a_row + 1
            if self._in_a_row >= (_FLOAT16_PATIENCE if trainer.precision == "16-mixed" else 1):
                stop_as_not_finite(trainer, "the loss")


def stop_as_not_finite(trainer: Trainer, what: str) -> NoReturn:
    raise InputError(
        f"Training stopped at epoch {trainer.current_epoch}, step {trainer.global_step}: {what} "
        "is not finite. Any earlier checkpoint is intact. Lower "
        "--model.optimisation.learning_rate, or check the scale of the features."
    )


class ValidationLoss:
    """The objective's terms over a split, and KL(q ‖ p) whether or not that is one of them."""

    def __init__(self) -> None:
        self._sums: Counter[str] = Counter()
        self._count = 0

    def update(self, loss: Loss, alignments: Alignments) -> None:
        terms = {"loss": loss.total, "kl": kl_divergence(alignments.q, alignments.prior).mean()}
        terms |= {name: value for name, value in loss.terms.items() if name != "lambda"}
        self._sums.update({name: float(value) * loss.count for name, value in terms.items()})
        self._count += loss.count

    def compute(self, trainer: Trainer) -> dict[str, float]:
        """The means over all processes, each of which must call this."""
        by_rank = {str(trainer.global_rank): (self._sums, self._count)}
        parts = gather(by_rank, trainer.strategy.root_device).values()
        count = sum(count for _, count in parts)
        names = sorted({name for sums, _ in parts for name in sums})
        return {name: sum(sums[name] for sums, _ in parts) / count for name in names}
