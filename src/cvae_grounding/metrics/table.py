"""Scores as text."""

from collections.abc import Mapping, Sequence

from cvae_grounding.metrics.rule import Counts


def format_scores(scores: Mapping[str, float]) -> str:
    """A line for each score, times 100 as papers print them."""
    return _align([(name, f"{100 * value:.2f}") for name, value in scores.items()])


def format_per_class(tables: Mapping[str, Counts]) -> str:
    """A line for each class, and for each named count its percentage and hits/outcomes."""
    rows = [["class", *(cell for name in tables for cell in (name, "hits"))]]
    for label in sorted({label for counts in tables.values() for label in counts}):
        rows.append([label])
        for counts in tables.values():
            hits, total = counts.get(label, (0, 0))
            rows[-1] += [f"{100 * hits / total:.2f}" if total else "-", f"{hits}/{total}"]
    return _align(rows)


def _align(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
        for name, *cells in rows
    )
