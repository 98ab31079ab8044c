"""Runs and programs of release e716b0d give what they gave then.

`stored/e716b0d` holds two runs on made-up data, one stopped within an epoch and one at an epoch's
end. Beside each checkpoint are what `test` wrote for it, and the config and the losses of the same
run left unbroken. The tolerances allow for other CPUs' arithmetic.
"""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.training.runs import load, logged, read_json

STORED = Path(__file__).parent / "stored" / "e716b0d"
DATA = f"--data.root={STORED / 'data'}"
UPGRADE_STEPS = {  # those of CHANGELOG.md
    "from cvae_grounding.annotations import": "from cvae_grounding import",
    "from cvae_grounding.predictions import": "from cvae_grounding import",
    "network.read(": "network(",
    "shape=shape": "architecture=shape",
}

TO_THE_END = "--trainer.max_steps=-1", "--trainer.default_root_dir=runs"


def leaves(value, path=""):
    """Nested JSON as one flat dict."""
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for key, item in items for k, v in leaves(item, f"{path}/{key}").items()}


def assert_same(found, expected):
    assert leaves(found) == {
        path: pytest.approx(value, rel=1e-3, abs=1e-4) if isinstance(value, float) else value
        for path, value in leaves(expected).items()
    }


@pytest.mark.parametrize("name", ["own-data", "flickr8k"])
def test_a_checkpoint_gives_the_same_boxes_captions_and_scores(cli, name):
    cli("test", "--ckpt_path", STORED / name / "last.ckpt", DATA, "--java=false", "--output_dir=.")
    for file in ("metrics.json", "captions.json", "grounding-gt.json", "grounding-gen.json"):
        found = read_json(file)
        if file == "metrics.json":
            del found["absent_phrases"]  # that release had no such score
        assert_same(found, read_json(STORED / name / "test" / file))


def test_a_run_of_the_papers_model_resumes_as_if_it_had_never_stopped(cli):
    cli("fit", "--ckpt_path", STORED / "flickr8k/last.ckpt", DATA, *TO_THE_END)
    assert_same(logged("runs", "train/loss"), read_json(STORED / "flickr8k/losses.json")[6:])


def test_its_saved_config_repeats_it(cli):
    cli("fit", "--config", STORED / "flickr8k/config.yaml", DATA, *TO_THE_END)
    assert_same(logged("runs", "train/loss"), read_json(STORED / "flickr8k/losses.json"))


def test_a_run_whose_q_was_converted_resumes_with_its_captioners_optimiser(cli):
    """q's loss is no longer that of the release, so the losses differ."""
    cli("fit", "--ckpt_path", STORED / "own-data/last.ckpt", DATA, *TO_THE_END)
    steps = len(read_json(STORED / "own-data/losses.json"))
    assert len(logged("runs", "train/loss")) == steps - 10
    moments = load("runs")["optimizer_states"][0]["state"].values()
    assert max(moment["step"] for moment in moments) == steps


def test_its_saved_config_still_trains(cli):
    cli("fit", "--config", STORED / "own-data/config.yaml", DATA, *TO_THE_END)
    assert len(logged("runs", "train/loss")) == len(read_json(STORED / "own-data/losses.json"))


def test_a_program_prints_the_same(tmp_path):
    program = (STORED / "program.py").read_text()
    for old, new in UPGRADE_STEPS.items():
        program = program.replace(old, new)
    (tmp_path / "program.py").write_text(program)
    command = [sys.executable, "program.py", STORED]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    found, earlier = json.loads(done.stdout), read_json(STORED / "program.json")
    for printed in (found["own-data"], earlier["own-data"]):  # now q leaves other words to p
        for name in ("q", "rule"):
            rows = printed["distributions"][name]
            printed["distributions"][name] = [rows[word[0]] for word in printed["words"]]
        for word in printed["words"]:  # each member's box is now voted on, like any other
            word[5] = len(word[5])
    assert_same(found, earlier)
