"""Schedules for β, the weight of the KL term."""

import logging
import math
import sys
from abc import ABC, abstractmethod
from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor

from cvae_grounding.core.errors import InputError
from cvae_grounding.model.objective import HybridObjective
from cvae_grounding.training.optimisation import optimiser_stepped

log = logging.getLogger(__name__)

_USEFUL_BETA = 0.25  # a controller that cannot raise β this far cannot steer the KL


class BetaSchedule(Callback, ABC):
    """Sets β after each optimiser step whose loss had a finite KL term.

    A subclass keeps each argument of its constructor in an attribute of the same name, from which a
    checkpoint records it, and adds any state of its own to `state_dict`.

    Attributes:
        value: β for the next step.
        steps: How many such steps there have been.
    """

    value = 0.0
    steps = 0
    _pending: tuple[Tensor, ...] = ()  # the KL of each batch since the last optimiser step
    _run_steps: int | None = None  # how many such steps the run will have, once that is known

    @abstractmethod
    def next_value(self, kl: float) -> float:
        """β for the next step, given the last one's mean KL per word over all processes."""

    def shortfall(self, run_steps: int) -> str | None:
        """A warning if the schedule is too slow for a run with this many steps, or else None."""
        return None

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        """Count the steps now if the warm-up is known, and otherwise at the first KL term."""
        objective = pl_module.objective
        if isinstance(objective, HybridObjective) and objective.weight:
            epoch_steps = math.ceil(
                min(trainer.num_training_batches, sys.maxsize) / trainer.accumulate_grad_batches
            )
            self._count_steps(trainer, objective.warmup_epochs * epoch_steps)

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if "kl" in outputs:
            self._pending += (outputs["kl"],)
        if self._pending and optimiser_stepped(trainer, batch_idx):
            kl, self._pending = float(sum(self._pending)) / len(self._pending), ()
            if not self.steps and self._run_steps is None:
                self._count_steps(trainer, trainer.global_step - 1)
            if math.isfinite(kl):  # float16 overflows now and then, and skips that step
                self.steps += 1
                self.value = self.next_value(kl)

    def state_dict(self) -> dict[str, Any]:
        return {"value": self.value, "steps": self.steps}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Skips any NaN, which the first release could save."""
        vars(self).update({name: value for name, value in state_dict.items() if value == value})

    def _count_steps(self, trainer: Trainer, steps_without_kl: int) -> None:
        """Count the run's steps that have a KL term. None is an error, and too few a warning."""
        total = trainer.estimated_stepping_batches
        if not 0 < total < math.inf:  # the run has no set end
            return
        self._run_steps = max(int(total) - steps_without_kl, 0)
        if not self._run_steps and trainer.max_steps < 0:  # a stop by steps is meant to be resumed
            raise InputError(
                "model.objective.warmup_epochs: the run would end within its warm-up, so q would "
                "never be trained. Lower that, train for longer, or use soft-attention.yaml."
            )
        warning = self.shortfall(self._run_steps) if self._run_steps else None
        if warning and trainer.is_global_zero:
            log.warning(warning)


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
        ramp: The steps that β would take to reach 1. A number below 1 is a share of the run's
            steps after any warm-up. It is counted once, so a run that is extended keeps its slope.
        cap: Its largest value.
    """

    def __init__(self, ramp: int | float = 10_000, cap: float = 1.0) -> None:
        if not ramp > 0:
            raise ValueError("`ramp` must be a number of steps, or a share between 0 and 1")
        self.ramp = ramp
        self.cap = cap
        self._counted: int | None = None  # the steps of which a share was taken

    def next_value(self, kl: float) -> float:
        if self.ramp >= 1:
            return min(self.cap, self.steps / self.ramp)
        self._counted = self._counted or self._run_steps
        if not self._counted:
            raise InputError(
                f"model.beta.ramp: {self.ramp} is a share of the run, which has no set end. Give "
                "a number of steps, or --trainer.max_epochs."
            )
        return min(self.cap, self.steps / (self.ramp * self._counted))

    def shortfall(self, run_steps: int) -> str | None:
        reach = run_steps / self.ramp if self.ramp >= 1 else 1 / self.ramp
        if reach >= self.cap:
            return None
        return (
            f"Steps with a KL term in this run: {run_steps:,}. β reaches only {reach:.2g} "
            f"and not its cap of {self.cap}. Lower --model.beta.ramp; below 1, it is a share."
        )

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"_counted": self._counted}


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

    def shortfall(self, run_steps: int) -> str | None:
        reach = self.kp / (1 + math.exp(-1)) - self.ki * run_steps
        if reach >= _USEFUL_BETA:
            return None
        return (
            f"Steps with a KL term in this run: {run_steps:,}. Even a KL that stays 1 above its "
            f"target raises β only to {reach:.2g}. Try --model.beta.ki={-1 / run_steps:.1g}."
        )

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"integral": self.integral}
