"""Drawing boxes and their labels on a picture."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont

from cvae_grounding.core.samples import Box
from cvae_grounding.outputs.plotting.labels import LabelPlacer, shortened
from cvae_grounding.outputs.plotting.style import colour, doubt_mark, fractions

INK = "#212529"


class Mark(NamedTuple):
    """The `rank`th word of a caption, with its box and then any members of that."""

    text: str
    rank: int
    boxes: Sequence[Box]
    confidence: float


def draw_marks(
    picture: Image.Image, marks: Sequence[Mark], size: tuple[int, int], text: int, corner: str = ""
) -> None:
    """Doubtful boxes are dotted.

    Args:
        size: That of the picture that the boxes refer to.
        text: The height of a caption's letters, which labels and lines are scaled to.
        corner: A note for the bottom right corner.
    """
    pen, line, (width, height) = ImageDraw.Draw(picture), max(2, round(text / 7)), picture.size
    labels: list[tuple[str, Box, str]] = []
    if corner:
        labels.append((corner, (width, 2 * height, width, 2 * height), INK))
    drawn: Counter[Box] = Counter()
    for mark in marks:
        doubt, fill = doubt_mark(mark.confidence), colour(mark.rank)
        for member, box in enumerate(mark.boxes):
            x1, y1, x2, y2 = fractions(box, size)
            left, top, right, bottom = outer = x1 * width, y1 * height, x2 * width, y2 * height
            # Words that share a box get one outline inside the other.
            inset = min(drawn[box] * line, (right - left) // 3, (bottom - top) // 3)
            drawn[box] += 1
            edges = left + inset, top + inset, right - inset, bottom - inset
            _outline(pen, edges, fill, line // 2 if member else line, dotted=bool(doubt))
            if not member:
                labels.append((drawable(mark.text) + doubt, outer, fill))
    _draw_labels(picture, labels, text * 5 // 6)


def drawable(text: str) -> str:
    """Without accents, which Pillow's own font lacks, and short enough for a line."""
    letters = unicodedata.normalize("NFD", text)
    return shortened("".join(c for c in letters if not unicodedata.combining(c)))


def _outline(pen: ImageDraw.ImageDraw, edges: Box, fill: str, line: int, dotted: bool) -> None:
    if not dotted:
        pen.rectangle(edges, outline=fill, width=line)
        return
    left, top, right, bottom = map(round, edges)
    dots = [(x, y) for x in range(left, right, 2 * line) for y in (top, bottom - line)]
    dots += [(x, y) for y in range(top, bottom, 2 * line) for x in (left, right - line)]
    for x, y in dots:
        pen.rectangle((x, y, x + line - 1, y + line - 1), fill)


def _draw_labels(picture: Image.Image, labels: Sequence[tuple[str, Box, str]], text: int) -> None:
    pen, font, height = ImageDraw.Draw(picture), ImageFont.load_default(text), text * 4 // 3
    placer = LabelPlacer(picture.size, height)
    for label, box, fill in labels:
        if edges := placer.place(box, font.getlength(label) + height / 2):
            pen.rectangle(edges, fill)
            pen.text((edges[0] + height / 4, edges[1] + height * 0.75), label, "white", font, "ls")
