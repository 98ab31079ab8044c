"""Runs grouped by their options, with the mean and spread of each group's scores."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

import numpy as np

from cvae_grounding.core.errors import InputError
from cvae_grounding.model.objective import LOSS_TERMS
from cvae_grounding.outputs.plotting.curves import draw_curves, save_figure
from cvae_grounding.outputs.plotting.tables import Format, format_table
from cvae_grounding.training.comparing.options import names_by_difference, options_of
from cvae_grounding.training.comparing.run import Run, find_runs

if TYPE_CHECKING:
    from matplotlib.figure import Figure

log = logging.getLogger(__name__)

_HEADLINES = (
    *("accuracy", "accuracy_per_word", "phrase_accuracy", "box_macro", "box_micro"),
    *("f1_all", "f1_loc", "bleu_4", "meteor", "cider", "kl"),
)
_CSV_DIGITS = 4


@dataclass(frozen=True)
class Group:
    """Runs that differ only by their seed.

    Attributes:
        name: Its values of the options in which the groups differ.
        runs: Their folders.
        scores: By name, the value of each run. Only scores that all of them have are here.
    """

    name: str
    runs: tuple[Path, ...]
    scores: dict[str, tuple[float, ...]]

    def mean(self, score: str) -> float:
        return fmean(self.scores[score])

    def std(self, score: str) -> float | None:
        """The sample standard deviation; None of a single run."""
        values = self.scores[score]
        return float(np.std(values, ddof=1)) if len(values) > 1 else None


@dataclass(frozen=True)
class Comparison:
    """The result of `compare`. It prints as a table."""

    groups: tuple[Group, ...]
    split: str

    def table(self, format: Format = "text", scores: Sequence[str] | None = None) -> str:
        """Mean ± standard deviation, with fractions as percentages.

        Args:
            format: `text`, `markdown`, `csv` or `latex`.
            scores: The columns. The default is the usual ones.
        """
        known = list(dict.fromkeys(name for group in self.groups for name in group.scores))
        if unknown := [name for name in scores or () if name not in known]:
            raise InputError(
                f"No group has the {self.split} score {unknown[0]!r}. Choose among "
                f"{', '.join(known)}."
            )
        columns = scores or [name for name in _HEADLINES if name in known]
        heads = [f"{name}_{part}" for name in columns for part in ("mean", "std")]
        rows: list[list[str | float | None]] = [["group", "runs"]]
        rows[0] += heads if format == "csv" else columns
        for group in self.groups:
            cells = (cell for name in columns for cell in _cells(group, name, format))
            rows.append([group.name, len(group.runs), *cells])
        return format_table(rows, format)

    def plot(self, path: str | Path | None = None) -> "Figure":
        """Learning curves of the loss, KL, β and accuracy, which are also saved if given a path."""
        curves = {group.name: [Run(run).curves for run in group.runs] for group in self.groups}
        if not any(any(runs) for runs in curves.values()):
            raise InputError(
                f"{self.groups[0].runs[0]}: has no logs/version_*/metrics.csv to plot. Train with "
                "the default logger."
            )
        figure = draw_curves(curves)
        if path is not None:
            save_figure(figure, Path(path))
        return figure

    def __str__(self) -> str:
        return self.table()

    def _repr_markdown_(self) -> str:
        return self.table("markdown")


def compare(runs: str | Path | Iterable[str | Path], split: str | None = None) -> Comparison:
    """Group the runs that differ only by seed.

    Args:
        runs: Folders that `fit` made, or folders that hold such.
        split: `val` is each run's last validation. Any other names a folder that `test` wrote in
            each run, such as `test`. The default is `val`, or `test` if only that is there.
    """
    found = find_runs([runs] if isinstance(runs, str | Path) else runs)
    split = split or next((s for s in ("val", "test") if all(r.scores(s) for r in found)), "val")
    grouped: dict[frozenset[tuple[str, str]], list[Run]] = {}
    for run in found:
        grouped.setdefault(frozenset(options_of(run).items()), []).append(run)
    names = names_by_difference([options_of(members[0]) for members in grouped.values()])
    groups = (
        _group(name or _config_name(members[0]), members, split)
        for name, members in zip(names, grouped.values(), strict=True)
    )
    return Comparison(tuple(groups), split)


def _group(name: str, runs: Sequence[Run], split: str) -> Group:
    scores = [run.scores(split) for run in runs]
    for run, found in zip(runs, scores, strict=True):
        if not found:
            raise InputError(
                f"{run.folder}: has no {split} scores. Leave it out, or run `cvae-ground test "
                f"--ckpt_path {run.folder}/checkpoints/last.ckpt --data.test_split {split}`."
            )
        if found.get("coverage", 1) < 1:
            log.warning(f"{run.folder}: its scores cover {found['coverage']:.0%} of the split.")
        if 0 < run.epochs < ((run.config.get("trainer") or {}).get("max_epochs") or 0):
            log.warning(f"{run.folder}: has got only to epoch {run.epochs}. It may be unfinished.")
    folders = ", ".join(str(run.folder) for run in runs)
    if len({run.config.get("seed_everything") for run in runs}) < len(runs):
        log.warning(f"{folders}: some have the same seed, so their spread is too small.")
    shared = [score for score in scores[0] if all(score in found for found in scores)]
    values = {score: tuple(found[score] for found in scores) for score in shared}
    return Group(name, tuple(run.folder for run in runs), values)


def _config_name(run: Run) -> str:
    """The run's folder name without its number: `demo` for `demo-001`."""
    name = run.folder.resolve().name
    stem, _, number = name.rpartition("-")
    return stem if stem and number.isdigit() else name


def _cells(group: Group, score: str, format: Format) -> list[str | float | None]:
    """One cell, `mean ± std`. In CSV they are two, so that they are numbers."""
    scale, digits = (1, 3) if score in LOSS_TERMS else (100, 1)
    values = (group.mean(score), group.std(score)) if score in group.scores else (None, None)
    if format == "csv":
        return [value and round(scale * value, _CSV_DIGITS) for value in values]
    return [" ± ".join(f"{scale * v:.{digits}f}" for v in values if v is not None) or "-"]
