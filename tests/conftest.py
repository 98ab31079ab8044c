import os
from pathlib import Path

import pytest
import torch

from cvae_grounding.cli import main

# The tests run side by side, and their tensors are tiny.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)


@pytest.fixture(scope="session")
def real_data():
    """The folder of data that may not be distributed; docs/development.md lists its contents."""
    if not os.environ.get("CVAE_GROUNDING_DATA"):
        pytest.skip("CVAE_GROUNDING_DATA is not set")
    return Path(os.environ["CVAE_GROUNDING_DATA"])


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs `cvae-ground ARGS` in this process, in an empty folder, and checks the exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*args, status=0):
        capsys.readouterr()
        try:
            returned = main([str(arg) for arg in args])
        except SystemExit as stop:
            returned = stop.code
        output = capsys.readouterr()
        assert returned == status, output.err
        return output

    return run
