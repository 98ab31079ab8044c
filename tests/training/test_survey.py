"""What `fit` learns of its own grounding without a box, and shows when it ends."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch

import cvae_grounding as cg
from cvae_grounding.grounding.confidence import FITTED, logistic, refitted
from tests.pages import Page
from tests.training.runs import last, logged
from tests.training.test_phrases import CLASSES, FIT, JARGON, english, write_rows, write_world


def test_without_a_box_it_shows_which_nouns_were_learnt(cli, tmp_path):
    rows = write_world(tmp_path, english(JARGON), pictures=600, provenance="owlvit, made up")
    write_rows(tmp_path, [{key: row[key] for key in ("id", "split", "caption")} for row in rows])
    output = cli(*FIT)
    untrained, trained = map(int, re.search(r"\nflange +\d+ +(\d+)% +(\d+)%", output.out).groups())
    assert untrained == 50
    assert trained > 80
    assert logged("runs", "val/presence_auc")[-1] > logged("runs", "val/untrained_presence_auc")[-1]
    (path,) = Path("runs").glob("*/nouns.html")
    assert str(path) in output.out
    assert re.search(
        r"flange\s+Untrained 50%.*Surest.*Least sure", Page(path.read_text()).text, re.S
    )

    model, store = cg.load(last("runs")), cg.FeatureStore("features.h5")
    assert model.module.calibration.presence != FITTED.presence
    by_presence = {True: [], False: []}
    for name in map(str, range(0, 600, 10)):
        (word,) = model.ground(features := store.read(name), "a flange").words
        by_presence[bool(features.regions[:, 1].max() > 3)].append(word.confidence)
    assert np.mean(by_presence[True]) > np.mean(by_presence[False])


def test_vals_boxes_lower_a_confidence_that_they_contradict(cli, tmp_path):
    rows, found = write_world(tmp_path, english(CLASSES), provenance="owlvit, made up"), []
    for _ in range(2):
        cli(*FIT, "--trainer.max_epochs=1")
        model = cg.load(max(Path("runs").glob("*/checkpoints/last.ckpt")))
        result = model.ground(cg.FeatureStore("features.h5").read("0"), rows[0]["caption"])
        found.append(result.words[0])
        for phrase in (phrase for row in rows for phrase in row["phrases"]):
            phrase["box"] = [0, 25, 99, 29]
        write_rows(tmp_path, rows)
    assert found[0].box == found[1].box
    assert found[1].confidence < 0.3 < 0.7 < found[0].confidence


@pytest.mark.parametrize("cases", [3, 300])
def test_a_refit_is_the_mode_of_its_posterior(cases):
    rng = np.random.default_rng(cases)
    cues, counts, start = rng.normal(size=(2, cases)), rng.random(cases), (0.5, 0.5, 0.0)
    truth = rng.random(cases) < logistic((2, -1, 0.5), cues)
    weights = torch.tensor(refitted(start, cues, truth, counts), dtype=float, requires_grad=True)
    logits = weights[:-1] @ torch.tensor(cues) + weights[-1]
    misfit = torch.nn.functional.binary_cross_entropy_with_logits(
        logits, torch.tensor(truth).double(), torch.tensor(counts), reduction="sum"
    )
    (misfit + (weights - torch.tensor(start)).square().sum()).backward()
    assert weights.grad.abs().max() < 1e-4
