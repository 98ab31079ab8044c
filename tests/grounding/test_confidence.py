import json
from pathlib import Path

import numpy as np
import pytest

import cvae_grounding as cg
from benchmarks.commands import read_lines
from cvae_grounding.metrics.confidence import calibration_error, score_confidence
from tests.pages import cards

BOXES = np.array([(10, 10, 109, 109), (200, 10, 299, 109), (0, 150, 319, 239)])
PHOTOS = {"clear": (-1, -8, -8), "absent": (-8, -15, -15), "rivals": (-1, -1.1, -8)}  # logits


def store_of(folder, provenance="owlvit, made up"):
    """Its detector gives both its classes the same logits."""
    with cg.StoreWriter(folder / "features.h5", provenance) as store:
        for name, logits in PHOTOS.items():
            store.add(name, cg.Features((320, 240), BOXES, np.c_[list(logits)].astype(float)))
        store.add_classifier(cg.Classifier(("dog", "trick"), np.ones((2, 1)), np.zeros(2)))
    return cg.FeatureStore(folder / "features.h5")


def ground(store, photo, text="a dog"):
    return cg.untrained(store).ground(store.read(photo), text).words[0]


def test_it_falls_for_what_is_absent_intangible_or_contested(tmp_path):
    store = store_of(tmp_path)
    clear, absent, rivals = (ground(store, name) for name in PHOTOS)
    assert clear.probability == pytest.approx(absent.probability)
    assert absent.confidence < 0.1 < rivals.confidence < 0.8 < clear.confidence
    assert ground(store, "clear", "a trick").confidence < 0.5


def test_with_another_detector_it_is_the_probability_of_the_matching_regions(tmp_path):
    store = store_of(tmp_path, "my own")
    assert ground(store, "rivals").confidence == pytest.approx(1 / (1 + np.exp(-0.1)), abs=0.002)


def test_predict_marks_drops_and_sorts_doubtful_boxes(cli, tmp_path):
    args = "predict", store_of(tmp_path).path, "--untrained", "--caption=a dog"
    cli(*args, "--least_confident_first")
    shown = cards(Path("predictions/report.html"))
    assert [card.text.partition("a dog")[0] for card in shown] == ["absent", "rivals", "clear"]
    assert [("a dog?" in c.text, bool(c.of_class("doubtful"))) for c in shown[::2]] == [
        (True, True),
        (False, False),
    ]
    cli(*args, "--min_confidence=0.8")
    lines = read_lines(Path("predictions/predictions.jsonl"))
    assert [len(line["words"]) for line in lines] == [1, 0, 0]
    assert "from 0 to 1" in cli(*args, "--min_confidence=70", status=2).err


def test_the_calibration_error_against_its_definition():
    rng = np.random.default_rng(0)
    chances, right = np.r_[rng.random(200), 0, 1], rng.random(202) < 0.6
    bins = [(chances >= n / 10) & ((chances < (n + 1) / 10) | (n == 9)) for n in range(10)]
    gaps = [own.mean() * abs(chances[own].mean() - right[own].mean()) for own in bins]
    assert calibration_error(chances, right) == pytest.approx(sum(gaps))


def test_coverage_counts_the_words_without_a_box():
    tokens, true = ("dog",) * 3, tuple(BOXES[0])
    sample = cg.Sample(
        "a", (cg.Sentence(tokens, tuple(cg.Mention(n, "dog", (true,)) for n in range(3))),)
    )
    words = [cg.GroundedWord(n, "dog", BOXES[n], confidence=c) for n, c in enumerate([0.75, 0.4])]
    scores = score_confidence([sample], {"a": [cg.GroundedSentence(tokens, tuple(words))]})
    rows = {
        row["min_confidence"]: (row["precision"], row["coverage"]) for row in scores["thresholds"]
    }
    assert [rows[least] for least in (0, 0.7, 0.8)] == [(0.5, 2 / 3), (1, 1 / 3), (None, 0)]
    assert scores["calibration_error"] == pytest.approx((0.25 + 0.4) / 2)


def test_test_reports_it(cli, trained):
    output = cli(
        "test", f"--trainer.default_root_dir={trained / 'runs'}", "--java=false", "--output_dir=."
    )
    scores, metrics = (json.loads(Path(f"{n}.json").read_text()) for n in ("confidence", "metrics"))
    everything = scores["thresholds"][0]
    right = everything["precision"] * everything["coverage"]
    assert right == pytest.approx(metrics["accuracy_per_word"])
    assert f"Calibration error: {scores['calibration_error']:.3f}" in output.out
