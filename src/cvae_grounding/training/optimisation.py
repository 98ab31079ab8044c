"""Adam with step decay."""

from dataclasses import dataclass
from typing import Any

from pytorch_lightning import Trainer
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from cvae_grounding.model.network import Network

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
        captioner_rate: Likewise for the rest of the network, apart from q. A decoder that builds
            on pretrained models needs far fewer steps than q does.
    """

    learning_rate: float = 2e-4
    decay: float = 0.8
    decay_every: int = 3
    clip_norm: float | None = 0.1
    detector_rate: float = 1.0
    captioner_rate: float = 1.0

    def __post_init__(self) -> None:
        rates = self.learning_rate, self.detector_rate, self.captioner_rate
        if min(*rates, self.decay, self.decay_every) <= 0:
            raise ValueError("the rates, `decay` and `decay_every` must be positive")
        if self.clip_norm is not None and self.clip_norm <= 0:
            raise ValueError("`clip_norm` must be positive, or null for no clipping")

    def rate(self, epoch: int) -> float:
        return self.learning_rate * self.decay ** (epoch // self.decay_every)

    def groups(self, module: nn.Module, network: Network) -> list[dict[str, Any]]:
        """Adam's parameter groups: one for each share of the rate, the whole rate first."""
        shares: dict[Tensor, float] = dict.fromkeys(network.parameters(), self.captioner_rate)
        shares |= dict.fromkeys(network.posterior.parameters(), 1.0)
        if detector := network.encoder.detector:
            shares |= dict.fromkeys(detector.fine_tuned(), self.detector_rate)
        by_share: dict[float, list[nn.Parameter]] = {1.0: []}
        for parameter in module.parameters():
            if parameter.requires_grad:
                by_share.setdefault(shares.get(parameter, 1.0), []).append(parameter)
        return [{"params": group, _SHARE: share} for share, group in by_share.items()]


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
