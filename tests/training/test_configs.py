"""Every shipped config trains and tests, and the demo learns."""

import json
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import pytest

from cvae_grounding import DemoDataModule, GroundingDataModule
from cvae_grounding.cli.arguments import SHIPPED
from cvae_grounding.training.checkpoint import KEY
from cvae_grounding.training.recipe import rebuild
from tests import datasets
from tests.training.runs import SMALL, last, load, logged, read_json

FLICKR = datasets.write_gvd_flickr30k
# The configs, the data that they read, and a score that they must give.
CASES = [
    (["flickr"], FLICKR, "accuracy"),
    (["flickr"], datasets.write_raw_flickr30k, "accuracy"),
    (["activitynet"], datasets.write_gvd_activitynet, "f1_all_per_sentence"),
    (["youcook2"], datasets.write_youcook2, "box_macro"),
    (["flickr8k"], datasets.write_flickr30k_store, "accuracy"),
    (["flickr8k", "gumbel", "gvd-lengths"], datasets.write_flickr30k_store, "accuracy"),
    (["flickr8k-best"], datasets.write_flickr30k_store, "accuracy"),
    (["flickr8k-best", "no-classifier"], datasets.write_flickr30k_store, "accuracy"),
    (["flickr", "soft-attention"], FLICKR, "accuracy"),
    (["flickr", "soft-attention", "gvd-grd"], FLICKR, "accuracy"),
    (["flickr", "simple-constant"], FLICKR, "accuracy"),
    (["flickr", "simple-linear"], FLICKR, "accuracy"),
    (["flickr", "simple-pi"], FLICKR, "accuracy"),
    (["flickr", "no-classifier"], FLICKR, "accuracy"),
]
TESTED_BELOW = {"scst-start", "scst", "flickr8k-scst", "own-data", "demo", "demo-video"}
TESTED_WITH_EXTRACTION = {"own-video"}
SHORT = [*SMALL, "--trainer.max_epochs=2", "--trainer.log_every_n_steps=1", "--data.num_workers=0"]
VAL = ["--data.test_split=val", "--output_dir=.", "--java=false"]


def configs(*names):
    return [f"--config={name}.yaml" for name in names]


def test_no_config_is_left_out():
    tested = TESTED_BELOW.union(TESTED_WITH_EXTRACTION, *(names for names, _, _ in CASES))
    assert tested == {path.stem for path in SHIPPED.iterdir()}


def test_gvds_details_are_set_in_the_papers_configs_alone():
    details = ("embedding_relu: true", "classifier_relu: true", "detector_rate: 0.1", "frame_enc")
    found = {
        path.stem: [detail in path.read_text() for detail in details] for path in SHIPPED.iterdir()
    }
    assert {name: used for name, used in found.items() if any(used)} == {
        "flickr": [True, True, True, False],
        "activitynet": [True, True, True, True],
        "youcook2": [True, False, False, False],
        "own-video": [True, False, False, True],
    }


@pytest.mark.parametrize(("overlays", "cut"), [([], True), (["gvd-lengths"], False)])
def test_the_paper_grounds_20_words_and_gvd_40(cli, tmp_path, overlays, cut):
    root = FLICKR(tmp_path / "data")
    reference = read_json(path := root / "data/flickr30k/flickr30k_cleaned_class.json")
    for caption in (c for picture in reference["annotations"] for c in picture["captions"]):
        caption["tokens"] = ["a"] * 20 + caption["tokens"]
        caption["process_idx"] = [20 + index for index in caption["process_idx"]]
    path.write_text(json.dumps(reference))
    cli(
        "fit",
        *configs("flickr"),
        *SHORT,
        f"--data.root={root}",
        "--trainer.max_steps=1",
        "--model.objective.warmup_epochs=0",
    )
    cli("test", *configs(*overlays), *VAL)
    misses = read_json("misses.json")
    assert misses["no_box"] == (sum(misses.values()) if cut else 0)


def overlap(a, b):
    width, height = (min(a[n + 2], b[n + 2]) - max(a[n], b[n]) + 1 for n in (0, 1))
    shared = max(width, 0) * max(height, 0)
    return shared / (sum((x2 - x1 + 1) * (y2 - y1 + 1) for x1, y1, x2, y2 in (a, b)) - shared)


