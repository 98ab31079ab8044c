"""The built wheel works away from the checkout."""

import os
import subprocess
import sys
from pathlib import Path

from tests.training.runs import REPOSITORY, read_json


def test_the_demo_runs_from_a_wheel(tmp_path):
    def run(*args, **environment):
        done = subprocess.run(
            args, cwd=tmp_path, env=os.environ | environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir=dist", REPOSITORY)
    (wheel,) = tmp_path.glob("dist/*.whl")
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target=site", wheel)

    site = {"PYTHONPATH": str(tmp_path / "site")}
    where = "from cvae_grounding.cli.arguments import SHIPPED; print(SHIPPED)"
    assert Path(run(sys.executable, "-c", where, **site).strip()).is_relative_to(tmp_path)
    command = tmp_path / "site" / "bin" / "cvae-ground"
    run(
        command,
        "fit",
        "--config",
        "demo.yaml",
        "--data.scenes=16",
        "--trainer.max_epochs=2",
        **site,
    )
    run(command, "test", "--java=false", **site)
    assert read_json(tmp_path / "runs/demo-001/test/metrics.json")["coverage"] == 1
