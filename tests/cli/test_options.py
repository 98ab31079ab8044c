"""Help, and the options that `fit` and `test` add to Lightning's."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import yaml
from pytorch_lightning.accelerators import MPSAccelerator

from tests.training.runs import finish, last, start


@pytest.mark.parametrize("verb", ["fit", "test"])
def test_help_is_one_page_and_loads_nothing_heavy(verb):
    script = f"""
import sys
from cvae_grounding.cli import main
assert main(["{verb}", "--config", "demo.yaml", "--help"]) == 0
assert not {{"numpy", "torch"}} & set(sys.modules)
"""
    page = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert all(word in page for word in ("PhrasePosterior", "--help_all"))
    assert len(page.splitlines()) <= 40


@pytest.mark.parametrize("verb", ["fit", "test"])
def test_every_flag_on_the_page_is_one_of_the_parsers(cli, verb):
    everything = cli(verb, "--help_all").out + cli(verb, "--data.help=CaptionsDataModule").out
    known = set(re.findall(r"--[\w.]+\w", everything.replace(".init_args", "")))
    assert set(re.findall(r"--[\w.]+\w", cli(verb, "--help").out)) - known == {"--help_all"}


def test_a_fresh_process_knows_every_class_by_its_short_name(tmp_path):
    flags = ["--model.posterior=PhrasePosterior", "--model.objective=SelfCriticalObjective"]
    flags += ["--data=YouCook2DataModule", "--data.root=.", "--print_config"]
    printed = finish(start("fit", *flags, cwd=tmp_path))
    paths = re.findall(r"class_path: .*\.(\w+)", printed)
    assert paths == ["PhrasePosterior", "SelfCriticalObjective", "YouCook2DataModule"]


def test_threads_are_set_and_saved_with_the_run(cli, monkeypatch, config):
    asked = []
    monkeypatch.setattr(torch, "set_num_threads", asked.append)
    cli("fit", "-c", config, "--trainer.max_epochs=1", "--model.objective.warmup_epochs=0")
    assert asked == []
    cli("fit", "--resume", "--trainer.max_epochs=2", "--threads=3")
    cli("fit", "--resume", "--trainer.max_epochs=3")
    cli("test", "-c", "runs/tiny-001/config.yaml", "--java=false")
    assert asked == [3, 3, 3]
    assert yaml.safe_load(Path("runs/tiny-001/config.yaml").read_text())["threads"] == 3
    assert "threads" in cli("test", "--ckpt_path", last("runs"), "--threads=0", status=2).err


@pytest.mark.parametrize(
    ("own", "spins"),
    [({}, "1000"), ({"GOMP_SPINCOUNT": "7"}, "7"), ({"OMP_WAIT_POLICY": "ACTIVE"}, None)],
)
def test_threads_wait_briefly_unless_the_user_has_chosen(cli, monkeypatch, own, spins):
    environment = dict(own)
    monkeypatch.setattr("os.environ", environment)
    cli("score", "--help")
    assert environment.get("GOMP_SPINCOUNT") == spins


def test_a_mac_trains_on_its_cpu(cli, config, monkeypatch):
    monkeypatch.setattr(MPSAccelerator, "is_available", staticmethod(lambda: True))
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    cli("fit", "-c", config, "--trainer.accelerator=auto", "--model.decoding.method=marginal")
    assert Path("runs/tiny-001/checkpoints/last.ckpt").is_file()
