"""The progress bar."""

from typing import Any

from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import TQDMProgressBar

_TERMS = ("ce", "posterior", "reconstruction", "kl", "beta", "lambda", "reward")
_SCORES = ("accuracy", "accuracy_per_word", "box_macro", "f1_all", "f1_loc", "cider")


class Progress(TQDMProgressBar):
    """Shows the loss terms while training, and leaves a line of scores after each validation."""

    def get_metrics(self, trainer: Trainer, pl_module: LightningModule) -> dict[str, Any]:
        logged = trainer.callback_metrics
        return {
            name: float(logged[f"train/{name}"]) for name in _TERMS if f"train/{name}" in logged
        }

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        super().on_validation_end(trainer, pl_module)
        logged = trainer.callback_metrics
        scores = [f"{n} {100 * logged[f'val/{n}']:.1f}" for n in _SCORES if f"val/{n}" in logged]
        scores += [f"{n} {logged[f'val/{n}']:.3f}" for n in ("loss", "kl") if f"val/{n}" in logged]
        if scores:
            self.print(f"Epoch {trainer.current_epoch}, val: {', '.join(scores)}")
