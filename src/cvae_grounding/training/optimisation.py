"""Adam with step decay."""

from dataclasses import dataclass
from typing import Any

from pytorch_lightning import Trainer
from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from cvae_grounding.model.detector import Detector

_SHARE = "rate_share"  # a parameter group's share of the learning rate


@dataclass(frozen=True)
class Optimisation:
    """Adam's settings. The default schedule is the paper's for Flickr30k.

    Attributes:
        learning_rate: In the first epoch.
        decay: The factor by which the rate falls.
        decay_every: The epochs between two such falls.
        clip_norm: The largest gradient norm; null for no clipping.
        detector_rate: The share of the learning rate at which the detector's fc7 and class weights
            learn. GVD's is 0.1.
    """

    learning_rate: float = 2e-4
    decay: float = 0.8
    decay_every: int = 3
    clip_norm: float | None = 0.1
    detector_rate: float = 1.0

    def __post_init__(self) -> None:
        if min(self.learning_rate, self.decay, self.decay_every, self.detector_rate) <= 0:
            raise ValueError("the rates, `decay` and `decay_every` must be positive")
        if self.clip_norm is not None and self.clip_norm <= 0:
            raise ValueError("`clip_norm` must be positive, or null for no clipping")

    def rate(self, epoch: int) -> float:
        return self.learning_rate * self.decay ** (epoch // self.decay_every)

    def groups(self, module: nn.Module, detector: Detector | None) -> list[dict[str, Any]]:
        """Adam's parameter groups: one, or a second for a detector that learns at another rate."""
        apart = set(detector.fine_tuned()) if detector and self.detector_rate != 1 else set()
        learning = [parameter for parameter in module.parameters() if parameter.requires_grad]
        groups: list[dict[str, Any]] = [{"params": [p for p in learning if p not in apart]}]
        if fine_tuned := [p for p in learning if p in apart]:
            groups.append({"params": fine_tuned, _SHARE: self.detector_rate})
        return groups


class StepDecay(LRScheduler):
    """learning_rate · decay ** (epoch // decay_every), stepped once an epoch.

    Unlike torch's `StepLR`, its only state is the epoch. So a resumed run follows the options
    that it is given now, not the rate that was saved.
    """

    def __init__(self, optimizer: Optimizer, options: Optimisation) -> None:
        self.options = options
        super().__init__(optimizer)

    def get_lr(self) -> list[Any]:
        rate = self.options.rate(self.last_epoch)
        return [rate * group.get(_SHARE, 1) for group in self.optimizer.param_groups]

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
