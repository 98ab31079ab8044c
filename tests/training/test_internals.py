"""Each use of Lightning's insides cures a fault, which shows when the cure is taken away."""

from types import SimpleNamespace

import pytest
from lightning_fabric.accelerators import cuda
from pytorch_lightning import Callback
from pytorch_lightning.strategies import DDPStrategy

import cvae_grounding as cg
from cvae_grounding.training import internals
from tests.training.runs import quiet_trainer, tiny_data, tiny_module


class Diary(Callback):
    def __init__(self):
        self.started, self.seen = [], []

    def on_train_epoch_start(self, trainer, pl_module):
        self.started.append(trainer.current_epoch)

    def on_train_batch_start(self, trainer, pl_module, batch, batch_idx):
        self.seen.append(batch.ids)


@pytest.fixture
def broken_run(tmp_path, config):
    """Stops after some steps, and resumes to the end of the second epoch."""

    def run(steps):
        diary, saved = Diary(), None
        for stop in ({"max_steps": steps}, {}):
            trainer = quiet_trainer([diary, cg.LastCheckpoint(tmp_path)], max_epochs=2, **stop)
            trainer.fit(tiny_module(), datamodule=tiny_data(config), ckpt_path=saved)
            saved = tmp_path / "last.ckpt"
        return diary

    return run


def test_batches_done_keeps_a_resumed_epoch_from_repeating_samples(monkeypatch, broken_run):
    def samples_in_the_first_epoch():
        return len(set().union(*broken_run(steps=2).seen[:3]))

    assert samples_in_the_first_epoch() == 11
    monkeypatch.setattr(internals, "batches_done", lambda trainer: 0)
    assert samples_in_the_first_epoch() < 11


def test_the_epoch_after_a_resumption_starts_afresh(monkeypatch, broken_run):
    assert broken_run(steps=3).started == [0, 1]
    monkeypatch.setattr(internals, "start_next_epoch_afresh", lambda trainer: None)
    assert broken_run(steps=3).started == [0]


@pytest.mark.parametrize(
    ("chosen", "used"), [({}, True), ({"find_unused_parameters": False}, False)]
)
def test_ddp_looks_for_unused_parameters_unless_the_user_has_chosen(monkeypatch, chosen, used):
    """`test_processes.py` trains through the warm-up, in which q is unused."""
    monkeypatch.setattr("pytorch_lightning.strategies.ddp.DistributedDataParallel", SimpleNamespace)
    trainer = quiet_trainer(strategy=DDPStrategy(**chosen), devices=2)
    assert vars(trainer.strategy._setup_model(None)).keys() == {"module", "device_ids", *chosen}
    internals.find_unused_parameters(trainer)
    assert trainer.strategy._setup_model(None).find_unused_parameters is used


@pytest.mark.parametrize("cured", [True, False])
def test_no_step_waits_for_lightnings_sigterm_broadcast(monkeypatch, tmp_path, config, cured):
    trainer, asked = quiet_trainer([cg.LastCheckpoint(tmp_path)], max_steps=2), []
    loop = type(trainer.fit_loop.epoch_loop)
    monkeypatch.setattr(loop, "_broadcast_sigterm_tensor", lambda self: asked.append(self))
    if not cured:
        monkeypatch.setattr(internals, "disable_sigterm_broadcast", lambda trainer: None)

    def advance(self, fetcher, advance=loop.advance):
        """Lightning broadcasts only among several processes, so pretend while a step begins."""
        with monkeypatch.context() as pretend:
            pretend.setattr("torch.distributed.is_initialized", lambda: True)
            pretend.setattr(type(trainer), "world_size", 2)
            pretend.setattr(type(fetcher), "__next__", lambda self: 1 / 0)
            advance(self, fetcher)

    monkeypatch.setattr(loop, "advance", advance)
    monkeypatch.setattr(trainer.strategy, "on_exception", lambda error: None)
    with pytest.raises(ZeroDivisionError):
        trainer.fit(tiny_module(), datamodule=tiny_data(config))
    assert bool(asked) is not cured


def test_lightning_can_read_tf32_that_was_set_in_torchs_newer_way(monkeypatch, matmul_flags):
    """On a GPU, `Trainer` makes this check just after asking the module for its callbacks."""
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr(cuda, "_is_ampere_or_later", lambda device: True)
    check = cuda._check_cuda_matmul_precision.__wrapped__
    matmul_flags[0].fp32_precision = "tf32"
    with pytest.raises(RuntimeError, match="mix of the legacy and new"):
        check(None)
    tiny_module().configure_callbacks()
    check(None)
    assert matmul_flags[0].fp32_precision == "tf32"
