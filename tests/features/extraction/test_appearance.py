"""Appearance features, from the image-text model to a prediction."""

import shutil
from dataclasses import replace

import h5py
import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from transformers import SiglipModel

import cvae_grounding as cg
from cvae_grounding.core.io.pictures import squash
from cvae_grounding.features.extraction.additions import Appearance, cover
from cvae_grounding.features.extraction.runtime import Runtime
from tests.media import draw_picture, write_pictures, write_video
from tests.training.runs import last, read_json

FIT = ("fit", "--config=own-data.yaml", "--data.root=.", "--trainer.max_epochs=2")
SMALL = ("--model.architecture.width=8", "--data.min_count=1", "--trainer.accelerator=cpu")
TEST = ("test", "--java=false", "--output_dir=out")


def test_cover_is_the_share_of_each_cells_pixels_in_the_box():
    corners = np.sort(np.random.default_rng(0).integers(41, size=(30, 2, 2)), 1).reshape(30, 4)
    found = cover(torch.tensor(corners / 40), 4)
    for (left, top, right, bottom), shares in zip(corners, found, strict=True):
        pixels = np.zeros((40, 40))
        pixels[top:bottom, left:right] = 1
        np.testing.assert_allclose(shares, pixels.reshape(4, 10, 4, 10).mean((1, 3)).ravel(), 1e-6)


@torch.no_grad()
def test_a_box_is_siglips_own_pooling_of_the_patches_in_it(siglip):
    image, network = draw_picture(size=(96, 64)), Appearance(str(siglip), Runtime("cpu", "fp32"))
    boxes = np.float32([[0, 0, 95, 63], [48, 0, 95, 15], [200, 200, 300, 300]])
    (found,) = network.add_to([cg.Features((96, 64), boxes, boxes)], [squash(image, [(32, 32)])])

    trunk = SiglipModel.from_pretrained(siglip).vision_model
    pixels = np.float32(image.resize((32, 32), Image.Resampling.BICUBIC)) / 127.5 - 1
    output = trunk(torch.tensor(pixels).permute(2, 0, 1)[None])
    whole, top_right = output.pooler_output[0], trunk.head(output.last_hidden_state[:, 2:4])[0]
    np.testing.assert_allclose(found.global_appearance, whole / whole.norm(), atol=1e-5)
    np.testing.assert_allclose(found.appearance[0], whole / whole.norm(), atol=1e-5)
    np.testing.assert_allclose(found.appearance[1], top_right / top_right.norm(), atol=1e-5)
    assert np.isfinite(found.appearance).all()


def test_a_model_that_lacks_weights_is_refused(extract, photos, siglip, tmp_path):
    file = shutil.copytree(siglip, tmp_path / "cut") / "model.safetensors"
    save_file({name: part for name, part in load_file(file).items() if "probe" not in name}, file)
    assert "lacks weights" in extract(photos, "--appearance=cut", status=2).err


@pytest.fixture
def stores(extract, siglip, tmp_path):
    """`features.h5` has appearance and `plain.h5` has not."""
    write_pictures(tmp_path / "photos", [f"{name}.png" for name in "abcdef"])
    rows = "".join(f"{name},A quokka is asleep\n" for name in "abcdef")
    (tmp_path / "captions.csv").write_text(f"id,caption\n{rows}")
    extract("photos", "--captions=captions.csv", output="plain.h5")
    extract("photos", "--captions=captions.csv", "--appearance", siglip)


def test_a_model_trained_with_it_reads_it_and_refuses_a_store_without_or_of_another_model(
    cli, extract, stores, siglip, tmp_path
):
    cli(*FIT, *SMALL)
    said = cli(*TEST, "--data.features=plain.h5", status=2).err
    assert "plain.h5: has no appearance features" in said
    assert "extract --appearance" in said

    model, stored = cg.load(last(tmp_path), "cpu"), cg.FeatureStore("features.h5").read("a")
    others = [
        replace(stored, **{n: -getattr(stored, n)}) for n in ("appearance", "global_appearance")
    ]
    results = model.ground(["photos/a.png", stored, *others], "a quokka")
    from_photo, from_store, *changed = (result.distributions["p"] for result in results)
    np.testing.assert_allclose(from_photo, from_store, atol=1e-3)
    assert not any(np.array_equal(prior, from_store) for prior in changed)

    extract("photos", "--appearance", siglip, "--precision=fp32", output="exact.h5")
    cli(*TEST, "--data.features=exact.h5")  # another precision is fine
    extract("photos", "--appearance", shutil.copytree(siglip, tmp_path / "other"), output="o.h5")
    assert "are from other, but" in cli(*TEST, "--data.features=o.h5", status=2).err


def test_a_model_trained_without_it_ignores_it(cli, stores):
    cli(*FIT, *SMALL, "--data.features=plain.h5")
    cli(*TEST)
    wanted = read_json("out/grounding-gen.json"), read_json("out/captions.json")
    assert "provenance" not in cli(*TEST, "--data.features=features.h5").err
    assert (read_json("out/grounding-gen.json"), read_json("out/captions.json")) == wanted


def test_predict_loads_no_model_that_the_checkpoint_does_not_read(cli, stores, monkeypatch):
    cli(*FIT, *SMALL, "--model.architecture.use_appearance=false")
    monkeypatch.delattr(Appearance, "__init__")
    cli("predict", "photos/a.png", "--caption=a quokka")
    assert read_json("predictions/predictions.jsonl")["words"][0]["label"] == "quokka"


def test_videos_train_with_it(cli, extract, siglip, tmp_path):
    for name in "abcd":
        write_video(tmp_path / "videos" / f"{name}.mp4", seconds=2)
    rows = "".join(f"{name},A quokka is asleep\n" for name in "abcd")
    (tmp_path / "captions.csv").write_text(f"id,caption\n{rows}")
    extract("videos", "--captions=captions.csv", "--appearance", siglip)
    cli(*FIT, *SMALL, "--data.train_frames=3")
    model = cg.load(last(tmp_path), "cpu")
    assert model.module.schema.layout.appearance_width == 24
    assert model.ground("videos/a.mp4", "a quokka").words[0].label == "quokka"


def test_half_of_it_is_refused(stores):
    features = replace(cg.FeatureStore("features.h5").read("a"), global_appearance=None)
    with pytest.raises(cg.InputError, match="Give both or neither"):
        cg.DatasetDataModule([(features, "a quokka")]).setup("fit")
    with h5py.File("features.h5", "r+") as file:
        del file["global_appearance"]
    with pytest.raises(cg.InputError, match="`global_appearance` is missing"):
        cg.FeatureStore("features.h5")
