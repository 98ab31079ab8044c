"""A table as text, Markdown, CSV or LaTeX. Users' names stay plain text in each."""

import csv
import io
import re
from collections.abc import Sequence
from typing import Literal, get_args

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.files import inert
from cvae_grounding.metrics.table import align

Format = Literal["text", "markdown", "csv", "latex"]

# An underscore within a word means nothing in Markdown, and is left as it is.
_MARKDOWN = re.compile(r"[\\`*|<>\[\]&~$]|(?<![^\W_])_|_(?![^\W_])")
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {"~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "\\": r"\textbackslash{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
    | {"±": r"$\pm$"}
)


def format_table(rows: Sequence[Sequence[str | float | None]], kind: Format) -> str:
    """The first row is the header, and the first column holds the names."""
    if kind not in get_args(Format):
        raise InputError(f"There is no format {kind!r}. Choose {', '.join(get_args(Format))}.")
    if kind == "csv":
        text = io.StringIO()
        safe = ([inert(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
        csv.writer(text, lineterminator="\n").writerows(safe)
        return text.getvalue().rstrip("\n")
    lines = [[" ".join(str(cell).split()) for cell in row] for row in rows]
    numbers = len(rows[0]) - 1
    if kind == "markdown":
        lines = [[_MARKDOWN.sub(r"\\\g<0>", cell) for cell in line] for line in lines]
        lines.insert(1, ["---", *["--:"] * numbers])
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)
    if kind == "latex":
        head, *body = (" & ".join(c.translate(_LATEX) for c in line) + r" \\" for line in lines)
        begin, end = rf"\begin{{tabular}}{{l{'r' * numbers}}}", r"\end{tabular}"
        return "\n".join([begin, r"\hline", head, r"\hline", *body, r"\hline", end])
    return align(lines)
