"""`fit` and `test` as a user runs them."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
import yaml
from pytorch_lightning import Trainer
from torch.testing import assert_close

import cvae_grounding as cg
from cvae_grounding.model.objective import LOSS_TERMS
from tests.datasets import write_flickr30k_store
from tests.training.plugins import WordPosterior
from tests.training.runs import finish, last, load, logged, outcome, read_json, start

REFERENCE, SPLITS = "flickr30k_cleaned_class.json", "split_ids_flickr30k_entities.json"
NO_JAVA = "--java=false"


@pytest.fixture
def root(config, tmp_path):
    """A copy of the tiny dataset, free to be changed."""
    return Path(shutil.copytree(config.parent / "data", tmp_path / "copy"))


def edit_json(path, change):
    content = read_json(path)
    change(content)
    path.write_text(json.dumps(content))


def captions_of(reference, ids):
    return [c for p in reference["annotations"] if str(p["image_id"]) in ids for c in p["captions"]]


def test_each_run_has_its_folder_and_bare_test_takes_the_latest(cli, config):
    cli("fit", "-c", config, "--trainer.max_epochs=2")
    cli("fit", "-c", config, "--trainer.max_epochs=2")
    output = cli("test", NO_JAVA).out
    assert "Testing runs/tiny-002/checkpoints/last.ckpt" in output
    scores = read_json("runs/tiny-002/test/metrics.json")
    assert f"{100 * scores['accuracy']:.2f}" in output
    assert scores["coverage"] == 1
    rows = Path("runs/tiny-002/test/per-class.txt").read_text().splitlines()[1:]
    by_class = [float(row.split()[1]) / 100 for row in rows]
    assert np.mean(by_class) == pytest.approx(scores["accuracy"], abs=1e-4)
    assert scores["accuracy"] == scores["q_accuracy"] <= scores["upper_bound_accuracy"] <= 1

    cli("fit", "-c", "runs/tiny-001/config.yaml", "--trainer.default_root_dir=far/away")
    assert "far/away/config-001" in cli("test", NO_JAVA).out
    assert_close(outcome("far"), outcome("runs/tiny-001"), rtol=0, atol=0)


def test_the_written_files_score_as_test_says(cli, root, trained):
    cli("test", "--ckpt_path", last(trained), "--output_dir=out", NO_JAVA)
    scores = read_json("out/metrics.json")
    flags = ["--reference", root / REFERENCE, "--splits", root / SPLITS, "--split=test", "--json"]
    for name, key in (("gt", "accuracy"), ("gen", "f1_loc")):
        again = cli("score", "flickr30k", *flags, f"--submission=out/grounding-{name}.json").out
        assert json.loads(again)[key] == pytest.approx(scores[key])


def test_a_checkpoint_alone_is_enough_in_a_fresh_process(cli, tmp_path, root, trained):
    """The root has only a test split, so the vocabulary can only come from the checkpoint."""
    cli("test", "--ckpt_path", last(trained), "--output_dir=expected", NO_JAVA)
    edit_json(root / SPLITS, lambda splits: (splits.pop("train"), splits.pop("val")))
    shutil.copy(last(trained), "model.ckpt")
    finish(start("test", "--ckpt_path=model.ckpt", "--data.root", root, NO_JAVA, cwd=tmp_path))
    for name in ("metrics.json", "captions.json"):
        assert read_json(f"model-test/{name}") == read_json(f"expected/{name}")


def test_precedence_is_checkpoint_then_config_then_flags(cli, trained):
    Path("mine.yaml").write_text("model: {grounding: {by: p}, decoding: {max_length: 1}}")
    flags = ["--ckpt_path", last(trained), "--output_dir=.", NO_JAVA]
    cli("test", "--model.grounding.by=detector", "-c", "mine.yaml", *flags)
    scores = read_json("metrics.json")
    assert scores["accuracy"] == scores["detector_accuracy"] != scores["p_accuracy"]
    assert max(len(row["caption"].split()) for row in read_json("captions.json")) == 1


def test_training_never_sees_a_box(cli, tmp_path, config, root, trained):
    def strip(reference):
        for caption in captions_of(reference, read_json(root / SPLITS)["train"]):
            caption.update(process_clss=[], process_idx=[], process_bnd_box=[])

    edit_json(root / REFERENCE, strip)
    cli("fit", "-c", config, "--data.root", root)
    assert logged(tmp_path, "train/loss") == logged(trained, "train/loss")
    assert_close(outcome(tmp_path), outcome(trained), rtol=0, atol=0)


def test_a_split_without_boxes_gets_its_files_and_a_reason(cli, root, trained):
    def strip(reference):
        for caption in captions_of(reference, read_json(root / SPLITS)["test"]):
            caption.update(process_clss=[], process_idx=[], process_bnd_box=[])

    edit_json(root / REFERENCE, strip)
    output = cli(
        "test", "--ckpt_path", last(trained), "--data.root", root, "--output_dir=.", NO_JAVA
    )
    assert "no true boxes" in output.err
    assert "nan" not in output.out.lower().replace(str(last(trained)).lower(), "")
    assert "accuracy" not in read_json("metrics.json")
    assert len(read_json("grounding-gen.json")["results"]) == 5


def test_predictions_are_saved_before_any_scorer_starts(cli, monkeypatch, trained):
    monkeypatch.setattr(
        "cvae_grounding.training.evaluation.Evaluation.scores", lambda *a, **k: 1 / 0
    )
    with pytest.raises(ZeroDivisionError):
        cli("test", "--ckpt_path", last(trained), "--output_dir=.")
    (saved,) = Path().glob("unfinished-*/captions.json")
    assert len(read_json(saved)) == 5


def test_init_from_takes_weights_and_vocabulary_but_not_the_optimiser(cli, tmp_path, trained):
    flags = [
        "--model.optimisation.learning_rate=1e-7",
        "--data.min_count=50",
        "--trainer.max_steps=1",
    ]
    cli("fit", "--model.init_from", last(trained), *flags)
    tuned = load(tmp_path)
    assert tuned["global_step"] == 1
    assert tuned["optimizer_states"][0]["param_groups"][0]["lr"] == 1e-7
    assert_close(tuned["state_dict"], load(trained)["state_dict"], rtol=0, atol=1e-6)


def test_own_posterior_objective_and_schedule_from_yaml(cli, tmp_path, config):
    own = {
        "posterior": {
            "class_path": "tests.training.plugins.WordPosterior",
            "init_args": {"scale": 2.0},
        },
        "objective": {"class_path": "tests.training.plugins.OnlyKL"},
        "beta": {"class_path": "tests.training.plugins.CountingBeta"},
    }
    Path("own.yaml").write_text(yaml.safe_dump({"model": own}))
    cli("fit", "-c", config, "-c", "own.yaml")
    cli("test", NO_JAVA)
    assert logged(tmp_path, "train/loss") == logged(tmp_path, "train/kl")
    assert logged(tmp_path, "train/beta")[-1] == pytest.approx(0.08)
    assert cg.GroundingModule.load_from_checkpoint(last(tmp_path)).posterior.scale == 2.0


def test_own_encoder_from_yaml(cli, tmp_path, config):
    own = {"class_path": "tests.training.plugins.LinearEncoder", "init_args": {"bias": False}}
    Path("own.yaml").write_text(yaml.safe_dump({"model": {"encoder": own}}))
    cli("fit", "-c", config, "-c", "own.yaml")
    cli("test", "--data.test_split=val", "--output_dir=.", NO_JAVA)
    assert read_json("metrics.json")["cider"] == pytest.approx(logged(tmp_path, "val/cider")[-1])
    assert logged(tmp_path, "train/ce")[-1] < logged(tmp_path, "train/ce")[0]
    encoder = cg.GroundingModule.load_from_checkpoint(last(tmp_path)).network.encoder
    saved = load(tmp_path)["state_dict"]["network.encoder.project.weight"]
    assert (type(encoder).__name__, encoder.project.bias) == ("LinearEncoder", None)
    assert torch.equal(encoder.project.weight, saved)


def test_a_module_trained_from_python_is_tested_by_the_command(cli, root):
    module = cg.GroundingModule(cg.Architecture(8, 4, 4, 2), WordPosterior())
    data = cg.Flickr30kDataModule(root, min_count=1)
    quiet = {"accelerator": "cpu", "logger": False, "enable_progress_bar": False}
    trainer = Trainer(max_epochs=1, callbacks=[cg.LastCheckpoint(".")], **quiet)
    with pytest.raises(cg.InputError, match="no trained model"):
        trainer.validate(module, datamodule=data)
    trainer.fit(module, datamodule=data)
    (scores,) = trainer.validate(module, datamodule=data)
    cli("test", "--ckpt_path=last.ckpt", "--data.test_split=val", NO_JAVA)
    assert read_json("last-val/metrics.json") == pytest.approx(
        {k[4:]: v for k, v in scores.items() if k[4:] not in LOSS_TERMS}
    )


def test_missing_features_are_listed_and_skipping_lowers_the_coverage(cli, root, trained):
    lost = read_json(root / SPLITS)["test"][0]
    with h5py.File(root / "features.h5", "r+") as store:
        store["ids"][store["ids"].asstr()[:].tolist().index(lost)] = "other"
    flags = ["test", "--ckpt_path", last(trained), "--data.root", root, "--output_dir=.", NO_JAVA]
    assert f"no features for 1 of the 5 test samples ({lost})" in cli(*flags, status=2).err
    cli(*flags, "--data.skip_missing=true")
    assert read_json("metrics.json")["coverage"] == 0.8


def test_features_from_another_extractor_are_named(cli, root, trained):
    flags = ["test", "--ckpt_path", last(trained), "--output_dir=.", NO_JAVA, "--data.root"]
    with h5py.File(root / "features.h5", "r+") as store:
        store.attrs["provenance"] = "another detector"
    assert "its provenance is 'another detector'" in cli(*flags, root, status=2).err
    wide = write_flickr30k_store(Path("wide"), width=24)
    assert (
        "region features of width 24, but the model needs width 16"
        in cli(*flags, wide, status=2).err
    )


def spoil_with_nan(root):
    with h5py.File(root / "features.h5", "r+") as store:
        store["regions"][3, 0, 0] = np.nan


def drop_classifier(root):
    with h5py.File(root / "features.h5", "r+") as store:
        del store["classifier"]


def truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@pytest.mark.parametrize(
    ("spoil", "flags", "message"),
    [
        (shutil.rmtree, [], "copy: no such folder"),
        (spoil_with_nan, [], "hold NaN"),
        (drop_classifier, [], "needs the detector's classifier"),
        (lambda root: truncate(root / "features.h5"), [], "features.h5: cannot be read"),
        (lambda root: truncate(root / REFERENCE), [], "not valid JSON"),
        (str, ["--model.architecture.widht=3"], "widht"),
        (str, ["--data.batchsize=3"], "batchsize"),
        (str, ["--model.architecture.width=7"], "`width` even"),
        (str, ["--model.optimisation.clip_norm=-1"], "`clip_norm` must be positive"),
        (str, ["--data.num_workers=-1"], "`num_workers` 0 or more"),
        (str, ["--data.min_count=1000"], "no word occurs 1000 times"),
        (str, ["--trainer.precision=bf16-true"], "bf16-true is not supported"),
        (drop_classifier, ["-c=no-classifier", "-c=gvd-grd"], "which this `grounding` needs"),
        (str, ["--trainer.accelerator=abacus"], "abacus"),
        (str, ["--config=flikr.yaml"], "flikr.yaml: no such config"),
        (str, ["--ckpt_path=none.ckpt"], "none.ckpt: no such file"),
    ],
)
def test_bad_input_gives_one_line_before_training(cli, config, root, spoil, flags, message):
    spoil(root)
    error = cli("fit", "-c", config, "--data.root", root, *flags, status=2).err
    assert message in error
    assert error.count("\n") == 1
    assert not list(Path("runs").glob("*"))


def test_a_mistyped_key_in_a_file_names_the_file_and_the_nearest_key(cli, config):
    Path("mine.yaml").write_text("model: {optimisation: {learning_rte: 0.1}}")
    error = cli("fit", "-c", config, "-c", "mine.yaml", status=2).err
    assert all(part in error for part in ("mine.yaml", "learning_rte", "learning_rate"))


def test_test_never_scores_untrained_weights(cli, config):
    assert "no trained run" in cli("test", "-c", config, status=2).err


def test_unusable_checkpoints_are_refused(cli, trained):
    def error(name):
        return cli("test", "--ckpt_path", name, status=2).err

    truncate(Path(shutil.copy(last(trained), "cut.ckpt")))
    assert "cut.ckpt: truncated" in error("cut.ckpt")
    torch.save({"state_dict": {}}, "foreign.ckpt")
    assert "not a cvae-grounding checkpoint" in error("foreign.ckpt")
    torch.save({"cvae_grounding": {"version": 99}}, "newer.ckpt")
    assert "Upgrade" in error("newer.ckpt")
    resized = cli("test", "--ckpt_path", last(trained), "--model.architecture.width=16", status=2)
    assert "do not fit" in resized.err
