"""The report: one HTML file that needs no other, and runs no script."""

from bisect import insort
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from markupsafe import Markup

from cvae_grounding.core.io.files import write_text
from cvae_grounding.core.samples import Mention
from cvae_grounding.outputs.plotting.card import Card, render
from cvae_grounding.outputs.result import Result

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

    @property
    def has_room(self) -> bool:
        """Whether a further result may yet be shown."""
        return self._by_confidence or not self.full

    def add(self, name: str, result: Result, truth: Sequence[Mention] = ()) -> None:
        confidence = min((word.confidence for word in result.words), default=1.0)
        while self._by_confidence and self.full and confidence < self._entries[-1].confidence:
            self._entries.pop()
        if not self.full:
            insort(self._entries, _Entry(confidence, self._added, Card(result, name, truth).html()))
            self._added += 1

    def write(self, path: Path, total: int, notes: Sequence[str] = ()) -> None:
        """`total` counts all results, shown or not, and `notes` go above the cards."""
        by_confidence, cards = self._by_confidence, list(enumerate(self._entries))
        if total > len(cards):
            which = ", the least confident" if by_confidence else ""
            notes = [*notes, f"Only {len(cards):,} of the {total:,} captions are shown{which}."]
        if not by_confidence:
            cards.sort(key=lambda card: card[1].number)
        page = render(
            "report.html", title=self._title, notes=notes, by_confidence=by_confidence, cards=cards
        )
        write_page(path, page)


def write_page(path: Path, page: str) -> None:
    write_text(path, page.encode(errors="backslashreplace").decode())  # names need not be UTF-8
