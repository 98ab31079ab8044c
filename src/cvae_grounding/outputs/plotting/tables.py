"""Means and standard deviations as text, Markdown, CSV or LaTeX. Names stay text in each."""

import csv
import io
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.files import inert
from cvae_grounding.metrics.table import align

Format = Literal["text", "markdown", "csv", "latex"]

_CSV_DIGITS = 4
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {"~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "\\": r"\textbackslash{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
)


class Estimate(NamedTuple):
    mean: float
    std: float | None
    digits: int  # after the point


class Row(NamedTuple):
    name: str
    runs: int
    cells: Sequence[Estimate | None]


def format_table(columns: Sequence[str], rows: Sequence[Row], kind: Format) -> str:
    if kind not in get_args(Format):
        raise InputError(f"There is no format {kind!r}. Choose {', '.join(get_args(Format))}.")
    if kind == "csv":
        return _csv(columns, rows)
    escape = {"markdown": _markdown, "latex": _latex}.get(kind, lambda text: text)
    plus_minus = r" $\pm$ " if kind == "latex" else " ± "
    lines = [["group", "runs", *map(escape, columns)]] + [
        [escape(" ".join(name.split())), str(runs), *(_cell(cell, plus_minus) for cell in cells)]
        for name, runs, cells in rows
    ]
    numbers = len(columns) + 1
    if kind == "markdown":
        lines.insert(1, ["---", *["--:"] * numbers])
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)
    if kind == "latex":
        head, *body = (" & ".join(line) + r" \\" for line in lines)
        begin, end = rf"\begin{{tabular}}{{l{'r' * numbers}}}", r"\end{tabular}"
        return "\n".join([begin, r"\hline", head, r"\hline", *body, r"\hline", end])
    return align(lines)


def _cell(cell: Estimate | None, plus_minus: str) -> str:
    if cell is None:
        return "-"
    return plus_minus.join(f"{value:.{cell.digits}f}" for value in cell[:2] if value is not None)


def _csv(columns: Sequence[str], rows: Sequence[Row]) -> str:
    """Means and deviations have columns of their own, so that they are numbers."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    heads = (inert(f"{column}_{part}") for column in columns for part in ("mean", "std"))
    writer.writerow(["group", "runs", *heads])
    for name, runs, cells in rows:
        values = (value for cell in cells for value in (cell[:2] if cell else (None, None)))
        writer.writerow([inert(name), runs, *(v and round(v, _CSV_DIGITS) for v in values)])
    return text.getvalue().rstrip("\n")


def _markdown(text: str) -> str:
    """An underscore within a word means nothing, and is left as it is."""
    return re.sub(r"[\\`*|<>\[\]&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def _latex(text: str) -> str:
    return text.translate(_LATEX)
