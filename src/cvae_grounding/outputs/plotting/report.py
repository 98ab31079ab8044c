"""The report: one HTML file that needs no other, and runs no script."""

from bisect import insort
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from markupsafe import Markup

from cvae_grounding.core.io.files import write_text
from cvae_grounding.core.samples import Mention
from cvae_grounding.outputs.plotting.card import Card, stylesheet
from cvae_grounding.outputs.plotting.grounded import GroundedPicture
from cvae_grounding.outputs.plotting.templates import render

MOST_CARDS = 200
MOST_BYTES = 20_000_000


class _Entry(NamedTuple):
    confidence: float  # of its least confident box
    number: int
    html: Markup


class Report:
    """Takes results until it is full, so that a browser can open it whatever the input's size.

    Args:
        least_confident_first: When it is full, a result takes the place of a more confident one.
    """

    def __init__(self, title: str, least_confident_first: bool = False) -> None:
        self._title, self._by_confidence = title, least_confident_first
        self._entries: list[_Entry] = []  # by rising confidence
        self._added = 0

    @property
    def full(self) -> bool:
        size = sum(len(entry.html) for entry in self._entries)
        return len(self._entries) >= MOST_CARDS or size >= MOST_BYTES

    def add(self, name: str, result: GroundedPicture, truth: Sequence[Mention] = ()) -> None:
        confidence = min((word.confidence for word in result.words), default=1.0)
        while self._by_confidence and self.full and confidence < self._entries[-1].confidence:
            self._entries.pop()
        if not self.full:
            insort(self._entries, _Entry(confidence, self._added, Card(result, name, truth).html()))
            self._added += 1

    def write(self, path: Path, total: int, notes: Sequence[str] = ()) -> None:
        """`total` counts the results that there are, and `notes` go above the cards."""
        if total > (count := len(self._entries)):
            which = ", the least confident" if self._by_confidence else ""
            notes = [*notes, f"Only {count:,} of the {total:,} captions are shown{which}."]
        ranked = list(enumerate(self._entries))
        if not self._by_confidence:
            ranked.sort(key=lambda pair: pair[1].number)
        page = render(
            "report.html",
            title=self._title,
            stylesheet=stylesheet(),
            notes=notes,
            by_confidence=self._by_confidence,
            cards=[(rank, entry.html) for rank, entry in ranked],
        )
        write_text(path, page.encode(errors="backslashreplace").decode())  # names need not be UTF-8
