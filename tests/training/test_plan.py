"""`--follow_data`, and the captions that `fit` shows at its end."""

from pathlib import Path

import pytest
import yaml

import cvae_grounding as cg
from cvae_grounding.training.plan import Given, plan
from tests.training.runs import SMALL, last, load, logged, read_json

FIT = ("fit", "--config=own-data.yaml", "--config=no-classifier.yaml", "--data.root=data")
QUIET = ("--trainer.accelerator=cpu", "--trainer.enable_progress_bar=false")


def samples(count, words=8, captions=5):
    return [cg.Sample("a", (cg.Sentence(("word",) * words),) * captions)] * count


def saved(run="own-data-001"):
    return yaml.safe_load(Path("runs", run, "config.yaml").read_text())


@pytest.fixture
def data(cli):
    module = cg.DemoDataModule("data", scenes=30)
    module.prepare_data()
    return module


def test_more_data_gets_more_steps_and_no_more_dropout_or_epochs():
    rows = []
    for count in (1, 50, 200, 700, 1500, 6000, 20_000, 100_000):
        config = plan(samples(count), Given())
        model, trainer, data = config["model"], config["trainer"], config["data"]["init_args"]
        architecture, epochs = cg.Architecture(**model["architecture"]), trainer["max_epochs"]
        steps = epochs * count / data["batch_size"]
        assert count < 50 or steps >= 250
        assert epochs % trainer["check_val_every_n_epoch"] == 0
        assert epochs / 2 < model["objective"]["init_args"]["self_critical_from"] < epochs
        rows.append(
            (steps, architecture.width, -epochs, -architecture.dropout, -architecture.input_dropout)
        )
    for column in zip(*rows, strict=True):
        assert list(column) == sorted(column)
        assert column[0] < column[-1]


@pytest.mark.parametrize("epochs", [1, 2, 7, 23, 100])
def test_the_schedule_stretches_to_the_epochs_given(epochs):
    config = plan(samples(200), Given(epochs))
    model = config["model"]
    tuned_from = model.get("objective", {}).get("init_args", {}).get("self_critical_from", epochs)
    rates = cg.Optimisation(1.0, **model["optimisation"])
    assert rates.rate(tuned_from) == pytest.approx(0.08, rel=0.01)
    assert epochs % config["trainer"]["check_val_every_n_epoch"] == 0


@pytest.mark.parametrize(
    ("val_samples", "every"), [(0, 11), (10, 1), (100, 1), (200, 2), (5000, 11)]
)
def test_a_small_val_split_is_scored_often(val_samples, every):
    trainer = plan(samples(200), Given(44, val_samples=val_samples))["trainer"]
    assert trainer["check_val_every_n_epoch"] == every


@pytest.mark.parametrize(("words", "least"), [(1, 1), (2, 2), (9, 3)])
def test_captions_may_be_as_short_as_the_users(words, least):
    assert plan(samples(20, words), Given())["model"]["decoding"]["min_length"] == least


def test_fit_follows_the_plan_and_records_it(cli, data):
    small = [flag for flag in SMALL if "min_count" not in flag]
    cli(*FIT, *small)
    wanted, config = plan(data.usable("train"), Given()), saved()
    del wanted["trainer"]["check_val_every_n_epoch"]
    assert config["trainer"]["check_val_every_n_epoch"] == 1
    assert load("runs")["epoch"] + 1 >= config["trainer"]["max_epochs"] > 20
    assert config["trainer"].items() >= wanted["trainer"].items()
    assert config["data"]["init_args"].items() >= wanted["data"]["init_args"].items()
    objective = wanted["model"]["objective"]["init_args"] | {
        "prior_weight": 0.5,
        "invention_cost": 0.3,
    }
    assert config["model"]["objective"]["init_args"] == objective
    assert config["model"]["architecture"]["input_dropout"] == 0.5
    assert config["model"]["architecture"]["width"] == 8  # a flag beats the plan
    assert logged("runs", "train/reward")
    assert len(logged("runs", "val/cider")) == config["trainer"]["max_epochs"]


def test_a_config_beats_the_plan_and_print_config_shows_both(cli, data):
    Path("mine.yaml").write_text("model: {architecture: {dropout: 0.1}}\ntrainer: {max_epochs: 14}")
    model = yaml.safe_load(cli(*FIT, "--config=mine.yaml", "--print_config").out)["model"]
    assert (model["architecture"]["dropout"], model["architecture"]["input_dropout"]) == (0.1, 0.5)
    assert model["objective"]["init_args"]["self_critical_from"] == 12
    assert not Path("runs").exists()


def test_another_objective_stays(cli, data):
    few = "--data.root=data", "--data.scenes=30"
    printed = cli("fit", "-c", "demo.yaml", "--follow_data=true", *few, "--print_config").out
    model = yaml.safe_load(printed)["model"]
    assert model["objective"]["class_path"] == "cvae_grounding.HybridObjective"
    assert model["architecture"]["input_dropout"] > 0


def test_a_later_run_keeps_the_size_and_words_that_were_planned(cli, data):
    cli(*FIT, *QUIET, "--trainer.max_epochs=1", "--model.architecture.width=8")
    first = saved()
    cli(*FIT, *QUIET, "--trainer.max_epochs=2", "--resume")
    assert saved()["model"] == first["model"]
    said = cli(*FIT, *QUIET, "--trainer.max_epochs=1", f"--model.init_from={last('runs')}").err
    assert saved("own-data-002")["model"]["architecture"] == first["model"]["architecture"]
    assert "no effect" not in said
    assert "too little data" not in said


def test_fit_shows_the_captions_that_test_writes_and_says_if_data_is_short(cli, data):
    said = cli(*FIT, *SMALL, "--trainer.max_epochs=2")
    cli("test", "--data.test_split=val", "--output_dir=out", "--java=false")
    lines = {f"  {row['image_id']}: {row['caption']}" for row in read_json("out/captions.json")}
    assert len(lines & set(said.out.splitlines())) == min(5, len(lines))
    assert "too little data" in said.err

    cg.DemoDataModule("more", scenes=200).prepare_data()
    flags = "--data.root=more", "--trainer.max_steps=1"
    assert "too little data" not in cli(*FIT, *SMALL, *flags).err


def test_the_evidence_counts_for_less_with_more_captions_unless_the_model_is_given():
    def ratio(count, **given):
        model = plan(samples(count), Given(**given))["model"]
        return model.get("posterior", {}).get("init_args", {}).get("ratio")

    few, many = (ratio(count, phrase_posterior=True) for count in (50, 6000))
    assert few == cg.PhrasePosterior().ratio > many
    assert ratio(6000) is ratio(6000, phrase_posterior=True, new_model=False) is None


def test_a_few_pictures_hardly_refine_boxes():
    plans = (plan(samples(count), Given(phrase_posterior=True)) for count in (5, 400))
    assert [p["model"]["posterior"]["init_args"]["refine"] for p in plans] == [0.02, 1]
