"""Every use of Lightning's undocumented insides, which is why its version is bounded.

Each function says why the public API does not do. `tests/training/test_internals.py` shows each
fault without its cure, so when a new Lightning no longer needs one, a test there fails.
"""

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.strategies import DDPStrategy


def find_unused_parameters(trainer: Trainer) -> None:
    """Let DDP accept parameters without a gradient, as q's are while λ = 0.

    The public way is an argument of the strategy, which every user would have to know of. Adding
    0 · q to the loss instead would advance Adam's step count for q, and inflate its first updates.
    """
    if isinstance(trainer.strategy, DDPStrategy):
        trainer.strategy._ddp_kwargs.setdefault("find_unused_parameters", True)


def batches_done(trainer: Trainer) -> int:
    """How many batches of this epoch are finished: more than 0 after resuming within it.

    Lightning restores this count, but tells it to no hook before it fetches the next batch.
    """
    return trainer.fit_loop.epoch_loop.batch_progress.current.completed


def start_next_epoch_afresh(trainer: Trainer) -> None:
    """After resuming from an epoch's last step, have the next epoch start like any other.

    Lightning takes that epoch for one already under way. It skips `on_train_epoch_start` and does
    not count the epoch as started, so that a second resumption repeats an epoch.
    """
    loop = trainer.fit_loop
    epochs = loop.epoch_progress.total
    if loop.restarted_mid_epoch and epochs.completed == epochs.ready:
        loop.reset_restart_stage()


def disable_sigterm_broadcast(trainer: Trainer) -> None:
    """Stop Lightning from asking all processes, at every step, whether a SIGTERM has come.

    It has no switch, and `LastCheckpoint` asks that itself, together with whether to save.
    """
    trainer.fit_loop.epoch_loop._broadcast_sigterm_tensor = _do_nothing  # type: ignore[method-assign]


def agree_on_tf32() -> None:
    """If TF32 was turned on by torch's `fp32_precision`, turn it on by the older flag too.

    On a GPU, Lightning reads the older flag to print a tip. torch raises if the two disagree.
    """
    if torch.backends.cuda.matmul.fp32_precision == "tf32":
        torch.backends.cuda.matmul.allow_tf32 = True


def _do_nothing() -> None:
    pass
