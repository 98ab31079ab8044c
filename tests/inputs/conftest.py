"""Each folder of `tests/failing-inputs` is a kind of file or fault that users report."""

import shutil
from pathlib import Path

import pytest

from tests.training.runs import SMALL

CASES = Path(__file__).parents[1] / "failing-inputs"


@pytest.fixture
def case(tmp_path, monkeypatch):
    """Copies one of them into the current folder."""
    monkeypatch.chdir(tmp_path)
    return lambda name: shutil.copytree(CASES / name, tmp_path, dirs_exist_ok=True)


@pytest.fixture
def fit(cli):
    def run(*args, root=".", status=0):
        flags = (f"--data.root={root}", "--trainer.max_epochs=1", *SMALL)
        return cli("fit", "--config=own-data.yaml", *flags, *args, status=status)

    return run