def recounted_accuracy(samples, results):
    """The mean over classes, from the true boxes and the written file, without our metrics."""
    hits = defaultdict(list)
    for sample in samples:
        video, _, segment = sample.id.partition("_segment_")
        entries = [results[video][str(int(segment))]] if segment else results[sample.id]
        for sentence, entry in zip(sample.sentences, entries, strict=True):
            tracks = entry["bbox_for_all_frames"] if segment else [[box] for box in entry["bbox"]]
            placed = dict(zip(entry["idx_in_sent"], tracks, strict=True))
            for word in sentence.mentions:
                true = zip(word.boxes, word.frames, strict=True)
                overlaps = [overlap(placed[word.position][frame], box) for box, frame in true]
                hits[word.label].append(max(overlaps) > 0.5)
    return fmean(map(fmean, hits.values()))


@pytest.mark.parametrize(
    ("names", "write", "score"), CASES, ids=["+".join(case[0]) for case in CASES]
)
def test_fit_and_test(cli, tmp_path, names, write, score):
    root = write(tmp_path / "data")
    hybrid = "flickr8k-best" not in names
    warm_up = ["--model.objective.warmup_epochs=1"] if hybrid else []
    cli("fit", *configs(*names), *SHORT, f"--data.root={root}", *warm_up)
    assert bool(logged(tmp_path, "train/kl")) == (hybrid and "soft-attention" not in names)
    cli("test", *VAL)
    assert read_json("metrics.json")[score] == pytest.approx(logged(tmp_path, f"val/{score}")[-1])
    if score == "box_macro":
        flags = [f"--root={root}", "--split=val", "--submission=grounding-gt.json", "--json"]
        wanted, found = json.loads(cli("score", "youcook2", *flags).out)[score], score
    else:
        data = rebuild(load(tmp_path)[KEY]["config"]["data"], GroundingDataModule)
        results = read_json("grounding-gt.json")["results"]
        wanted, found = recounted_accuracy(data.samples("val"), results), "accuracy"
    assert 0 < wanted < 1
    misses, scores = read_json("misses.json"), read_json("metrics.json")
    per_word = scores["box_micro" if score == "box_macro" else "accuracy_per_word"]
    assert misses["hit"] / sum(misses.values()) == pytest.approx(per_word)
    assert read_json("metrics.json")[found] == pytest.approx(wanted)
    cli("test", "--java=false", "--data.test_split=test")
    assert len(list(tmp_path.glob("runs/*/test/grounding-gt.json"))) == 1


@pytest.mark.parametrize("name", ["scst", "flickr8k-scst"])
def test_scst_continues_from_its_start(cli, tmp_path, name):
    cli(
        "fit",
        *configs("flickr", "scst-start"),
        *SHORT,
        f"--data.root={FLICKR(tmp_path / 'data')}",
        "--model.objective.warmup_epochs=0",
    )
    cli("fit", *configs(name), *SHORT, "--model.init_from", last(tmp_path))
    assert len(logged(f"runs/{name}-001", "train/reward")) == 2
    assert f"{name}-001" in cli("test", *VAL).out


HALF = "--data.scenes=800", "--trainer.max_epochs=6"


def demo_accuracy(cli, *options):
    cli("fit", *configs("demo"), *options, "--trainer.limit_val_batches=0")
    cli("test", *VAL)
    assert Path("examples.png").is_file()
    return read_json("metrics.json")["accuracy"]


def test_on_the_demo_q_learns_what_attention_cannot(cli):
    hybrid = demo_accuracy(cli, *HALF)
    assert hybrid >= 0.9
    assert hybrid - demo_accuracy(cli, *configs("soft-attention"), *HALF) >= 0.2


def test_it_learns_that_from_videos_too(cli):
    assert demo_accuracy(cli, *configs("demo-video"), *HALF) >= 0.9


def test_the_demo_overwrites_nobodys_files(cli):
    Path("captions.jsonl").write_text("mine")
    assert "holds other files" in cli("fit", *configs("demo"), "--data.root=.", status=2).err
    assert Path("captions.jsonl").read_text() == "mine"


def test_own_data_learns_without_a_classifier(cli):
    DemoDataModule("data", scenes=400).prepare_data()
    flags = ["--data.root=data", "--data.classes=classes.txt", "--trainer.limit_val_batches=0"]
    assert "no-classifier.yaml" in cli("fit", *configs("own-data"), *flags, status=2).err
    cli("fit", *configs("own-data", "no-classifier"), *SMALL, *flags, "--trainer.max_epochs=4")
    cli("test", *VAL)
    assert read_json("metrics.json")["q_accuracy"] >= 0.9
