"""Pictures with their boxes, above a caption whose words have the boxes' colours."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.samples import Box
from cvae_grounding.io.files import replacing
from cvae_grounding.plotting.frames import fit
from cvae_grounding.plotting.grounded import GroundedPicture
from cvae_grounding.plotting.style import boxes_on, colour, fractions

# Pillow's shapes have jagged edges, so all is drawn at twice the size, and then reduced.
_ZOOM = 2
_GAP = 24
_INK = "#212529"
_MOST_FRAMES = 4
_MOST_LINES = 8
_MOST_LETTERS = 40  # of a longer phrase the end is kept, where its noun is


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


def save(picture: Image.Image, path: Path) -> None:
    """Write a picture in the format that the path's extension names."""
    kind = Image.registered_extensions().get(path.suffix.lower())
    if kind not in Image.SAVE:
        raise InputError(f"{path}: not the name of a picture. End it in .png or .jpg.")
    with replacing(path) as scratch:
        picture.save(scratch, kind, **({"quality": 90, "subsampling": 0} if kind == "JPEG" else {}))


def _own_frames(result: GroundedPicture) -> list[int]:
    return list(dict.fromkeys(word.frame for word in result.words)) or [0]


def _tile(
    result: GroundedPicture, frames: list[int], within: tuple[int, int], text: int
) -> Image.Image:
    panels = [_panel(result, frame, frames, fit(result.size, within), text) for frame in frames]
    pictures = _arrange(panels, 2)
    return _arrange([pictures, _caption(result, max(pictures.width, 640), text)], 1, gap=text // 3)


def _panel(
    result: GroundedPicture, frame: int, shown: list[int], size: tuple[int, int], text: int
) -> Image.Image:
    """A word is drawn on its own frame, or by its track on the first if that is not shown."""
    panel = result.pictures.picture(frame, size)
    pen, line, tags = ImageDraw.Draw(panel), max(4, text // 7), _Tags(panel, text * 5 // 6)
    drawn: Counter[Box] = Counter()
    for rank, word in enumerate(result.words):
        if frame != (word.frame if word.frame in shown else shown[0]):
            continue
        for member, box in enumerate(boxes_on(word, frame)):
            x1, y1, x2, y2 = fractions(box, result.size)
            left, top, right, bottom = x1 * size[0], y1 * size[1], x2 * size[0], y2 * size[1]
            # Words that share a box get one outline inside the other.
            inset = min(drawn[box] * line, (right - left) // 3, (bottom - top) // 3)
            drawn[box] += 1
            edges = left + inset, top + inset, right - inset, bottom - inset
            pen.rectangle(edges, outline=colour(rank), width=line // 2 if member else line)
            if not member:
                tags.add(result.spelling(word), left, top, colour(rank))
    if result.frames.any():
        tags.add(result.pictures.name(frame), size[0], 2 * size[1], _INK)
    tags.draw()
    return panel


class _Tags:
    """Labels above their boxes: inside the picture, over all boxes, and clear of each other."""

    def __init__(self, panel: Image.Image, text: int) -> None:
        self._panel, self._font, self._height = panel, ImageFont.load_default(text), text * 4 // 3
        self._placed: list[tuple[float, float, float, str, str]] = []

    def add(self, label: str, x: float, bottom: float, fill: str) -> None:
        label, height = _drawable(label), self._height
        width = self._font.getlength(label) + height / 2
        x = max(0, min(x, self._panel.width - width))
        y = max(0, min(bottom, self._panel.height) - height)
        for top, left, right, *_ in sorted(self._placed):
            if abs(top - y) < height and left < x + width and x < right:
                y = top + height
        self._placed.append((y, x, x + width, label, fill))

    def draw(self) -> None:
        pen, height = ImageDraw.Draw(self._panel), self._height
        for top, left, right, label, fill in self._placed:
            pen.rectangle((left, top, right, top + height), fill)
            pen.text((left + height / 4, top + height * 0.75), label, "white", self._font, "ls")


def _caption(result: GroundedPicture, width: int, text: int) -> Image.Image:
    font, line, pad = ImageFont.load_default(text), text * 8 // 5, text // 4
    fills = {word.position: colour(rank) for rank, word in enumerate(result.words)}
    sheet = Image.new("RGB", (width, line * _MOST_LINES), "white")
    pen, x, y = ImageDraw.Draw(sheet), 0.0, 0
    for position, piece in result.pieces().items():
        token, fill = _drawable(piece), fills.get(position)
        length = font.getlength(token) + (2 * pad if fill else 0)
        if x and x + length > width - text:
            if y + line == sheet.height:
                pen.text((x, y + text * 1.1), "...", _INK, font, "ls")
                break
            x, y = 0, y + line
        if fill:
            pen.rounded_rectangle((x, y + text * 0.1, x + length, y + text * 1.45), pad, fill)
        start = (x + pad if fill else x, y + text * 1.1)
        pen.text(start, token, "white" if fill else _INK, font, "ls")
        x += length + text * 0.28
    return sheet.crop((0, 0, width, y + line))


def _drawable(token: str) -> str:
    """Without accents, which Pillow's own font lacks, and short enough for a line."""
    letters = "".join(
        c for c in unicodedata.normalize("NFD", token) if not unicodedata.combining(c)
    )
    return letters if len(letters) <= _MOST_LETTERS else f"...{letters[3 - _MOST_LETTERS :]}"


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
