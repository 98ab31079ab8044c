"""Training with true boxes, which here are so small that the detector's all miss them."""

import json
import shutil
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import cvae_grounding as cg
from benchmarks.instances import subset
from cvae_grounding.cli import main
from tests.training.runs import SMALL, forked, last, load, read_json

NOUNS = ("a remote", "a stop sign", "a dog")
QUICK = "--trainer.max_epochs=5", "--data.batch_size=8", "--model.optimisation.learning_rate=0.02"
FIT = (
    "fit",
    "--config=own-data.yaml",
    "--data.root=.",
    "--model.posterior.refine=1",
    *QUICK,
    *SMALL,
)
SPLITS = {f"p{n}": ("test", "val", *["train"] * 4)[n % 6] for n in range(60)}
TRAIN = [name for name, split in SPLITS.items() if split == "train"]


def write_boxes(coco, names, path="some.json"):
    Path(path).write_text(json.dumps(subset(coco, names)))
    return f"--data.boxes={path}"


def scores(cli, *flags):
    output = cli("test", "--java=false", "--output_dir=out", "--overwrite", *flags)
    return read_json("out/metrics.json"), output


@pytest.fixture(scope="module")
def world(yard, tmp_path_factory):
    """A folder in which a model has been trained with the boxes of 10 pictures, and all boxes."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("yard")
    pictures = {name: rng.permutation([*rng.integers(3, size=2), None, None]) for name in SPLITS}
    pictures = {name: [k if k is None else int(k) for k in ks] for name, ks in pictures.items()}
    coco = yard.write(folder, pictures, inset=8)
    with chdir(folder), Path("captions.jsonl").open("w") as file:
        for name, kinds in pictures.items():
            caption = " and ".join(NOUNS[kind] for kind in set(kinds) - {None})
            print(json.dumps({"id": name, "split": SPLITS[name], "caption": caption}), file=file)
    with chdir(folder):
        assert main([*FIT, write_boxes(coco, TRAIN[:10])]) == 0
    return folder, coco


@pytest.fixture
def coco(world, tmp_path, cli):
    """The same data in the working folder, without that run."""
    for name in ("features.h5", "captions.jsonl", "boxes.json"):
        shutil.copy(world[0] / name, tmp_path)
    return world[1]


def test_a_few_boxes_teach_where_a_thing_ends_and_every_record_says_so(cli, world):
    found, output = scores(cli, "--ckpt_path", last(world[0]), "--data.boxes=boxes.json")
    assert found["untrained_ap50"] == 0 < 0.9 < found["ap50"]
    assert 0 < found["ap"] <= found["ap50"]
    assert found["boxed_pictures"] == len(cg.load(last(world[0])).module.schema.boxed) == 10
    assert "trained with the true boxes of 10 pictures" in output.out
    assert "some.json" in (last(world[0]).parent.parent / "config.yaml").read_text()


def test_a_few_boxes_teach_their_own_class_in_full_and_what_all_share_in_part(world, coco):
    module = cg.GroundingModule.load_from_checkpoint(last(world[0])).eval()
    write_boxes(coco, TRAIN[:10])
    data = cg.CaptionsDataModule(".", boxes="some.json")
    data.schema = module.schema
    data.setup("fit")
    boxed, q = next(iter(data.train_dataloader())).captions.boxed, module.posterior

    def gradients(captions):
        scores = module.network(module.network.encoder(boxed.visual), captions).q_of_phrases
        return torch.autograd.grad(scores.total.logsumexp(1).sum(), (q.terms, q.hidden.bias))

    few = boxed.captions
    own, shared = gradients(few)
    whole = gradients(replace(few, queries=replace(few.queries, reach=1)))
    assert (own - whole[0]).norm() < 0.05 * whole[0].norm()
    assert 0 < shared.norm() < 0.1 * whole[1].norm()


def test_boxes_of_val_and_test_change_nothing_that_is_learnt(cli, world, coco):
    output = cli(*FIT, write_boxes(coco, {*SPLITS} - {*TRAIN[10:]}))
    assert "10 to train on; 10 val and 10 test, which are only scored" in output.err + output.out
    ours, theirs = load("runs"), load(world[0])
    assert_close(ours["state_dict"], theirs["state_dict"], rtol=0, atol=0)
    assert ours["cvae_grounding"]["calibration"] == theirs["cvae_grounding"]["calibration"]


def test_without_the_flag_no_box_is_read_even_after_a_run_that_had_it(cli, world, coco):
    cli(*FIT, "--trainer.max_epochs=1")
    found, _ = scores(cli, "--data.boxes=boxes.json")
    assert found["ap50"] == 0
    assert "boxed_pictures" not in found
    cli(*FIT, "--trainer.max_epochs=1", "--model.init_from", last(world[0]))
    assert "boxes: null" in Path("runs/own-data-002/config.yaml").read_text()
    assert scores(cli)[0]["boxed_pictures"] == 10  # which it has inherited


def test_boxes_need_no_captions(cli, coco):
    Path("captions.jsonl").unlink()
    cli(*FIT, "--data.boxes=boxes.json", "--keep_best=ap50")
    assert scores(cli)[0]["ap50"] > 0.9


def test_a_boxed_picture_that_the_captions_lack_is_used(cli, coco):
    lines = Path("captions.jsonl").read_text().splitlines()
    Path("captions.jsonl").write_text("\n".join(lines[:30]))
    coco = coco | {"images": [i | {"split": SPLITS[f"p{i['id']}"]} for i in coco["images"]]}
    cli(*FIT, "--trainer.max_epochs=1", write_boxes(coco, list(SPLITS)[30:]))
    found, _ = scores(cli)
    assert found["boxed_pictures"] == 20
    assert "ap50" in found


def test_boxes_that_trained_are_never_scored(cli, world, coco):
    Path("captions.jsonl").write_text(Path("captions.jsonl").read_text().replace("train", "test"))
    flags = "--ckpt_path", last(world[0]), "--data.root=.", "--data.boxes=boxes.json"
    assert "AP leaves out 10 of the 50 boxed test pictures" in scores(cli, *flags)[1].err


def test_boxes_that_their_file_holds_out_do_not_train(coco):
    rows = map(json.loads, Path("captions.jsonl").read_text().splitlines())
    lines = (json.dumps({"id": row["id"], "caption": row["caption"]}) for row in rows)
    Path("captions.jsonl").write_text("\n".join(lines))
    write_boxes(coco | {"images": [i | {"split": "val"} for i in coco["images"]]}, SPLITS)
    data = cg.CaptionsDataModule(".", boxes="some.json")
    assert data.boxed("val")
    assert not data.boxed("train")


def test_runs_that_could_not_use_the_boxes_are_refused(cli, world, coco):
    assert "no box on a training picture" in cli(*FIT, write_boxes(coco, ["p0"]), status=2).err
    flags = "--data.boxes=boxes.json", "--model.grounding.by=q"
    assert "only `PhrasePosterior` learns from boxes" in cli(*FIT, *flags, status=2).err
    shutil.copytree(world[0] / "runs", "runs", dirs_exist_ok=True)
    flags = "--resume", "--data.root=.", "--trainer.default_root_dir=runs", write_boxes(coco, TRAIN)
    assert "trained on other captions or boxes" in cli("fit", *flags, status=2).err


def test_two_processes_learn_from_boxes_and_score_them(coco, tmp_path):
    forked(*FIT, "--data.boxes=boxes.json", "--data.batch_size=13", cwd=tmp_path, processes=2)
    assert cg.compare("runs").groups[0].mean("ap50") > 0.9
