"""The report: one HTML file that needs no other, and runs no script."""

from collections.abc import Sequence
from html import escape
from pathlib import Path

from cvae_grounding.core.samples import Mention
from cvae_grounding.io.files import write_text
from cvae_grounding.plotting.card import Card, stylesheet
from cvae_grounding.plotting.grounded import GroundedPicture

MOST_CARDS = 200
MOST_BYTES = 20_000_000

_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
body {{ max-width: 1100px; margin: 24px auto; padding: 0 16px; overflow-wrap: anywhere;
  background: #f8f9fa; color: #212529; font: 15px/1.5 system-ui, sans-serif; }}
h1 {{ font-size: 22px; }}
</style>
{stylesheet}
</head>
<body>
<h1>{title}</h1>
{notes}
{cards}
</body>
</html>
"""


class Report:
    """Takes results until it is full, so that a browser can open it whatever the input's size."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._cards: list[str] = []

    @property
    def full(self) -> bool:
        return len(self._cards) >= MOST_CARDS or sum(map(len, self._cards)) >= MOST_BYTES

    def add(self, name: str, result: GroundedPicture, truth: Sequence[Mention] = ()) -> None:
        if not self.full:
            self._cards.append(Card(result, name, truth).html())

    def write(self, path: Path, total: int, notes: Sequence[str] = ()) -> None:
        """`total` counts the results that there are, and `notes` go above the cards."""
        notes = ["Point at a word, or reach it with the Tab key, to light its box.", *notes]
        if total > len(self._cards):
            notes.append(f"Only {len(self._cards):,} of the {total:,} captions are shown.")
        page = _PAGE.format(
            title=escape(self._title),
            stylesheet=stylesheet(),
            notes="\n".join(f"<p>{escape(note)}</p>" for note in notes),
            cards="\n".join(self._cards),
        )
        write_text(path, page.encode(errors="backslashreplace").decode())  # names need not be UTF-8
