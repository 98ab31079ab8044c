"""The report: one HTML file that needs no other, and runs no script."""

from collections.abc import Sequence
from pathlib import Path

from markupsafe import Markup

from cvae_grounding.core.samples import Mention
from cvae_grounding.io.files import write_text
from cvae_grounding.plotting.card import Card, stylesheet
from cvae_grounding.plotting.grounded import GroundedPicture
from cvae_grounding.plotting.templates import render

MOST_CARDS = 200
MOST_BYTES = 20_000_000


class Report:
    """Takes results until it is full, so that a browser can open it whatever the input's size."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._cards: list[Markup] = []

    @property
    def full(self) -> bool:
        return len(self._cards) >= MOST_CARDS or sum(map(len, self._cards)) >= MOST_BYTES

    def add(self, name: str, result: GroundedPicture, truth: Sequence[Mention] = ()) -> None:
        if not self.full:
            self._cards.append(Card(result, name, truth).html())

    def write(self, path: Path, total: int, notes: Sequence[str] = ()) -> None:
        """`total` counts the results that there are, and `notes` go above the cards."""
        if total > len(self._cards):
            notes = [*notes, f"Only {len(self._cards):,} of the {total:,} captions are shown."]
        page = render(
            "report.html",
            title=self._title,
            stylesheet=stylesheet(),
            notes=notes,
            cards=self._cards,
        )
        write_text(path, page.encode(errors="backslashreplace").decode())  # names need not be UTF-8
