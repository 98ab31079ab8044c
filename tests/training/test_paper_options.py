"""GVD's details in a run: the detector's rate, and runs that were started without them."""

import pytest
from torch.testing import assert_close

from cvae_grounding.training.checkpoint import KEY
from tests.datasets import write_gvd_flickr30k
from tests.training.runs import SMALL, last, load, outcome, read_json

GVD = [
    "--model.architecture.embedding_relu=true",
    "--model.architecture.classifier_relu=true",
    "--model.optimisation.detector_rate=0.1",
]


def test_fc7_and_the_class_weights_learn_at_a_tenth_and_resume_so(cli, tmp_path):
    """Adam's first step moves a weight by the learning rate."""
    flags = ["-c=flickr", *SMALL, f"--data.root={write_gvd_flickr30k(tmp_path / 'data')}"]
    flags += ["--data.num_workers=0", "--model.optimisation.clip_norm=null"]
    cli("fit", *flags, "--trainer.max_epochs=1", "--model.objective.warmup_epochs=0")
    weights = load("runs")["state_dict"]
    steps = {"fc7.0.weight": 2e-5, "fc7.0.bias": 2e-5, "classes.weight": 2e-5, "classes.bias": 2e-4}
    for name, step in steps.items():
        moved = weights[f"network.encoder.detector.{name}"] - weights[f"network.detector.{name}"]
        assert moved.abs().max().item() == pytest.approx(step, rel=0.05)

    cli("fit", "--resume", "--trainer.max_epochs=4")
    rates = [group["lr"] for group in load("runs")["optimizer_states"][0]["param_groups"]]
    assert rates == pytest.approx([1.6e-4, 1.6e-5])


def test_a_run_keeps_its_behaviour_under_a_config_that_has_gained_them(cli, config, trained):
    cli("fit", "-c", config, "--trainer.max_steps=3")
    for epochs in (2, 3):
        error = cli("fit", "-c", config, "--resume", *GVD, f"--trainer.max_steps={3 * epochs}").err
        assert "was trained with `architecture.embedding_relu` False" in error
    assert_close(outcome("runs"), outcome(trained), rtol=0, atol=0)
    assert load("runs")[KEY]["config"]["model"] == load(trained)[KEY]["config"]["model"]

    for folder, flags in (("plain", []), ("gained", GVD)):
        cli("test", "--ckpt_path", last(trained), "--java=false", f"--output_dir={folder}", *flags)
    assert read_json("gained/grounding-gt.json") == read_json("plain/grounding-gt.json")
