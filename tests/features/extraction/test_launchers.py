"""Two real processes, as `torchrun` and `srun` start them."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from cvae_grounding.features.extraction.launchers import Launch
from tests.features.extraction.stores import assert_same_stores
from tests.media import DETECTOR_SIZE, write_pictures


@pytest.fixture
def arguments(detector):
    tiny = f"--detector={detector}", f"--size={DETECTOR_SIZE}", "--regions=3", "--device=cpu"
    return ["-m", "cvae_grounding", "extract", "photos", "--output=shared.h5", *tiny]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def under_slurm(arguments):
    """Each task's exit status and error output."""
    job = {"SLURM_STEP_NUM_TASKS": "2", "SLURM_NTASKS": "2", "SLURM_NODELIST": "127.0.0.1"}
    job |= {"SLURM_JOB_NAME": "extract", "SLURM_NTASKS_PER_NODE": "2", "MASTER_PORT": free_port()}
    tasks = [
        subprocess.Popen(
            [sys.executable, *arguments],
            env=os.environ | job | {"SLURM_PROCID": rank, "SLURM_LOCALID": rank},
            stderr=subprocess.PIPE,
            text=True,
        )
        for rank in "01"
    ]
    said = [task.communicate(timeout=300)[1] for task in tasks]
    return [task.returncode for task in tasks], said


def test_torchrun_adds_to_a_store_what_one_process_would(extract, arguments):
    write_pictures(Path("photos"), ["0.png", "1.png"])
    extract("photos", output="shared.h5")
    write_pictures(Path("photos"), [f"more/{n}.png" for n in range(20)])
    Path("photos/damaged.png").write_text("no picture")
    torchrun = "-m", "torch.distributed.run", "--nproc-per-node=2", f"--master-port={free_port()}"
    run = subprocess.run(
        [sys.executable, *torchrun, *arguments], capture_output=True, text=True, timeout=300
    )
    assert run.returncode == 0, run.stderr
    assert "Wrote 22 samples to shared.h5. Left out: 1" in run.stdout
    extract("photos")
    assert_same_stores("shared.h5", "features.h5")


def test_so_does_srun_and_a_refusal_ends_all_its_tasks(extract, arguments):
    statuses, said = under_slurm(arguments)
    assert statuses == [2, 2]
    assert "Process 0 has stopped" in said[1]
    write_pictures(Path("photos"), [f"{n}.png" for n in range(6)])
    assert under_slurm(arguments)[0] == [0, 0]
    extract("photos")
    assert_same_stores("shared.h5", "features.h5")


def test_a_batch_script_without_srun_is_one_process(monkeypatch):
    monkeypatch.setenv("SLURM_NTASKS", "4")
    assert Launch.detect() is None
