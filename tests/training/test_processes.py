"""Several processes give what one does."""

import json
import shutil
from contextlib import chdir

import pytest
import yaml
from torch.testing import assert_close

from cvae_grounding.cli import main
from tests.training.runs import (
    finish,
    forked,
    free_port,
    last,
    load,
    logged,
    outcome,
    read_json,
    start,
)

# Without dropout and sampling, the processes draw no random numbers.
EXACT = ["--model.architecture.dropout=0", "--model.objective.estimator=exact"]
SABOTEUR = "--trainer.callbacks+=tests.training.plugins.Saboteur"
CLOSE = {"rtol": 1e-3, "atol": 1e-4}


@pytest.fixture(scope="module")
def alone(config, tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("alone")):
        assert main(["fit", "-c", str(config), *EXACT]) == 0
    return folder


def test_four_processes_train_and_validate_like_one(tmp_path, config, alone):
    forked("fit", "-c", config, *EXACT, cwd=tmp_path, processes=4)
    assert_close(outcome(tmp_path), outcome(alone), **CLOSE)
    for name in (
        "train/loss",
        "train/kl",
        "train/beta",
        "val/accuracy",
        "val/f1_all",
        "val/cider",
        "val/loss",
        "val/kl",
    ):
        assert logged(tmp_path, name) == pytest.approx(logged(alone, name), abs=1e-4)
    assert [run.name for run in (tmp_path / "runs").iterdir()] == ["tiny-001"]
    # q's Adam state starts fresh at the switch.
    assert {int(state["step"]) for state in outcome(tmp_path)["adam"].values()} == {6, 9}


def test_four_processes_test_like_one_when_one_has_no_word_and_scoring_is_slow(
    cli, tmp_path, config, alone
):
    root = shutil.copytree(yaml.safe_load(config.read_text())["data"]["init_args"]["root"], "data")
    reference = read_json(path := tmp_path / root / "flickr30k_cleaned_class.json")
    second = read_json(tmp_path / root / "split_ids_flickr30k_entities.json")["test"][1]
    (picture,) = (p for p in reference["annotations"] if str(p["image_id"]) == second)
    for caption in picture["captions"]:
        caption.update(process_clss=[], process_idx=[], process_bnd_box=[])
    path.write_text(json.dumps(reference))

    flags = ["test", "--ckpt_path", last(alone), "--data.root", root, "--java=false"]
    cli(*flags, "--output_dir=one")
    flags += ["--trainer.callbacks+=tests.training.plugins.SlowScoring"]
    output = forked(*flags, "--output_dir=four", cwd=tmp_path, processes=4)
    assert output.count("Results are in") == 1
    for name in (
        "metrics.json",
        "misses.json",
        "grounding-gt.json",
        "grounding-gen.json",
        "captions.json",
    ):
        assert read_json(f"four/{name}") == read_json(f"one/{name}")


def test_sigterm_to_every_process_and_worker_saves(tmp_path, config):
    flags = ["--data.num_workers=2", "--keep_best=cider", SABOTEUR]
    flags += ["--model.objective.warmup_epochs=0"]  # so that the first epoch may be the best
    output = forked(
        "fit", "-c", config, *flags, cwd=tmp_path, processes=2, status=143, FAULT="terminate-all 4"
    )
    assert "Traceback" not in output
    assert load(tmp_path)["global_step"] == 5
    assert last(tmp_path).with_name("best.ckpt").is_file()


def test_sigterm_to_one_process_ends_all_and_two_torchrun_nodes_resume(tmp_path, config, alone):
    flags = [*EXACT, "--trainer.devices=2", SABOTEUR]
    output = finish(start("fit", "-c", config, *flags, cwd=tmp_path, FAULT="terminate 3"), 143)
    assert "holds step 4" in output
    assert load(tmp_path)["global_step"] == 4

    torchrun = ["-m", "torch.distributed.run", "--nnodes=2", "--nproc_per_node=1"]
    torchrun += ["--master_addr=127.0.0.1", f"--master_port={free_port()}"]
    flags = ["fit", "--resume", "--trainer.devices=1", "--trainer.num_nodes=2"]
    nodes = [start(*flags, cwd=tmp_path, launcher=[*torchrun, f"--node_rank={n}"]) for n in (0, 1)]
    for node in nodes:
        finish(node)
    assert_close(outcome(tmp_path), outcome(alone), **CLOSE)


def test_an_error_of_the_first_process_ends_all(tmp_path, config):
    flags = ["-c", config, "--trainer.callbacks+=tests.training.plugins.FailingScoring"]
    assert "Traceback" not in forked("fit", *flags, cwd=tmp_path, processes=2, status=2)
    heard = [(tmp_path / f"{rank}.txt").read_text() for rank in (0, 1)]
    assert heard == ["scores.json: the scorer gave up."] * 2
