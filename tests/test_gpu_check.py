"""`make gpu-check`'s own logic, on steps of a line each."""

import fcntl
import sys
from pathlib import Path

import pytest

from benchmarks import gpu_check
from benchmarks.gpu_check import Step


def step(name, code, share=1):
    return Step(name, share, ["-c", code])


@pytest.fixture
def check(monkeypatch, tmp_path):
    """The exit status and the report of these steps, under `--cpu`."""

    def run(*steps):
        monkeypatch.setattr(gpu_check, "steps", lambda gpus: steps)
        monkeypatch.setattr(sys, "argv", ["gpu_check", "--cpu", f"--output={tmp_path / 'report'}"])
        return gpu_check.main(), (tmp_path / "report").read_text()

    return run


def test_without_a_gpu_it_refuses(monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    monkeypatch.setattr(sys, "argv", ["gpu_check"])
    with pytest.raises(SystemExit, match=r"no CUDA GPU.*--cpu"):
        gpu_check.main()


def test_a_good_step_reports_only_its_figures(check):
    status, report = check(step("fit", "print('chatter'); print('1,234 pictures a second')"))
    assert status == 0
    assert "\nfit: ok, " in report
    assert report.endswith("\n    1,234 pictures a second\n")
    assert "chatter" not in report


def test_it_goes_on_after_a_failure_and_reports_the_end_of_its_output(check):
    failing = "import os; print('early', *range(99), sep='\\n'); raise OSError(os.getcwd())"
    status, report = check(step("first", failing), step("second", "pass"))
    assert status == 1
    assert "first: failed with status 1" in report
    assert "OSError: SCRATCH\nsecond: ok" in report
    assert "early" not in report


def test_a_step_that_hangs_ends_with_its_children_and_leaves_time_for_the_rest(tmp_path):
    hanging = (
        "import fcntl, os, time; fcntl.flock(held := open('lock', 'w'), fcntl.LOCK_EX); "
        "os.fork() or print('forked'); time.sleep(60)"
    )
    steps = [step("hangs", hanging), step("next", "pass", share=99)]
    first, second = gpu_check.run_all(steps, tmp_path, seconds=200)
    assert (first.result, first.output, second.result) == ("timed out", "forked\n", "ok")
    with (tmp_path / "lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # raises while the child lives


def test_the_report_names_neither_the_user_nor_the_host(monkeypatch):
    monkeypatch.setenv("HOME", "/nfs/people/a123")
    monkeypatch.setattr("getpass.getuser", lambda: "ada")
    monkeypatch.setattr("platform.node", lambda: "node7.lab.example")
    text = (
        "/nfs/people/a123/x /home/grace/y /tmp/pytest-of-ada/z /tmp/t1/runs\n"
        "node7:12 NCCL WARN NODE7.lab.example 192.0.2.7 adapter 2.14.1"
    )
    assert gpu_check.anonymous(text, Path("/tmp/t1")) == (
        "HOME/x HOME/y /tmp/pytest-of-USER/z SCRATCH/runs\n"
        "HOST:12 NCCL WARN HOST ADDRESS adapter 2.14.1\n"
    )
