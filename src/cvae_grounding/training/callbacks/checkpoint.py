"""The callbacks that keep `last.ckpt` and `best.ckpt`, whatever happens to the run."""

import io
import logging
import math
import signal
import threading
import time
from pathlib import Path
from types import FrameType
from typing import Any

import torch
import torch.distributed as dist
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint, EarlyStopping, ModelCheckpoint
from pytorch_lightning.plugins import TorchCheckpointIO

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.files import replacing
from cvae_grounding.model.objective import LOSS_TERMS
from cvae_grounding.training import internals
from cvae_grounding.training.checkpoint import read_checkpoint
from cvae_grounding.training.optimisation import optimiser_stepped

log = logging.getLogger(__name__)


class LastCheckpoint(Checkpoint):
    """Saves `last.ckpt` after each epoch, every few minutes, and on SIGTERM or Ctrl-C.

    It saves before validating, so a failure there costs no training. After either signal, all
    processes finish their step and exit, with status 143 or 130. A second Ctrl-C stops at once.

    Args:
        folder: Where to save. The default is `checkpoints` in the trainer's root folder.
        every_minutes: The longest time between two saves.
    """

    def __init__(self, folder: str | Path | None = None, every_minutes: float = 10.0) -> None:
        self.folder = folder
        self.every_minutes = every_minutes
        self._signal = 0  # the number of the signal received, or 0

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self.path = Path(self.folder or Path(trainer.default_root_dir, "checkpoints")) / "last.ckpt"
        if type(trainer.strategy.checkpoint_io) is TorchCheckpointIO:
            trainer.strategy.checkpoint_io = _ReplacingIO()
        # Go last: Lightning looks for `ckpt_path="best"` in the first checkpoint callback.
        trainer.callbacks = [*(other for other in trainer.callbacks if other is not self), self]  # type: ignore[attr-defined]

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._saved_step, self._saved_time = trainer.global_step, time.monotonic()
        self._signal, self._saved_calibration = 0, getattr(pl_module, "calibration", None)
        internals.start_next_epoch_afresh(trainer)
        # Our signal handler only sets a flag, and the processes compare theirs after each step.
        # Lightning's handler talks to the other processes, which can deadlock.
        internals.disable_sigterm_broadcast(trainer)
        if threading.current_thread() is threading.main_thread():
            # Lightning restores the earlier handlers. A job in the background ignores Ctrl-C.
            signal.signal(signal.SIGTERM, self._on_signal)
            if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
                signal.signal(signal.SIGINT, self._on_signal)

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if not optimiser_stepped(trainer, batch_idx):
            return
        overdue = time.monotonic() - self._saved_time >= 60 * self.every_minutes
        stop, due = _max_over_processes(trainer, self._signal, overdue)
        if stop or due or trainer.is_last_batch or trainer.global_step == trainer.max_steps:
            self._save(trainer)
        self._exit_on(stop, trainer)

    def on_validation_batch_end(self, trainer: Trainer, *_: Any) -> None:
        fitting = trainer.state.fn == "fit" and not trainer.sanity_checking
        if fitting and (stop := _max_over_processes(trainer, self._signal)[0]):
            if trainer.global_step != self._saved_step:  # validating within an epoch
                self._save(trainer)
            self._exit_on(stop, trainer)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Save again if validation has calibrated the model, or a callback has noted its scores."""
        monitors = any(isinstance(c, ModelCheckpoint | EarlyStopping) for c in trainer.callbacks)  # type: ignore[attr-defined]
        calibrated = getattr(pl_module, "calibration", None) != self._saved_calibration
        if (monitors and trainer.is_last_batch) or calibrated:
            self._save(trainer)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.global_step != self._saved_step:  # stopped early, within an epoch
            self._save(trainer)
        self._exit_on(_max_over_processes(trainer, self._signal)[0], trainer)

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        if self._signal == number == signal.SIGINT:
            raise KeyboardInterrupt
        self._signal = number

    def _save(self, trainer: Trainer) -> None:
        trainer.save_checkpoint(self.path, weights_only=False)
        self._saved_calibration = getattr(trainer.lightning_module, "calibration", None)
        self._saved_step, self._saved_time = trainer.global_step, time.monotonic()

    def _exit_on(self, number: int, trainer: Trainer) -> None:
        """Exit as a shell reports a death by that signal. With 0, go on."""
        if not number:
            return
        if trainer.is_global_zero:
            name = "Ctrl-C" if number == signal.SIGINT else "SIGTERM"
            log.warning(f"Stopped by {name}. {self.path} holds step {self._saved_step}.")
        raise SystemExit(128 + number)


class BestCheckpoint(Checkpoint):
    """Saves to `path` after each validation whose score beats the one in that file.

    Epochs of the warm-up do not compete, because their q is untrained.

    Lightning's `ModelCheckpoint` remembers its best in the checkpoint that is resumed, and by
    folder. So after a kill or a move it can replace a better model. This reads the score
    from the file itself.

    Args:
        score: A validation score, with or without `val/`.
    """

    def __init__(self, path: Path, score: str) -> None:
        self.path = path
        self.score = score.removeprefix("val/")
        self._sign = -1 if self.score in LOSS_TERMS else 1
        self._best = -math.inf  # multiplied by the sign, so that higher is better

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        if not trainer.enable_validation or not pl_module.data.usable("val"):
            raise InputError(
                "keep_best: this run has no validation. Give the data a val split, and leave "
                "--trainer.limit_val_batches above 0."
            )
        empty_scores = pl_module.start_evaluation("val").scores()  # only their names are used
        if self.score not in (known := [*empty_scores, *LOSS_TERMS]):
            raise self._unknown(known)
        if trainer.is_global_zero and self.path.is_file():
            saved = read_checkpoint(self.path)["callbacks"].get(self.state_key, {})
            self._best = saved.get(self.score, self._best)

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.sanity_checking or pl_module.warming_up:
            return
        logged = {
            name.removeprefix("val/"): self._sign * float(value)
            for name, value in trainer.callback_metrics.items()
            if name.startswith("val/")
        }
        if self.score not in logged:  # a term that this objective does not have now
            raise self._unknown(list(logged))
        if trainer.strategy.broadcast(logged[self.score] > self._best):
            self._best = logged[self.score]
            trainer.save_checkpoint(self.path, weights_only=False)

    def state_dict(self) -> dict[str, Any]:
        return {self.score: self._best}

    def _unknown(self, known: list[str]) -> InputError:
        return InputError(
            f"keep_best: this run has no score {self.score!r}. Choose one of {', '.join(known)}."
        )


def _max_over_processes(trainer: Trainer, *values: int) -> list[int]:
    if trainer.world_size == 1:
        return list(values)
    shared = torch.tensor(values, dtype=torch.int32, device=trainer.strategy.root_device)
    dist.all_reduce(shared, dist.ReduceOp.MAX)
    return shared.tolist()


class _ReplacingIO(TorchCheckpointIO):
    """Writes beside the target. Lightning goes through TMPDIR, perhaps on another file system."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        buffer = io.BytesIO()  # torch's own writer would hide why a write failed
        torch.save(checkpoint, buffer)
        with replacing(Path(path)) as scratch:
            scratch.write_bytes(buffer.getbuffer())
