"""Learning curves, as in Figure 1 of the paper's supplement."""

import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.extra import needing_extra
from cvae_grounding.core.io.files import replacing
from cvae_grounding.outputs.plotting.style import colour

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Curves = Mapping[str, Mapping[int, float]]
"""One run's logged values, by name and step."""

# Each panel's title, the names that it draws, and their scale.
_PANELS = (
    ("Loss", ("train/loss", "val/loss"), 1),
    ("KL(q ‖ p), nats a word", ("train/kl", "val/kl"), 1),
    ("β", ("train/beta",), 1),
    ("Grounding accuracy, %", ("val/accuracy", "val/box_macro"), 100),
)
_MOST_POINTS = 150  # a longer curve is averaged down to this
_NAME_WIDTH = 110  # characters in a line of the legend
_PANELS_INCHES, _LEGEND_LINE_INCHES = (9, 6), 0.22


def draw_curves(groups: Mapping[str, Sequence[Curves]]) -> "Figure":
    """A colour for each group: the mean over its runs, in a band of one standard deviation."""
    with needing_extra("plot", "Plotting"):
        from matplotlib.figure import Figure
        from matplotlib.lines import Line2D

    names = [textwrap.fill(name, _NAME_WIDTH) for name in groups]
    legend_lines = sum(name.count("\n") + 1 for name in names)
    width, height = _PANELS_INCHES
    figure = Figure((width, height + _LEGEND_LINE_INCHES * legend_lines), layout="constrained")
    panels = figure.subplots(2, 2, sharex=True).flatten()
    for axes, (title, logged, scale) in zip(panels, _PANELS, strict=True):
        for rank, runs in enumerate(groups.values()):
            has_kl_term = all("train/kl" in run for run in runs)
            for name in logged:
                if has_kl_term or name not in ("train/beta", "val/kl"):
                    _draw(axes, runs, name, scale, colour(rank))
        axes.set(title=title)
        axes.grid(alpha=0.25)
    for axes in panels[2:]:
        axes.set(xlabel="Step")
    kinds = [Line2D([], [], color="grey", **_style(name)) for name in ("train/", "val/")]
    panels[0].legend(kinds, ["training", "validation"], frameon=False)
    handles = [Line2D([], [], color=colour(rank), linewidth=3) for rank in range(len(names))]
    legend = figure.legend(handles, ["-"] * len(names), loc="outside lower center", frameon=False)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, parse_math=False)  # a label would give `$` and `_` a meaning
    return figure


def save_figure(figure: "Figure", path: Path) -> None:
    """In the format that the path's extension names."""
    kind = path.suffix.lower().removeprefix(".")
    if kind not in figure.canvas.get_supported_filetypes():
        raise InputError(f"{path}: not the name of a picture. End it in .png, .pdf or .svg.")
    with replacing(path) as scratch:
        figure.savefig(scratch, format=kind)


def _draw(axes: Any, runs: Sequence[Curves], name: str, scale: float, shade: str) -> None:
    """Draw one logged value, at the steps that all runs have logged."""
    steps = sorted(set.intersection(*(set(run.get(name, ())) for run in runs)))
    if not steps:
        return
    values = scale * np.array([[run[name][step] for step in steps] for run in runs])
    spans = np.array_split(np.arange(len(steps)), min(len(steps), _MOST_POINTS))
    x = [np.take(steps, span).mean() + 1 for span in spans]  # a log counts its steps from 0
    y = np.array([values[:, span].mean(1) for span in spans]).T  # runs × points
    mean = y.mean(0)
    axes.plot(x, mean, color=shade, **_style(name))
    if len(runs) > 1:
        std = y.std(0, ddof=1)
        axes.fill_between(x, mean - std, mean + std, color=shade, alpha=0.15, linewidth=0)


def _style(name: str) -> dict[str, Any]:
    if name.startswith("val/"):
        return {"linestyle": "--", "marker": "o", "markersize": 4}
    return {"linewidth": 1}
