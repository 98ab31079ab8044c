"""The validation loss, the best checkpoint, and splits that are evaluated in part."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import cvae_grounding as cg
from benchmarks.transcription import hybrid_loss, quantities
from tests import datasets
from tests.training.runs import SMALL, last, load, logged, outcome, read_json, tiny_data

BEST = Path("runs/tiny-001/checkpoints/best.ckpt")


def test_the_validation_loss_is_the_mean_over_all_words(cli, tmp_path, config):
    flags = ["--model.objective.estimator=exact", "--model.beta=ConstantBeta"]
    cli("fit", "-c", config, *flags, "--model.beta.beta=0.3", "--data.eval_batch_size=3")
    network = cg.GroundingModule.load_from_checkpoint(last(tmp_path)).network.eval()
    (whole,) = tiny_data(config, eval_batch_size=99).val_dataloader()
    plain = quantities(network, whole.visual, whole.captions, "exact")
    wanted = {"loss": hybrid_loss(plain, 0.5, 0.3), "kl": plain["kl"], "ce": plain["ce"]}
    for name, values in wanted.items():
        assert logged(tmp_path, f"val/{name}")[2] == pytest.approx(values.mean().item(), rel=1e-4)
    assert logged(tmp_path, "val/loss")[0] == logged(tmp_path, "val/ce")[0]  # in the warm-up


@pytest.mark.parametrize(("score", "choose"), [("val/kl", min), ("p_accuracy", max)])
def test_the_best_checkpoint_is_kept_through_a_move_and_tested(cli, config, score, choose):
    flags = ["--model.optimisation.learning_rate=0.1", "--trainer.default_root_dir=first"]
    cli("fit", "-c", config, f"--keep_best={score}", *flags)
    Path("first/tiny-001").rename("runs/tiny-001")
    cli("fit", "--resume", "--trainer.max_epochs=5")
    values = logged("runs", f"val/{score.removeprefix('val/')}")
    epoch = values.index(choose(values[1:]))  # the first is the warm-up
    assert epoch < 4
    assert torch.load(BEST, weights_only=True)["global_step"] == 3 * (epoch + 1)
    assert load("runs")["global_step"] == 15

    cli("test", "--ckpt_path=best", "--data.test_split=val", "--java=false")
    scores = read_json("runs/tiny-001/val-best/metrics.json")
    assert scores["cider"] == pytest.approx(logged("runs", "val/cider")[epoch])


def test_a_run_resumes_exactly_from_its_best_checkpoint(cli, config, trained):
    cli("fit", "-c", config, "--keep_best=upper_bound_accuracy")  # the same in every epoch
    assert torch.load(BEST, weights_only=True)["global_step"] == 6  # the first after the warm-up
    cli("fit", "--ckpt_path", BEST, "--trainer.default_root_dir=again")
    assert_close(outcome("again"), outcome(trained), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--keep_best=cidre"], "no score 'cidre'. Choose one of accuracy,"),
        (["--keep_best=cider", "--trainer.limit_val_batches=0"], "no validation"),
    ],
)
def test_a_best_that_cannot_be_kept_is_refused_before_training(cli, config, flags, message):
    assert message in cli("fit", "-c", config, *flags, status=2).err
    assert not list(Path().rglob("*.ckpt"))


def test_a_missing_best_checkpoint_names_the_option(cli, config):
    cli("fit", "-c", config, "--trainer.max_steps=1")
    assert "--keep_best" in cli("test", "--ckpt_path=best", status=2).err


def test_limited_validation_scores_as_a_split_of_what_was_seen(cli, config):
    root = Path(shutil.copytree(config.parent / "data", "short"))
    splits = read_json(path := root / "split_ids_flickr30k_entities.json")
    path.write_text(json.dumps(splits | {"val": splits["val"][:3]}))
    flags = ["fit", "-c", config, "--trainer.max_epochs=1", "--model.objective.warmup_epochs=0"]
    assert "left 3 of the 7 samples" in cli(*flags, "--trainer.limit_val_batches=3").err
    assert "left" not in cli(*flags, "--data.root=short").err
    limited, short = (cg.compare(f"runs/tiny-00{n}").groups[0].scores for n in (1, 2))
    assert limited.pop("coverage") == pytest.approx((3 / 7,))
    assert short.pop("coverage") == (1,)
    assert limited == short


@pytest.mark.parametrize(
    ("name", "write", "score"),
    [
        ("activitynet", datasets.write_gvd_activitynet, "accuracy_per_word"),
        ("youcook2", datasets.write_youcook2, "box_micro"),
    ],
)
def test_a_limited_test_of_videos_counts_nothing_unseen(cli, tmp_path, name, write, score):
    flags = [*SMALL, f"--data.root={write(tmp_path / 'data')}", "--data.num_workers=0"]
    cli("fit", "-c", name, *flags, "--trainer.max_steps=1", "--model.objective.warmup_epochs=0")
    flags = ["test", "--data.test_split=val", "--data.eval_batch_size=1", "--java=false"]
    cli(*flags, "--output_dir=all")
    cli(*flags, "--output_dir=some", "--trainer.limit_test_batches=3")
    some, every = read_json("some/misses.json"), read_json("all/misses.json")
    assert some["no_box"] == 0
    assert 0 < some["hit"] < sum(some.values()) < sum(every.values())
    assert read_json("some/metrics.json")[score] == pytest.approx(some["hit"] / sum(some.values()))
