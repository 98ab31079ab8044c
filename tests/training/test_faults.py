"""A run that dies leaves a checkpoint, and resuming it ends where the unbroken run does."""

import shutil
import signal
import sys
from pathlib import Path

import pytest
from torch.testing import assert_close

from cvae_grounding import GroundingModule
from tests.datasets import write_youcook2
from tests.training.runs import SMALL, forked, last, load, logged, outcome

SABOTEUR = "--trainer.callbacks+=tests.training.plugins.Saboteur"
EACH_STEP = "--checkpoint_minutes=0"


@pytest.mark.skipif(sys.platform != "linux", reason="needs signals and /dev/full")
@pytest.mark.parametrize(
    ("fault", "flags", "status", "saved_step", "message"),
    [
        ("kill 5", [EACH_STEP], -signal.SIGKILL, 5, ""),
        ("kill-saving 4", [], -signal.SIGKILL, 3, ""),
        ("terminate-all 3", ["--data.num_workers=2"], 143, 4, "holds step 4"),
        ("interrupt-all 4", ["--data.num_workers=2"], 130, 5, "Stopped by Ctrl-C"),
        ("interrupt-twice 4", [], 1, 3, ""),
        ("terminate-validating 6", [], 143, 6, "holds step 6"),
        ("terminate-validating 5", ["--trainer.val_check_interval=2"], 143, 5, "holds step 5"),
        ("fill 7", [EACH_STEP], 2, 7, "last.ckpt: could not be written (No space left"),
    ],
)
def test_resuming_after_a_fault(
    cli, tmp_path, config, trained, fault, flags, status, saved_step, message
):
    output = forked("fit", "-c", config, SABOTEUR, *flags, cwd=tmp_path, status=status, FAULT=fault)
    assert message in output
    assert "Traceback" not in output
    assert load(tmp_path)["global_step"] == saved_step
    GroundingModule.load_from_checkpoint(last(tmp_path))

    assert "Resuming runs/tiny-001" in cli("fit", "--resume").err
    assert_close(outcome(tmp_path), outcome(trained), rtol=0, atol=0)


@pytest.mark.parametrize("step", [2, 3, 4, 9])  # around the warm-up's end, and at the run's
def test_resuming_from_any_step(cli, tmp_path, config, trained, step):
    cli("fit", "-c", config, f"--trainer.max_steps={step}")
    cli("fit", "--resume", "--trainer.max_steps=-1")
    assert_close(outcome(tmp_path), outcome(trained), rtol=0, atol=0)
    assert logged(tmp_path, "train/loss") == logged(trained, "train/loss")


@pytest.mark.parametrize(
    "stops",
    [
        [f"--trainer.max_steps={step}" for step in range(1, 10)],
        [f"--trainer.max_epochs={epochs} --trainer.max_steps=99" for epochs in (1, 2, 3)],
    ],
)
def test_resuming_again_and_again(cli, tmp_path, config, trained, stops):
    for stop in stops:
        cli("fit", "-c", config, "--resume", *stop.split())
    assert_close(outcome(tmp_path), outcome(trained), rtol=0, atol=0)


def test_resuming_with_random_frames_and_accumulated_gradients(cli, tmp_path):
    root = write_youcook2(tmp_path / "data")
    flags = ["-c", "youcook2", *SMALL, f"--data.root={root}", "--data.num_workers=0"]
    flags += [
        "--data.batch_size=2",
        "--trainer.accumulate_grad_batches=2",
        "--trainer.max_epochs=2",
    ]
    cli("fit", *flags, "--trainer.default_root_dir=whole")
    cli("fit", *flags, "--trainer.default_root_dir=broken", "--trainer.max_steps=3")
    cli("fit", "--resume", "--trainer.max_steps=-1")
    assert_close(outcome("broken"), outcome("whole"), rtol=0, atol=0)
    assert outcome("whole")["beta"]["steps"] == outcome("whole")["step"] == 4


def test_a_non_finite_loss_stops_the_run_and_keeps_the_checkpoint(cli, tmp_path, config):
    cli("fit", "-c", config, "--trainer.max_epochs=1", "--model.objective.warmup_epochs=0")
    flags = ["--trainer.max_epochs=3", "--model.optimisation.learning_rate=1e30"]
    assert "is not finite" in cli("fit", "--resume", *flags, status=2).err
    assert all(weight.isfinite().all() for weight in load(tmp_path)["state_dict"].values())


def test_the_last_checkpoint_is_the_last_beside_a_monitored_one(cli, tmp_path, config):
    best = "{class_path: ModelCheckpoint, init_args: {monitor: val/upper_bound_accuracy}}"
    cli("fit", "-c", config, f"--trainer.callbacks+={best}")
    assert load(tmp_path)["global_step"] == 9
    assert [path.name for path in tmp_path.rglob("epoch*.ckpt")] == ["epoch=0-step=3.ckpt"]


def test_resuming_an_earlier_checkpoint_or_into_another_root_leaves_the_run_alone(cli, config):
    cli("fit", "-c", config, "--trainer.max_epochs=1", "--model.objective.warmup_epochs=0")
    first = Path(shutil.copy(last("runs"), last("runs").with_name("first.ckpt")))
    cli("fit", "--resume", "--trainer.max_epochs=2")
    cli(
        "fit", "--ckpt_path", last("runs"), "--trainer.max_epochs=4", "--trainer.default_root_dir=b"
    )
    cli("fit", "--ckpt_path", first, "--trainer.max_epochs=3")
    steps = [load(folder)["global_step"] for folder in ("runs/tiny-001", "runs/run-001", "b")]
    assert steps == [6, 9, 12]
