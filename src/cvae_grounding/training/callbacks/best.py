"""Keeping the checkpoint with the best validation score."""

import math
from pathlib import Path
from typing import Any

from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import Checkpoint

from cvae_grounding.core.errors import InputError
from cvae_grounding.model.objective import LOSS_TERMS
from cvae_grounding.training.checkpoint import read_checkpoint


class BestCheckpoint(Checkpoint):
    """Saves to `path` after each validation whose score beats the one in that file.

    The warm-up is passed over, because its q is untrained.

    Lightning's `ModelCheckpoint` remembers its best in the checkpoint that is resumed, and by
    folder. So after a kill or a move it can replace a better model. This asks the file itself.

    Args:
        score: A validation score, with or without `val/`.
    """

    def __init__(self, path: Path, score: str) -> None:
        self.path = path
        self.score = score.removeprefix("val/")
        self._sign = -1 if self.score in LOSS_TERMS else 1
        self._best = -math.inf  # times the sign

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        if not trainer.enable_validation or not pl_module.data.usable("val"):
            raise InputError(
                "keep_best: this run has no validation. Give the data a val split, and leave "
                "--trainer.limit_val_batches above 0."
            )
        of_nothing = pl_module.start_evaluation("val").scores()  # to learn their names
        if self.score not in (known := [*of_nothing, *LOSS_TERMS]):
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
