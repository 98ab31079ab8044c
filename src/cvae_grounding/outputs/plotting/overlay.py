"""Pictures with their boxes, above a caption whose words have the boxes' colours."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from PIL import Image, ImageDraw, ImageFont

from cvae_grounding.outputs.plotting import style
from cvae_grounding.outputs.plotting.frames import fit
from cvae_grounding.outputs.plotting.style import INK, Mark

if TYPE_CHECKING:
    from cvae_grounding.outputs.result import Result

# Pillow's shapes have jagged edges, so all is drawn at twice the size, and then reduced.
_ZOOM = 2
_GAP = 24
_MOST_FRAMES = 4
_MOST_LINES = 8


def draw(result: "Result") -> Image.Image:
    """One result. Of a video, the first few frames that hold a word's best box."""
    frames = _best_frames(result, _MOST_FRAMES)
    side = min(max(*result.size, 480), 960) if len(frames) == 1 else 480
    tile = _tile(result, frames, (side * _ZOOM, side * _ZOOM), font_size=max(34, side // 16))
    return _arrange([tile], 1, margin=_GAP).reduce(_ZOOM)


def draw_grid(results: Sequence["Result"]) -> Image.Image:
    """Several results, three in a row, each on one frame."""
    tiles = [_tile(result, _best_frames(result, 1), (640, 480), font_size=28) for result in results]
    return _arrange(tiles, 3, margin=_GAP).reduce(_ZOOM)


def draw_marks(picture: Image.Image, marks: Sequence[Mark], font_size: int) -> None:
    """Draw boxes and labels in proportion to the caption's `font_size`."""
    pen, line = ImageDraw.Draw(picture), max(2, round(font_size / 7))
    drawn: Counter[tuple[float, ...]] = Counter()
    for mark in (mark for mark in marks if mark.kind != "note"):
        left, top, right, bottom = (e * picture.size[n % 2] for n, e in enumerate(mark.edges))
        # Words that share a box get one outline inside the other.
        inset = min(drawn[mark.edges] * line, (right - left) // 3, (bottom - top) // 3)
        drawn[mark.edges] += 1
        edges = left + inset, top + inset, right - inset, bottom - inset
        _outline(pen, edges, mark, line // 2 if mark.kind == "member" else line)
    label_size = font_size * 5 // 6
    font, height = ImageFont.load_default(label_size), label_size * 4 // 3
    marks = [mark._replace(label=_without_accents(mark.label)) for mark in marks]
    labels = style.place_labels(
        marks, picture.size, height, lambda s: font.getlength(s) + height / 2
    )
    for mark, edges in labels:
        pen.rectangle(edges, mark.colour)
        pen.text((edges[0] + height / 4, edges[1] + height * 0.75), mark.label, "white", font, "ls")


def draw_caption(result: "Result", width: int, font_size: int, first_rank: int = 0) -> Image.Image:
    """The caption, wrapped to `width`. Its first grounded word has the colour of `first_rank`."""
    font, line, pad = ImageFont.load_default(font_size), font_size * 8 // 5, font_size // 4
    fills = {w.position: style.colour(n) for n, (w, *_) in enumerate(result.groups(), first_rank)}
    sheet = Image.new("RGB", (width, line * _MOST_LINES), "white")
    pen, x, y = ImageDraw.Draw(sheet), 0.0, 0
    for position, piece in result.pieces().items():
        text, fill = style.shortened(_without_accents(piece)), fills.get(position)
        length = font.getlength(text) + (2 * pad if fill else 0)
        if x and x + length > width - font_size:
            if y + line == sheet.height:
                pen.text((x, y + font_size * 1.1), "...", INK, font, "ls")
                break
            x, y = 0, y + line
        if fill:
            edges = x, y + font_size * 0.1, x + length, y + font_size * 1.45
            pen.rounded_rectangle(edges, pad, fill)
        start = (x + pad if fill else x, y + font_size * 1.1)
        pen.text(start, text, "white" if fill else INK, font, "ls")
        x += length + font_size * 0.28
    return sheet.crop((0, 0, width, y + line))


def _best_frames(result: "Result", most: int) -> list[int]:
    return sorted(list(dict.fromkeys(word.frame for word in result.words))[:most]) or [0]


def _tile(
    result: "Result", frames: list[int], within: tuple[int, int], font_size: int
) -> Image.Image:
    """Each word is drawn on every one of `frames` that shows it."""
    panels = [result.pictures.picture(frame, fit(result.size, within)) for frame in frames]
    for frame, panel in zip(frames, panels, strict=True):
        marks = [style.note(result.frame_name(frame))]
        for rank, word in ((n, w) for n, words in enumerate(result.groups()) for w in words):
            point = style.point_on(word, frame)
            marks += style.word_marks(result.spelling(word), rank, point, result.size)
        draw_marks(panel, marks, font_size)
    pictures = _arrange(panels, 2)
    caption = draw_caption(result, max(pictures.width, 640), font_size)
    return _arrange([pictures, caption], 1, gap=font_size // 3)


def _outline(pen: ImageDraw.ImageDraw, edges: Sequence[float], mark: Mark, line: int) -> None:
    """Solid, or dotted if the box is doubtful."""
    if not mark.doubtful:
        pen.rectangle(edges, outline=mark.colour, width=line)
        return
    left, top, right, bottom = map(round, edges)
    dots = [(x, y) for x in range(left, right, 2 * line) for y in (top, bottom - line)]
    dots += [(x, y) for y in range(top, bottom, 2 * line) for x in (left, right - line)]
    for x, y in dots:
        pen.rectangle((x, y, x + line - 1, y + line - 1), mark.colour)


def _without_accents(text: str) -> str:
    """Pillow's own font lacks them."""
    return "".join(c for c in unicodedata.normalize("NFD", text) if not unicodedata.combining(c))


def _arrange(
    parts: Sequence[Image.Image], columns: int, gap: int = _GAP, margin: int = 0
) -> Image.Image:
    rows = [parts[start : start + columns] for start in range(0, len(parts), columns)]
    step = max(part.width for part in parts) + gap
    heights = [max(part.height for part in row) + gap for row in rows]
    border = 2 * margin - gap
    sheet = Image.new("RGB", (len(rows[0]) * step + border, sum(heights) + border), "white")
    for number, row in enumerate(rows):
        for column, part in enumerate(row):
            sheet.paste(part, (margin + column * step, margin + sum(heights[:number])))
    return sheet
