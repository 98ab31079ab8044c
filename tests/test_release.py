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

from tests.training.runs import logged, read_json

STORED = Path(__file__).parent / "stored" / "e716b0d"
DATA = f"--data.root={STORED / 'data'}"
UPGRADE_STEPS = {  # those of CHANGELOG.md
    "from cvae_grounding.annotations import": "from cvae_grounding import",
    "from cvae_grounding.predictions import": "from cvae_grounding import",
    "network.read(": "network(",
    "shape=shape": "architecture=shape",
}

each_run = pytest.mark.parametrize(("name", "stopped_at"), [("own-data", 10), ("flickr8k", 6)])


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


@each_run
def test_a_checkpoint_gives_the_same_boxes_captions_and_scores(cli, name, stopped_at):
    cli("test", "--ckpt_path", STORED / name / "last.ckpt", DATA, "--java=false", "--output_dir=.")
    for file in ("metrics.json", "captions.json", "grounding-gt.json", "grounding-gen.json"):
        assert_same(read_json(file), read_json(STORED / name / "test" / file))


@each_run
def test_a_run_resumes_as_if_it_had_never_stopped(cli, name, stopped_at):
    flags = ["--trainer.max_steps=-1", "--trainer.default_root_dir=runs"]
    cli("fit", "--ckpt_path", STORED / name / "last.ckpt", DATA, *flags)
    assert_same(logged("runs", "train/loss"), read_json(STORED / name / "losses.json")[stopped_at:])


@each_run
def test_a_saved_config_repeats_its_run(cli, name, stopped_at):
    cli("fit", "--config", STORED / name / "config.yaml", DATA, "--trainer.default_root_dir=runs")
    assert_same(logged("runs", "train/loss"), read_json(STORED / name / "losses.json"))


def test_a_program_prints_the_same(tmp_path):
    program = (STORED / "program.py").read_text()
    for old, new in UPGRADE_STEPS.items():
        program = program.replace(old, new)
    (tmp_path / "program.py").write_text(program)
    command = [sys.executable, "program.py", STORED]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert_same(json.loads(done.stdout), read_json(STORED / "program.json"))
