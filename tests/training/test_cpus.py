"""Training on CPUs unlike the one that runs the tests."""

import math

import pytest

from tests.datasets import write_gvd_activitynet
from tests.training.runs import SMALL, forked, logged


@pytest.mark.parametrize("config", ["activitynet", "flickr8k-best"])
def test_bfloat16_needs_no_avx512(tmp_path, config):
    """Between them, the two configs run every recurrent layer, with and without decoding."""
    root = write_gvd_activitynet(tmp_path / "data")
    data = ["--data=cvae_grounding.ActivityNetDataModule", f"--data.root={root}"]
    flags = [*SMALL, "--data.num_workers=0", "--trainer.precision=bf16-mixed"]
    flags += ["--trainer.max_epochs=1", "--trainer.log_every_n_steps=1"]
    phase = "warmup_epochs" if config == "activitynet" else "self_critical_from"
    flags += [f"--model.objective.{phase}=0"]
    forked("fit", "-c", config, *data, *flags, cwd=tmp_path, ONEDNN_MAX_CPU_ISA="AVX2")
    (loss,) = logged(tmp_path, "train/loss")
    assert math.isfinite(loss)
