"""Reading a run's folder: its config, scores and learning curves."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.files import expecting, read_json, read_text, read_yaml
from cvae_grounding.training.runs import BOXED

Curve = dict[int, float]
"""Logged values by step, in order."""


@dataclass(frozen=True)
class Run:
    """A folder that `fit` made."""

    folder: Path

    @cached_property
    def config(self) -> dict[str, Any]:
        path = self.folder / "config.yaml"
        config = read_yaml(path)
        with expecting(path, "the config of a run"):
            return {"model": dict(config["model"]), "data": dict(config["data"])} | config

    @cached_property
    def curves(self) -> dict[str, Curve]:
        """By name. Where a resumed run repeats steps, the later log counts."""
        curves: dict[str, Curve] = defaultdict(dict)
        paths = self.folder.glob("logs/version_*/metrics.csv")
        for path in sorted(paths, key=lambda path: (len(path.parent.name), path.parent.name)):
            # A run that is still going, or was killed, may have written half a line.
            whole_lines = read_text(path).rpartition("\n")[0]
            with expecting(path, "a log of metrics"):
                for row in csv.DictReader(io.StringIO(whole_lines)):
                    step = int(row.pop("step"))
                    for name in filter(row.get, row):
                        curves[name][step] = float(row[name])
        return {name: dict(sorted(curve.items())) for name, curve in curves.items()}

    @property
    def epochs(self) -> int:
        """The number of epochs begun; 0 without a log."""
        return 1 + int(max(self.curves.get("epoch", {}).values(), default=-1))

    def scores(self, split: str) -> dict[str, float]:
        """The last validation's scores for `val`, or else those that `test` wrote for the split."""
        if split == "val" and (last := max(self.curves.get("val/coverage", ()), default=-1)) >= 0:
            return {
                name.removeprefix("val/"): curve[last]
                for name, curve in self.curves.items()
                if name.startswith("val/") and last in curve
            }
        if not (path := self.folder / split / "metrics.json").is_file():
            return {}
        with expecting(path, "the scores of a test"):
            return {name: float(value) for name, value in read_json(path).items() if name != BOXED}


def find_runs(paths: Iterable[str | Path]) -> list[Run]:
    """Each path is a run, or a folder with runs somewhere below it. A run counts once."""
    found: dict[Path, Run] = {}
    for path in (Path(path).expanduser() for path in paths):
        if path.is_file() and path.name == "elsewhere.txt":  # the shell found it, for `runs/*`
            continue
        below = (config.parent for config in path.rglob("config.yaml"))
        folders = [path] if _is_run(path) else sorted(filter(_is_run, below))
        if not folders:
            cause = "holds no run" if path.exists() else "no such folder"
            raise InputError(
                f"{path}: {cause}. Name a folder that `fit` made, as in runs/demo-001."
            )
        for folder in folders:
            found.setdefault(folder.resolve(), Run(folder))
    if not found:
        raise InputError("There are no runs to compare. Name the folders that `fit` made.")
    return list(found.values())


def _is_run(folder: Path) -> bool:
    parts = ("logs", "checkpoints", "test", "val")
    return (folder / "config.yaml").is_file() and any((folder / part).is_dir() for part in parts)
