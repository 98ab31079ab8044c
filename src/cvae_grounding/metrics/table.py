"""Scores as text."""

from collections.abc import Mapping, Sequence
from typing import Any

from cvae_grounding.metrics.outcomes import CAUSES, Counts


def format_scores(scores: Mapping[str, float]) -> str:
    """A line for each score, times 100 as papers print them."""
    return align([(name, f"{100 * value:.2f}") for name, value in scores.items()])


def format_per_class(tables: Mapping[str, Counts]) -> str:
    """A line for each class, and for each of `tables` its percentage and hits/total."""
    rows = [["class", *(cell for name in tables for cell in (name, "hits"))]]
    for label in sorted({label for counts in tables.values() for label in counts}):
        rows.append([label])
        for counts in tables.values():
            hits, total = counts.get(label, (0, 0))
            rows[-1] += [f"{100 * hits / total:.2f}" if total else "-", f"{hits}/{total}"]
    return align(rows)


def format_misses(counts: Mapping[str, int]) -> str:
    """How many were missed for each cause, and their percentage of all that were scored."""
    total = sum(counts.values())
    rows = [
        (CAUSES[c], f"{n:,}", f"{100 * n / total:.1f}%")
        for c, n in counts.items()
        if c in CAUSES and n
    ]
    return f"Missed: {total - counts['hit']:,} of {total:,}\n{align(rows)}".rstrip()


def format_confidence(scores: Mapping[str, Any]) -> str:
    """A table of the result of `score_confidence`."""
    rows = [("confidence from", "precision", "coverage")]
    for row in scores["thresholds"]:
        precision = "-" if row["precision"] is None else f"{row['precision']:.1%}"
        rows.append((f"{row['min_confidence']:.1f}", precision, f"{row['coverage']:.1%}"))
    return f"{align(rows)}\nCalibration error: {scores['calibration_error']:.3f}"


def align(rows: Sequence[Sequence[str]]) -> str:
    """A table with its first column aligned left, and the others right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
        for name, *cells in rows
    )
