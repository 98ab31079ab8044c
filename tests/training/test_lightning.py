"""The module under Lightning's own verbs and callbacks, from Python and from YAML."""

from pathlib import Path

import pytest
import torch
import yaml
from pytorch_lightning import seed_everything
from pytorch_lightning.callbacks import EarlyStopping, LearningRateMonitor, ModelCheckpoint
from pytorch_lightning.loggers import CSVLogger
from torch.testing import assert_close

import cvae_grounding as cg
from tests.training.runs import (
    last,
    load,
    logged,
    outcome,
    quiet_trainer,
    read_json,
    tiny_data,
    tiny_module,
)

UNCHANGING = "val/upper_bound_accuracy"  # so the first epoch stays the best


def with_callbacks(**callbacks):
    named = [{"class_path": name, "init_args": options} for name, options in callbacks.items()]
    Path("callbacks.yaml").write_text(yaml.safe_dump({"trainer": {"callbacks": named}}))
    return "--config=callbacks.yaml"


def test_forward_gives_distributions_over_the_real_regions(config, trained):
    module, data = cg.GroundingModule.load_from_checkpoint(last(trained)), tiny_data(config)
    batch = next(iter(data.test_dataloader()))
    alignments = module.eval()(batch)
    real = batch.visual.mask[batch.captions.owner]
    for rows in (alignments.prior, alignments.q, alignments.true_posterior):
        assert_close((rows.exp() * real).sum(1), torch.ones(batch.captions.lengths.sum()))
    alignments.marginal_log_likelihood.sum().backward()
    assert module.network.embed[0].weight.grad.any()
    with pytest.raises(cg.InputError, match="no trained model"):
        tiny_module()(batch)


@pytest.mark.parametrize("loaded", [True, False], ids=["loaded", "by ckpt_path"])
def test_predict_gives_what_test_writes_and_scores(cli, config, trained, loaded):
    cli("test", "--ckpt_path", last(trained), "--output_dir=.", "--java=false")
    data, trainer = tiny_data(config, eval_batch_size=2), quiet_trainer()
    if loaded:
        module = cg.GroundingModule.load_from_checkpoint(last(trained))
        batches = trainer.predict(module, datamodule=data)
    else:
        batches = trainer.predict(tiny_module(), datamodule=data, ckpt_path=last(trained))

    assert [len(batch.given) for batch in batches] == [2, 2, 1]
    written = {name: found[0].text for b in batches for name, found in b.generated.items()}
    assert written == {str(row["image_id"]): row["caption"] for row in read_json("captions.json")}
    accuracy = cg.GroundingAccuracy(data.samples("test"))
    for batch in batches:
        accuracy.update(batch.given)
    assert accuracy.compute()["accuracy"] == pytest.approx(read_json("metrics.json")["accuracy"])


def test_the_usual_callbacks_from_python(tmp_path, config):
    best = ModelCheckpoint(tmp_path, monitor=UNCHANGING, mode="max")
    stop = EarlyStopping(UNCHANGING, mode="max", patience=2)
    callbacks = [cg.LastCheckpoint(tmp_path), best, stop, LearningRateMonitor("epoch")]
    trainer = quiet_trainer(max_epochs=9, callbacks=callbacks, logger=CSVLogger(tmp_path))
    module, data = tiny_module(), tiny_data(config)
    trainer.fit(module, datamodule=data)

    assert logged(tmp_path, "lr-Adam") == pytest.approx([0.01, 0.008, 0.0064])
    assert load(tmp_path)["global_step"] == 9
    first = torch.load(best.best_model_path, weights_only=True)
    assert first["global_step"] == 3
    trainer.validate(module, datamodule=data, ckpt_path="best")
    assert_close(module.state_dict(), first["state_dict"], rtol=0, atol=0)
    by_prior = cg.load(best.best_model_path, grounding=cg.Grounding("p"))  # q is untrained
    assert by_prior.classes == data.schema.vocabulary.classes


def test_the_usual_callbacks_from_yaml_with_a_resumption(cli, tmp_path, config, trained):
    callbacks = with_callbacks(
        ModelCheckpoint={"monitor": UNCHANGING, "mode": "max", "dirpath": "best"},
        EarlyStopping={"monitor": UNCHANGING, "mode": "max", "patience": 2},
        LearningRateMonitor={"logging_interval": "epoch"},
    )
    cli("fit", "-c", config, callbacks, "--trainer.max_epochs=2")
    cli("fit", "--resume", "--trainer.max_epochs=9")
    assert_close(outcome(tmp_path), outcome(trained), rtol=0, atol=0)  # stopped after the third
    assert logged(tmp_path, "lr-Adam") == pytest.approx([0.01, 0.008, 0.0064])

    (best,) = tmp_path.glob("best/*.ckpt")
    flags = ["--data.test_split=val", "--output_dir=.", "--java=false", "--model.grounding.by=p"]
    cli("test", "-c", "runs/tiny-001/config.yaml", "--ckpt_path", best, *flags)
    assert read_json("metrics.json")["cider"] == pytest.approx(logged(tmp_path, "val/cider")[0])


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"monitor": UNCHANGING}, "epoch=0-step=3"),
        ({"monitor": UNCHANGING, "save_on_train_epoch_end": False}, "epoch=0-step=3"),
        ({"every_n_train_steps": 4, "save_top_k": -1}, "epoch=1-step=4"),
        ({"every_n_train_steps": 6, "save_top_k": -1}, "epoch=1-step=6"),
    ],
)
def test_a_run_resumes_exactly_from_lightnings_own_checkpoints(cli, config, trained, options, name):
    cli("fit", "-c", config, with_callbacks(ModelCheckpoint=options))
    (saved,) = Path().rglob(f"{name}.ckpt")
    cli("fit", "--ckpt_path", saved, "--trainer.default_root_dir=again")
    assert_close(outcome("again"), outcome(trained), rtol=0, atol=0)


def test_a_resumed_run_follows_a_new_learning_rate(cli, tmp_path, config):
    monitor = with_callbacks(LearningRateMonitor={"logging_interval": "step"})
    cli("fit", "-c", config, monitor, "--trainer.max_steps=4")
    cli("fit", "--resume", "--trainer.max_steps=-1", "--model.optimisation.learning_rate=0.1")
    wanted = [0.01] * 3 + [0.008] + [0.08] * 2 + [0.064] * 3
    assert logged(tmp_path, "lr-Adam") == pytest.approx(wanted)


def test_a_subclass_may_bring_its_own_optimiser_and_scheduler(tmp_path, config):
    class Cosine(cg.GroundingModule):
        def configure_optimizers(self):
            optimizer = torch.optim.SGD(self.parameters(), 0.1)
            return [optimizer], [torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 2)]

    seed_everything(0)
    monitor, logger = LearningRateMonitor("epoch"), CSVLogger(tmp_path)
    trainer = quiet_trainer(max_epochs=2, callbacks=[monitor], logger=logger)
    trainer.fit(tiny_module(Cosine), datamodule=tiny_data(config))
    assert logged(tmp_path, "lr-SGD") == pytest.approx([0.1, 0.05])
