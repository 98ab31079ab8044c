"""Training without a feature store, and on a subclass of the base data module."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from torch.testing import assert_close

import cvae_grounding as cg
from tests.data.toys import NOUNS, Toys
from tests.training.runs import SMALL, last, quiet_trainer, read_json


def fit(data, callbacks=(), epochs=1):
    torch.manual_seed(0)
    module = cg.GroundingModule(
        cg.Architecture(16, 8, 8, 2, dropout=0, class_scores=False),
        cg.LSTMPosterior(gamma=0),
        cg.HybridObjective(estimator="exact"),
        cg.ConstantBeta(1.0),
        cg.Optimisation(0.02, decay=1, clip_norm=1),
        decoding=cg.Decoding(max_length=3),
    )
    trainer = quiet_trainer(callbacks, max_epochs=epochs, check_val_every_n_epoch=epochs)
    trainer.fit(module, datamodule=data)
    return module


def test_a_dataset_of_tensors_trains_a_model_that_grounds(cli, tmp_path):
    data = cg.DatasetDataModule(Toys(128), Toys(32, first=500), classes=NOUNS)
    module = fit(data, [cg.LastCheckpoint(tmp_path)], epochs=12)
    assert module.scores["accuracy"] >= 0.9  # chance is a third
    assert [path.name for path in tmp_path.iterdir()] == ["last.ckpt"]

    features, sentence = Toys(1, first=900)[0]
    (word,) = cg.load(last(tmp_path)).ground(features, " ".join(sentence.tokens)).words
    assert word.box == sentence.mentions[0].boxes[0]
    assert "in memory" in cli("test", "--ckpt_path=last.ckpt", status=2).err


@pytest.mark.parametrize("workers", [0, 1])
def test_a_list_trains_exactly_as_a_store_of_the_same_data_does(tmp_path, workers):
    pairs = [(features, f"A {sentence.tokens[1]}.") for features, sentence in Toys(20)]
    with cg.StoreWriter(tmp_path / "features.h5", "toys", dtype="float32") as store:
        for index, (features, _) in enumerate(pairs):
            store.add(str(index), features)

    class Stored(cg.GroundingDataModule):
        def read_split(self, split):
            texts = [text for _, text in pairs] if split == "train" else []
            return [cg.Sample(str(n), (cg.Sentence(cg.tokenize(t)),)) for n, t in enumerate(texts)]

    stored = fit(Stored(tmp_path, min_count=1))
    in_memory = fit(cg.DatasetDataModule(pairs, min_count=1, num_workers=workers))
    assert in_memory.schema.vocabulary == stored.schema.vocabulary
    assert_close(in_memory.state_dict(), stored.state_dict(), rtol=0, atol=0)


def test_a_dataset_named_in_yaml_is_recorded_for_test_and_resume(cli):
    def toys(count):
        return {"class_path": "tests.data.toys.Toys", "init_args": {"count": count}}

    options = {"train": toys(20), "test": toys(3), "classes": list(NOUNS)}
    data = {"class_path": "cvae_grounding.DatasetDataModule", "init_args": options}
    Path("toys.yaml").write_text(
        yaml.safe_dump({"model": {"posterior": "LSTMPosterior"}, "data": data})
    )
    cli("fit", "-c", "toys.yaml", "-c", "no-classifier", *SMALL, "--trainer.max_epochs=1")
    cli("fit", "--resume", "--trainer.max_epochs=2")
    cli("test", "--output_dir=.", "--java=false")
    assert list(read_json("grounding-gt.json")["results"]) == ["test-0", "test-1", "test-2"]


def test_segments_in_memory_get_tracks_and_train_on_some_frames():
    frames = {"frames": np.array([0, 1, 1]), "frame_count": 2}
    pairs = [(replace(features, **frames), sentence) for features, sentence in Toys(8)]
    data = cg.DatasetDataModule(pairs, test=pairs, classes=NOUNS, min_count=1, train_frames=1)
    module = fit(data)
    assert set(next(iter(data.train_dataloader())).visual.mask.sum(1).tolist()) == {1, 2}
    (batch,) = quiet_trainer().predict(module, datamodule=data)
    assert [frame for frame, _ in batch.given["test-0"][0].words[0].track] == [0, 1]


FEATURES = Toys(1)[0][0]


@pytest.mark.parametrize(
    ("item", "message"),
    [
        (FEATURES, "is a Features, not a pair"),
        ((np.zeros((3, 4)), "a dog"), "starts with a ndarray"),
        ((FEATURES, 7), "a caption is a int"),
        ((FEATURES, cg.Sentence(("dog",), (cg.Mention(1, "dog"),))), "has position 1"),
        ((replace(FEATURES, regions=FEATURES.regions[:, :2]), "a dog"), "region_width is 2"),
        ((replace(FEATURES, regions=FEATURES.regions[None]), "a dog"), "one row a region"),
        ((replace(FEATURES, regions=FEATURES.regions * np.nan), "a dog"), "NaN"),
        ((replace(FEATURES, boxes=FEATURES.boxes[:2]), "a dog"), "3 regions, but boxes"),
    ],
)
def test_a_bad_item_is_named(item, message):
    with pytest.raises(cg.InputError, match=rf"train\[1\].*{message}"):
        cg.DatasetDataModule([(FEATURES, "a dog"), item]).setup("fit")


def test_what_is_no_dataset_is_refused():
    with pytest.raises(cg.InputError, match="generator has no length"):
        cg.DatasetDataModule(item for item in Toys(2)).setup("fit")
    with pytest.raises(cg.InputError, match="none of `classes` occurs"):
        fit(cg.DatasetDataModule(Toys(8), classes=["zebra"]))
