"""Running `cvae-ground` as a user does, and reading what it wrote."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any


def run(*args: object) -> float:
    """The command's peak memory in MB."""
    return measure(*args)[1]


def measure(*args: object) -> tuple[float, float]:
    """The command's CPU seconds, and its peak memory in MB."""
    process = subprocess.Popen([sys.executable, "-m", "cvae_grounding", *map(str, args)])
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def fitted(place: Path, *flags: str) -> tuple[Path, float]:
    """The checkpoint of `own-data.yaml` in `place`, trained if need be, and its CPU minutes."""
    if not (timing := place / "minutes").exists():
        started = cpu_seconds()
        run("fit", "--config=own-data.yaml", f"--trainer.default_root_dir={place}", *flags)
        timing.write_text(str((cpu_seconds() - started) / 60))
    return max(place.glob("*/checkpoints/last.ckpt")), float(timing.read_text())


def cpu_seconds() -> float:
    """Of all commands so far. Unlike the clock's, they do not depend on what else is running."""
    return os.times().children_user + os.times().children_system


def read_lines(path: Path) -> list[dict[str, Any]]:
    with path.open(encoding="utf-8") as file:
        return list(map(json.loads, file))
