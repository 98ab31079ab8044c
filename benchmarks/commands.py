"""Running `cvae-ground` as a user does, and reading what it wrote."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any


def run(*args: object) -> float:
    """The command's peak memory in MB."""
    process = subprocess.Popen([sys.executable, "-m", "cvae_grounding", *map(str, args)])
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return usage.ru_maxrss / 1024


def read_lines(path: Path) -> list[dict[str, Any]]:
    with path.open(encoding="utf-8") as file:
        return list(map(json.loads, file))
