"""Adam with step decay."""

from dataclasses import dataclass
from typing import Any

from pytorch_lightning import Trainer
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler


@dataclass(frozen=True)
class Optimisation:
    """Adam's settings. The defaults are the paper's for Flickr30k.

    Attributes:
        learning_rate: In the first epoch.
        decay: The factor by which the rate falls.
        decay_every: The epochs between two such falls.
        clip_norm: The largest gradient norm; null for no clipping.
    """

    learning_rate: float = 2e-4
    decay: float = 0.8
    decay_every: int = 3
    clip_norm: float | None = 0.1

    def __post_init__(self) -> None:
        if self.learning_rate <= 0 or self.decay <= 0 or self.decay_every < 1:
            raise ValueError("`learning_rate`, `decay` and `decay_every` must be positive")
        if self.clip_norm is not None and self.clip_norm <= 0:
            raise ValueError("`clip_norm` must be positive, or null for no clipping")

    def rate(self, epoch: int) -> float:
        return self.learning_rate * self.decay ** (epoch // self.decay_every)


class StepDecay(LRScheduler):
    """learning_rate · decay ** (epoch // decay_every), stepped once an epoch.

    Unlike torch's `StepLR`, its only state is the epoch. So a resumed run follows the options
    that it is given now, not the rate that was saved.
    """

    def __init__(self, optimizer: Optimizer, options: Optimisation) -> None:
        self.options = options
        super().__init__(optimizer)

    def get_lr(self) -> list[Any]:
        return [self.options.rate(self.last_epoch)] * len(self.optimizer.param_groups)

    def start_at(self, epoch: int) -> None:
        """Set the rate of `epoch`, whatever a checkpoint has put into the optimiser."""
        self.last_epoch = epoch
        self._last_lr = self.get_lr()
        for group, rate in zip(self.optimizer.param_groups, self._last_lr, strict=True):
            group["lr"] = rate

    def state_dict(self) -> dict[str, Any]:
        return {"last_epoch": self.last_epoch}


def optimiser_stepped(trainer: Trainer, batch_idx: int) -> bool:
    """Whether this batch ended with an optimiser step, and did not just accumulate gradients."""
    done = batch_idx + 1
    return done % trainer.accumulate_grad_batches == 0 or done == trainer.num_training_batches
