"""Pictures with their boxes, above a caption whose words have the boxes' colours."""

from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

from cvae_grounding.outputs.plotting.frames import fit
from cvae_grounding.outputs.plotting.grounded import GroundedPicture
from cvae_grounding.outputs.plotting.marks import INK, Mark, draw_marks, drawable
from cvae_grounding.outputs.plotting.style import boxes_on, colour

# Pillow's shapes have jagged edges, so all is drawn at twice the size, and then reduced.
_ZOOM = 2
_GAP = 24
_MOST_FRAMES = 4
_MOST_LINES = 8


def draw(result: GroundedPicture) -> Image.Image:
    """One result. Of a video, the first few frames that hold a word's best box."""
    frames = sorted(_own_frames(result)[:_MOST_FRAMES])
    side = min(max(*result.size, 480), 960) if len(frames) == 1 else 480
    tile = _tile(result, frames, (side * _ZOOM, side * _ZOOM), text=max(34, side // 16))
    return _arrange([tile], 1, margin=_GAP).reduce(_ZOOM)


def draw_grid(results: Sequence[GroundedPicture]) -> Image.Image:
    """Several results, three in a row, each on one frame."""
    tiles = [_tile(result, _own_frames(result)[:1], (640, 480), text=28) for result in results]
    return _arrange(tiles, 3, margin=_GAP).reduce(_ZOOM)


def _own_frames(result: GroundedPicture) -> list[int]:
    return list(dict.fromkeys(word.frame for word in result.words)) or [0]


def _tile(
    result: GroundedPicture, frames: list[int], within: tuple[int, int], text: int
) -> Image.Image:
    panels = [_panel(result, frame, frames, fit(result.size, within), text) for frame in frames]
    pictures = _arrange(panels, 2)
    return _arrange(
        [pictures, draw_caption(result, max(pictures.width, 640), text)], 1, gap=text // 3
    )


def _panel(
    result: GroundedPicture, frame: int, shown: list[int], size: tuple[int, int], text: int
) -> Image.Image:
    """A word is drawn on its own frame, or by its track on the first if that is not shown."""
    marks = [
        Mark(result.spelling(word), rank, boxes_on(word, frame), word.confidence)
        for rank, word in enumerate(result.words)
        if frame == (word.frame if word.frame in shown else shown[0])
    ]
    panel = result.pictures.picture(frame, size)
    corner = result.pictures.name(frame) if result.frames.any() else ""
    draw_marks(panel, marks, result.size, text, corner)
    return panel


def draw_caption(result: GroundedPicture, width: int, text: int, first: int = 0) -> Image.Image:
    """In letters `text` high. Its first word with a box has the colour of rank `first`."""
    font, line, pad = ImageFont.load_default(text), text * 8 // 5, text // 4
    fills = {word.position: colour(rank) for rank, word in enumerate(result.words, first)}
    sheet = Image.new("RGB", (width, line * _MOST_LINES), "white")
    pen, x, y = ImageDraw.Draw(sheet), 0.0, 0
    for position, piece in result.pieces().items():
        token, fill = drawable(piece), fills.get(position)
        length = font.getlength(token) + (2 * pad if fill else 0)
        if x and x + length > width - text:
            if y + line == sheet.height:
                pen.text((x, y + text * 1.1), "...", INK, font, "ls")
                break
            x, y = 0, y + line
        if fill:
            pen.rounded_rectangle((x, y + text * 0.1, x + length, y + text * 1.45), pad, fill)
        start = (x + pad if fill else x, y + text * 1.1)
        pen.text(start, token, "white" if fill else INK, font, "ls")
        x += length + text * 0.28
    return sheet.crop((0, 0, width, y + line))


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
