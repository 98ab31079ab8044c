"""What earlier releases wrote still opens, and still means the same."""

import math
import re
import shutil
import sys
from operator import itemgetter
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import cvae_grounding as cg
from benchmarks.commands import read_lines
from cvae_grounding.features.extraction.settings import ExtractorSettings
from tests.media import write_pictures
from tests.test_release import assert_same, leaves
from tests.training.runs import load, read_json

CHECKPOINTS = sorted((Path(__file__).parent / "stored").glob("version-*/*.ckpt"))
each_checkpoint = pytest.mark.parametrize(
    "path", CHECKPOINTS, ids=lambda path: f"{path.parent.name}-{path.stem}"
)


def test_the_files_are_there():
    assert len(CHECKPOINTS) >= 2


@each_checkpoint
def test_a_stored_model_says_the_same_of_stored_features(path):
    model = cg.load(path, "cpu")
    store = model.open_store(path.with_name("features.h5"))
    result = model.ground(store.read("clip0_segment_00"), "a red dog")
    for name, expected in read_json(path.with_name("expected.json"))[path.stem].items():
        assert_allclose(result.distributions[name][-1], expected, atol=1e-5)
    assert ExtractorSettings.from_json(model.module.schema.layout.extractor).names == (
        "dog",
        "ball",
    )


@each_checkpoint
def test_a_stored_run_resumes(cli, tmp_path, path):
    flags = ["--data.root", path.parent, "--trainer.max_epochs=3", "--trainer.accelerator=cpu"]
    cli("fit", "--ckpt_path", path, *flags)
    assert load(tmp_path)["global_step"] == 3


def without_chances(found):
    """Those follow the calibration, which is refitted as grounding improves."""
    chances = re.compile("confidence|probability")
    return {path: value for path, value in leaves(found).items() if not chances.search(path)}


@pytest.fixture
def a2c4f75(tmp_path, monkeypatch):
    """That release's files, with the tiny detector and the SigLIP that made them."""
    shutil.copytree(Path(__file__).parent / "stored/a2c4f75", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("name", "sentence"),
    [("english", "A brown dog chases a red ball"), ("german", "Ein brauner Hund jagt einen Ball")],
)
def test_an_earlier_model_gets_a_picture_as_it_knew_it(a2c4f75, name, sentence):
    model, expected = cg.load(f"{name}.ckpt", "cpu"), read_json("expected.json")[name]
    found = model.ground("photos/a.png", sentence).to_dict()
    assert_same(without_chances(found), without_chances(expected["ground"]))
    assert model.caption("photos/a.png").text == expected["caption"]


def test_an_earlier_model_takes_a_new_store_only_if_that_is_made_alike(a2c4f75, cli):
    made = "--detector=detector", "--size=64", "--regions=4", "--appearance=siglip"
    predict = "predict", "--ckpt_path=english.ckpt"
    cli("extract", "photos", *made, "--output=new.h5")
    assert "--size 64 --box_bias plain" in cli(*predict, "new.h5", status=2).err
    assert (
        "plain, not corrected"
        in cli("extract", "photos", *made, "--output=features.h5", status=2).err
    )
    write_pictures(Path("more"), ["z.png"])
    cli("extract", "more", *made, "--box_bias=plain", "--output=features.h5")
    assert "Wrote 9 predictions" in cli(*predict, "features.h5").out


def same_appearance(word, words):
    """A release gave only one of a phrase's appearances."""
    return next(w for w in words if (w["span"], w["frame"]) == (word["span"], word["frame"]))


def test_earlier_stores_give_their_earlier_predictions(a2c4f75, cli, monkeypatch):
    monkeypatch.setattr("cvae_grounding.grounding.appearances._ALWAYS", -math.inf)
    its_rules = cg.Grounding("phrase", area_weight=0.3, vote_overlap=0.35, group_margin=1.1)
    monkeypatch.setattr(sys.modules[cg.untrained.__module__], "BY_PHRASE", its_rules)
    for name, flags in {
        "photos": ("features.h5", "--ckpt_path=english.ckpt", "--captions=captions.csv"),
        "videos": ("videos.h5", "--untrained", "--captions=timed.csv"),
    }.items():
        cli("predict", *flags, "--output_dir=out")
        found, earlier = map(read_lines, (Path("out/predictions.jsonl"), Path(f"{name}.jsonl")))
        before = [line["words"] for line in earlier]
        now = [
            [same_appearance(word, line["words"]) for word in words]
            for words, line in zip(before, found, strict=True)
        ]
        assert_same(without_chances(now), without_chances(before))
    Path("timed.csv").write_text("id,start,end,caption\nv.mp4,0,2,Two dogs\n")
    assert "is from 0.5 to 2 s" in cli("predict", *flags, status=2).err


def test_earlier_predictions_are_exported(a2c4f75):
    cg.export("photos.jsonl", "coco", "now.json", min_confidence=0, pictures="photos")
    now, earlier = read_json("now.json"), read_json("labels.json")
    for coco in (now, earlier):  # a picture's labels come in another order
        labels = (label | {"id": None} for label in coco["annotations"])
        coco["annotations"] = sorted(labels, key=itemgetter("image_id", "category_id", "bbox"))
    for part in ("images", "annotations"):
        assert_same(now[part], earlier[part])
    cg.export("videos.jsonl", "coco", "frames.json", min_confidence=0, pictures="videos")
    words = (word for line in read_lines(Path("videos.jsonl")) for word in line["words"])
    times = {point["seconds"] for word in words for point in word["track"]}
    assert {image["seconds"] for image in read_json("frames.json")["images"]} == times


def test_an_earlier_run_by_phrase_resumes(a2c4f75, cli, tmp_path):
    flags = "--data.root=.", "--trainer.max_epochs=3", "--trainer.default_root_dir=runs"
    cli("fit", "--ckpt_path=english.ckpt", *flags)
    assert load(tmp_path / "runs")["epoch"] == 2


def test_a_decoder_on_pretrained_models_says_the_same(monkeypatch):
    monkeypatch.chdir(Path(__file__).parent / "stored/pretrained-decoder")
    model = cg.load("last.ckpt", "cpu")
    result = model.ground("a.png", "a dog is near a quokka")
    for name, expected in read_json("expected.json").items():
        assert_allclose(result.distributions[name], expected, atol=2e-3)
    assert model.caption("a.png").tokens
