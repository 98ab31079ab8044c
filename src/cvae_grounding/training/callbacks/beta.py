"""Schedules for β, the weight of the KL term."""

import math
from abc import ABC, abstractmethod
from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor

from cvae_grounding.training.optimisation import optimiser_stepped


class BetaSchedule(Callback, ABC):
    """Sets β after each optimiser step whose loss had a KL term.

    A subclass keeps each argument of its constructor in an attribute of the same name, from which a
    checkpoint records it, and adds any state of its own to `state_dict`.

    Attributes:
        value: β for the next step.
        steps: How many such steps there have been.
    """

    value = 0.0
    steps = 0
    _pending: tuple[Tensor, ...] = ()  # the KL of each batch since the last optimiser step

    @abstractmethod
    def next_value(self, kl: float) -> float:
        """β for the next step, given the last one's mean KL per word over all processes."""

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if "kl" in outputs:
            self._pending += (outputs["kl"],)
        if self._pending and optimiser_stepped(trainer, batch_idx):
            self.steps += 1
            self.value = self.next_value(float(sum(self._pending)) / len(self._pending))
            self._pending = ()

    def state_dict(self) -> dict[str, Any]:
        return {"value": self.value, "steps": self.steps}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)


class ConstantBeta(BetaSchedule):
    """The same β throughout.

    Args:
        beta: Its value.
    """

    def __init__(self, beta: float = 1.0) -> None:
        self.beta = self.value = beta

    def next_value(self, kl: float) -> float:
        return self.beta


class LinearBeta(BetaSchedule):
    """The clipped linear schedule, β = min(cap, steps / ramp).

    Args:
        ramp: The steps that β would take to reach 1.
        cap: Its largest value.
    """

    def __init__(self, ramp: int = 10_000, cap: float = 1.0) -> None:
        if ramp < 1:
            raise ValueError("`ramp` must be 1 or more")
        self.ramp = ramp
        self.cap = cap

    def next_value(self, kl: float) -> float:
        return min(self.cap, self.steps / self.ramp)


class PIBeta(BetaSchedule):
    """ControlVAE's PI controller (Shao et al., 2020), which steers the KL to a target.

    With e = target − KL, β = kp / (1 + exp(e)) + Σ ki · e, kept within [0, 1].

    Args:
        target: The KL per word to aim for.
        kp: The proportional gain.
        ki: The integral gain, which is negative. The default needs tens of thousands of steps;
            shorter runs need a larger one.
    """

    def __init__(self, target: float = 0.06, kp: float = 0.01, ki: float = -0.0001) -> None:
        if ki > 0:
            raise ValueError("`ki` must be negative, or β would move away from its target")
        self.target = target
        self.kp = kp
        self.ki = ki
        self.integral = 0.0

    def next_value(self, kl: float) -> float:
        error = self.target - kl
        proportional = self.kp / (1 + math.exp(error))
        # Clipping the integral, not β, keeps it from winding up.
        self.integral = min(max(self.integral + self.ki * error, -proportional), 1 - proportional)
        return proportional + self.integral

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"integral": self.integral}
