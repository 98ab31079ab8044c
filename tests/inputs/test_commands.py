"""Whole commands on users' data: what they keep, what they name, and what they point out."""

import json
import math
from pathlib import Path

import pytest
import torch
import yaml
from pycocotools.coco import COCO

import cvae_grounding as cg
from cvae_grounding.data.formats.own.samples import read_captions
from cvae_grounding.training.checkpoint import KEY
from tests.pages import cards
from tests.training.runs import SMALL, forked, last, load, logged, read_json


@pytest.fixture
def no_java(monkeypatch):
    """Its start would take most of the test's time."""
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("JAVA_HOME", raising=False)


def test_bfloat16_on_a_cpu_without_it(case, extract, tmp_path):
    case("bf16-fit-on-avx2-cpu")
    extract("photos", "--captions=captions.csv", "--precision=bf16")
    flags = ["--trainer.max_epochs=1", "--trainer.precision=bf16-mixed", "--data.root=.", *SMALL]
    flags += ["--trainer.log_every_n_steps=1"]
    forked("fit", "-c", "own-data", *flags, cwd=tmp_path, ONEDNN_MAX_CPU_ISA="AVX2")
    assert math.isfinite(*logged(tmp_path, "train/loss"))


def test_a_checkpoint_builds_no_other_class(case, cli, fit, tmp_path):
    case("checkpoint-builds-any-class")
    fit(root="d")
    checkpoint, trainer = (
        load(tmp_path),
        yaml.safe_load(Path("trainer.yaml").read_text())["trainer"],
    )
    checkpoint[KEY]["config"]["trainer"]["profiler"] = trainer["profiler"]
    torch.save(checkpoint, "copy.ckpt")
    assert "trainer.profiler" in cli("fit", "--ckpt_path=copy.ckpt", status=2).err
    assert not Path("marker").exists()


def test_a_run_resumes_on_its_own_data_alone(case, fit, tmp_path):
    case("resume-on-another-dataset")
    fit("--resume", root="dogs")
    saved = last(tmp_path).read_bytes()
    fit("--resume", "--trainer.max_epochs=2", root="zebras", status=2)
    assert last(tmp_path).read_bytes() == saved
    Path("dogs").rename("moved")
    assert "Resuming" in fit("--resume", "--trainer.max_epochs=2", root="moved").err


def test_a_picture_without_regions_can_be_skipped(case, fit):
    case("picture-without-regions")
    assert "with no regions). Add them, or pass --data.skip_missing" in fit(status=2).err
    assert "with no regions). They are skipped" in fit("--data.skip_missing=true").err


def test_classes_of_two_words_are_grounded_whole(case, cli, extract, fit, tmp_path):
    case("classes-of-two-words")
    extract("photos", "--classes=classes.txt")
    fit()
    cli("predict", "photos/p0.jpg", "--caption=A hot dog lies near two traffic lights, by a dog")
    words = read_json("predictions/predictions.jsonl")["words"]
    assert [(word["word"], word["label"], word["position"]) for word in words] == [
        ("hot dog", "hot dog", 2),
        ("traffic lights", "traffic light", 7),
        ("dog", "dog", 10),
    ]
    (card,) = cards(Path("predictions/report.html"))
    assert card.text.count("traffic lights") == 3  # in the caption, and on its box in two layers
    cli("test", "--data.test_split=all", "--java=false", "--output_dir=out")
    assert read_json("out/grounding-gt.json")["results"]["p0"][0]["clss"][0] == "hot dog"
    assert "traffic light" in cg.load(last(tmp_path)).classes


@pytest.mark.parametrize("kind", [int, str])
def test_coco_ids_come_back(case, cli, extract, fit, kind, no_java):
    case("coco-ids-lost-in-results")
    coco = read_json("captions.json")
    for entries, key in ((coco["images"], "id"), (coco["annotations"], "image_id")):
        for entry in entries:
            entry[key] = kind(entry[key])
    Path("captions.json").write_text(json.dumps(coco | {"info": {}}))
    extract("photos", "--captions=captions.json")
    fit()
    cli("test", "--data.test_split=all", "--output_dir=out", "--java=false")
    ids = {image["id"] for image in coco["images"]}
    assert set(COCO("captions.json").loadRes("out/captions.json").getImgIds()) == ids
    assert set(read_json("out/grounding-gt.json")["results"]) == set(map(str, ids))
    cli("score", "captions", "--reference=captions.json", "--submission=out/captions.json")


def test_flagged_references_are_left_out(case, cli, no_java):
    folder = case("references-flagged-as-canned")
    flagged, clean = (
        cli("score", "captions", f"--reference={name}.json", "--submission=results.json", "--json")
        for name in ("reference", "unflagged")
    )
    assert flagged.out == clean.out
    assert "flagged as canned or rejected" in flagged.err
    assert "flagged as" not in clean.err
    flagged, clean = (read_captions(folder / f"{n}.json") for n in ("reference", "unflagged"))
    assert flagged.samples == clean.samples
    assert "flagged as canned or rejected" in flagged.source.reading.notices.lines()[0]


def test_cider_of_one_picture_is_pointed_out(case, cli, no_java):
    case("cider-of-one-picture")
    output = cli("score", "captions", "--reference=reference.json", "--submission=results.json")
    assert "needs several pictures, and is always 0 for one" in output.err


def test_boxes_as_fractions_are_refused(case, fit):
    case("boxes-as-fractions")
    assert "true boxes look like fractions" in fit(status=2).err
    assert not list(Path().glob("runs/*"))


def test_youcook2_at_another_frame_rate_is_refused(case, cli):
    case("youcook2-store-at-another-frame-rate")
    flags = ["--data.root=data", "--data.num_workers=0", "--trainer.max_epochs=1", *SMALL]
    said = cli("fit", "--config=youcook2.yaml", *flags, status=2).err
    assert "_segment_00 lasts 8 s but has 16 frames" in said
