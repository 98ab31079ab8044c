"""What a user might plug in from YAML, and callbacks that bring about faults."""

import os
import signal
import subprocess
import time
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Callback

from cvae_grounding import BetaSchedule, Encoder, InputError, Loss, Objective, Posterior
from cvae_grounding.training.processes import from_first_process


class LinearEncoder(Encoder):
    def __init__(self, bias: bool = True):
        super().__init__()
        self.bias = bias

    def build(self, architecture, sizes):
        self.project = torch.nn.Linear(sizes.layout.region_width, architecture.width, self.bias)

    def forward(self, visual):
        return self.scene(visual, self.project(visual.regions.float()))


class WordPosterior(Posterior):
    def __init__(self, scale: float = 1.0):
        super().__init__()
        self.scale = scale

    def build(self, architecture, sizes):
        self.query = torch.nn.Linear(architecture.embedding, architecture.width)

    def forward(self, scene, captions, embedded):
        return self.scale * captions.matmul(self.query(captions.pack(embedded)), scene.regions.mT)


class OnlyKL(Objective):
    def __call__(self, network, visual, captions, epoch, beta):
        alignments = network(network.encoder(visual), captions)
        kl = (alignments.q.exp() * (alignments.q - alignments.prior)).sum(-1).mean()
        return Loss(kl, len(captions.owner), {"kl": kl})


class CountingBeta(BetaSchedule):
    def next_value(self, kl):
        return self.steps / 100


class Saboteur(Callback):
    """Does what FAULT says, such as `kill 4`, during that step and in the last process."""

    def on_train_batch_start(self, trainer, *_):
        if self._due(trainer, "kill"):
            os.kill(os.getpid(), signal.SIGKILL)
        if self._due(trainer, "terminate"):
            os.kill(os.getpid(), signal.SIGTERM)
        if self._due(trainer, "terminate-all"):
            _signal_the_group("TERM")
        if self._due(trainer, "interrupt-all"):
            _signal_the_group("INT")
        if self._due(trainer, "interrupt-twice"):
            signal.raise_signal(signal.SIGINT)
            signal.raise_signal(signal.SIGINT)
        if self._due(trainer, "fill"):
            Path(trainer.default_root_dir, "checkpoints/.last.ckpt.partial").symlink_to("/dev/full")
        if self._due(trainer, "kill-saving"):
            Path.write_bytes = _write_half_and_die

    def on_validation_batch_start(self, trainer, *_):
        if self._due(trainer, "terminate-validating"):
            os.kill(os.getpid(), signal.SIGTERM)

    def _due(self, trainer, fault):
        is_last = trainer.global_rank == trainer.world_size - 1
        return is_last and os.environ.get("FAULT") == f"{fault} {trainer.global_step}"


class SlowScoring(Callback):
    """Makes scoring take longer than the trainer's own collectives will wait."""

    def on_test_epoch_end(self, trainer, pl_module):
        def slow(scores=pl_module.evaluation.scores, **options):
            time.sleep(6)
            return scores(**options)

        pl_module.evaluation.scores = slow
        trainer.strategy.barrier()
        torch.distributed.distributed_c10d._set_pg_timeout(timedelta(seconds=3))


class FailingScoring(Callback):
    """Makes the first process fail while the others wait for its scores, and notes who hears."""

    def setup(self, trainer, pl_module, stage):
        def fail():
            raise InputError("scores.json: the scorer gave up.")

        try:
            from_first_process(fail)
        except InputError as error:
            Path(f"{trainer.global_rank}.txt").write_text(str(error))
            trainer.strategy.barrier()
            raise


class Holder(Callback):
    """Stands for a user's class with free-form arguments."""

    def __init__(self, anything: Any = None, hook: Callable | None = None):
        self.anything, self.hook = anything, hook


def _signal_the_group(name):
    """From outside it, as a scheduler does. A signal from its parent is an order to a worker."""
    command = ["sh", "-c", f"kill -s {name} -- -{os.getpgrp()}"]
    subprocess.run(command, start_new_session=True, check=True)
    time.sleep(0.5)  # long enough for a worker to die of it, and for torch to notice


def _write_half_and_die(path, data):
    with path.open("wb") as file:
        file.write(data[: len(data) // 2])
    os.kill(os.getpid(), signal.SIGKILL)


class Leftmost(Posterior):
    def forward(self, scene, captions, embedded):
        return -100 * scene.boxes[captions.owner, :, 0]
