"""A run's folder stays with one command, one dataset and one wandb run."""

import errno
import hashlib
import shutil
from pathlib import Path

import h5py
import pytest
import torch
from torch.testing import assert_close

import cvae_grounding as cg
from cvae_grounding.training import runs
from cvae_grounding.training.checkpoint import KEY
from tests.datasets import write_flickr30k_store
from tests.training.runs import last, load, outcome

RUN = Path("runs/tiny-001")


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture(params=["now", "by an earlier release"])
def started(request, cli, config):
    cli("fit", "-c", config, "--trainer.max_epochs=2")
    if request.param != "now":
        checkpoint = load(RUN)
        del checkpoint[KEY]["fingerprint"]
        torch.save(checkpoint, last(RUN))
    return contents(RUN)


def test_other_data_is_refused_and_the_run_untouched(cli, config, started):
    other = write_flickr30k_store(Path("other"), counts=(11, 7, 5), words=9)
    for way in (["-c", config, "--resume"], ["--ckpt_path", last(RUN)]):
        error = cli("fit", *way, "--data.root", other, status=2).err
        assert "trained on other captions" in error
        assert error.count("\n") == 1
    assert contents(RUN) == started


def test_the_same_data_in_another_folder_resumes(cli, config, trained, started):
    moved = shutil.copytree(config.parent / "data", "moved")
    cli("fit", "-c", config, "--resume", "--data.root", moved)
    assert_close(outcome(RUN), outcome(trained), rtol=0, atol=0)


def test_other_features_of_the_same_captions_are_refused(cli, config, started):
    with h5py.File(Path(shutil.copytree(config.parent / "data", "new"), "features.h5"), "r+") as f:
        f.attrs["provenance"] = "another detector"
    assert "other features" in cli("fit", "--resume", "--data.root=new", status=2).err


@pytest.mark.parametrize("fault", [None, errno.ENOSYS, errno.ENOLCK])
def test_a_run_has_one_command_even_without_the_file_systems_locks(cli, monkeypatch, config, fault):
    def no_locks(*args):
        raise OSError(fault, "no locks here")

    if fault:
        monkeypatch.setattr("fcntl.flock", no_locks)
    monkeypatch.setattr(runs, "_LOCK_SECONDS", 0.1)
    monkeypatch.setattr(runs, "_LEASE_SECONDS", 1.5)
    cli("fit", "-c", config, "--trainer.max_epochs=1", "--model.objective.warmup_epochs=0")
    with runs.holding(RUN):
        error = cli("fit", "-c", config, "--resume", status=2).err
    assert "tiny-001: another command is training in it" in error
    assert load(RUN)["global_step"] == 3
    cli("fit", "-c", config, "--resume")
    assert load(RUN)["global_step"] == 9


def test_a_new_run_is_held_while_it_trains(cli, monkeypatch, config):
    def intrude(self, batch, batch_idx):
        with runs.holding(RUN):
            pass

    monkeypatch.setattr(runs, "_LOCK_SECONDS", 0.1)
    monkeypatch.setattr(cg.GroundingModule, "on_train_batch_start", intrude)
    assert "another command" in cli("fit", "-c", config, status=2).err


def test_the_wandb_id_goes_with_the_folder_and_not_its_path(tmp_path):
    first = runs.wandb_id(tmp_path / "run")
    assert runs.wandb_id((tmp_path / "run").rename(tmp_path / "moved")) == first
    assert runs.wandb_id(tmp_path / "run") != first

    by_path = hashlib.sha256(str(tmp_path / "old").encode()).hexdigest()[:12]
    (tmp_path / f"old/wandb/run-20260101_120000-{by_path}").mkdir(parents=True)
    assert runs.wandb_id(tmp_path / "old") == by_path


def test_other_classes_are_refused_when_fine_tuning_and_named_when_testing(cli):
    cli("fit", "-c=demo", "--data.scenes=16", "--trainer.max_steps=1")
    Path("data/demo/few.txt").write_text("star\n")
    flags = ["--model.init_from", last("runs"), "--trainer.max_steps=1"]
    error = cli("fit", *flags, "--data.classes=few.txt", status=2).err
    assert "its classes are not those of --data.classes" in error.splitlines()[-1]
    assert "no effect" not in cli("fit", *flags, "--data.classes=classes.txt").err
    assert "--data.min_count has no effect" in cli("fit", *flags, "--data.min_count=9").err
    assert (
        "--data.classes has no effect" in cli("test", "--data.classes=few.txt", "--java=false").err
    )
