"""Drawn scenes of coloured shapes, with captions, true boxes and region features.

A caption names some of the shapes in random order, each before its colour. So nothing before a
noun tells which shape it will be: attention can only guess, while q knows the word and can learn.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from cvae_grounding.features.sample import Features

SIZE = (240, 160)
_COLUMNS, _ROWS, _CELL = 3, 2, 80
_THUMBNAIL = (8, 8)
_SMOOTHING = 3  # shapes are drawn this much larger, then shrunk

_COLOURS = {
    "red": (222, 60, 50),
    "green": (50, 160, 80),
    "blue": (50, 100, 220),
    "yellow": (235, 190, 30),
    "purple": (150, 70, 190),
    "black": (45, 45, 50),
}
_BACKGROUND = (245, 243, 238)


def _polygon(corners: int, inner: float = 1.0) -> list[tuple[float, float]]:
    """Corners on the unit circle, every second one drawn in to the radius `inner`."""
    angles = [2 * math.pi * corner / corners for corner in range(corners)]
    radii = [inner if corner % 2 else 1.0 for corner in range(corners)]
    return [(r * math.sin(a), -r * math.cos(a)) for r, a in zip(radii, angles, strict=True)]


_ARM = [(-1, -0.3), (-0.3, -0.3), (-0.3, -1), (0.3, -1), (0.3, -0.3), (1, -0.3)]
SHAPES = {
    "circle": _polygon(40),
    "square": [(-1, -1), (1, -1), (1, 1), (-1, 1)],
    "triangle": [(0, -1), (1, 1), (-1, 1)],
    "diamond": _polygon(4),
    "star": _polygon(10, inner=0.42),
    "cross": _ARM + [(-x, -y) for x, y in _ARM],
    "flag": [(-1, -1), (1, -0.5), (-0.7, 0.1), (-0.7, 1), (-1, 1)],
    "house": [(0, -1), (1, 0), (0.7, 0), (0.7, 1), (-0.7, 1), (-0.7, 0), (-1, 0)],
}
"""Each shape's outline, within the square from (−1, −1) to (1, 1)."""


@dataclass(frozen=True)
class Drawing:
    """A picture, or a video of a few frames.

    Attributes:
        captions: Rows of a captions file, without their id and split.
    """

    frames: list[Image.Image]
    features: Features
    captions: list[dict[str, Any]]


def draw_scene(generator: np.random.Generator, frame_count: int) -> Drawing:
    """Four shapes, which change places from frame to frame, and two empty regions."""
    shapes = generator.choice(list(SHAPES), 4, replace=False).tolist()
    colours = generator.choice(list(_COLOURS), len(shapes)).tolist()
    frames, boxes = zip(
        *(_draw_frame(generator, shapes, colours) for _ in range(frame_count)), strict=True
    )
    captions = []
    for _ in range(3):
        named = generator.permutation(len(shapes))[:2].tolist()
        shown = generator.integers(frame_count, size=len(named)).tolist()
        captions.append(
            {
                "caption": " and ".join(f"a {shapes[n]} in {colours[n]}" for n in named),
                "boxes": [
                    {"word": shapes[n], "box": boxes[frame][n].tolist(), "frame": frame}
                    for n, frame in zip(named, shown, strict=True)
                ],
            }
        )
    proposals = [generator.permutation(b + generator.integers(-1, 2, b.shape)) for b in boxes]
    return Drawing(list(frames), _features(frames, proposals), captions)


def _draw_frame(
    generator: np.random.Generator, shapes: list[str], colours: list[str]
) -> tuple[Image.Image, np.ndarray]:
    """The picture, and a box in each cell: the shapes' first, then the empty ones."""
    cells = generator.permutation(_COLUMNS * _ROWS)
    centres = (np.stack([cells % _COLUMNS, cells // _COLUMNS], 1) + 0.5) * _CELL
    centres += generator.integers(-8, 9, centres.shape)
    radii = generator.integers(18, 29, (len(cells), 1))
    picture = Image.new("RGB", (SIZE[0] * _SMOOTHING, SIZE[1] * _SMOOTHING), _BACKGROUND)
    for shape, colour, centre, radius in zip(shapes, colours, centres, radii, strict=False):
        outline = _SMOOTHING * (centre + radius * np.array(SHAPES[shape]))
        ImageDraw.Draw(picture).polygon(outline.flatten().tolist(), fill=_COLOURS[colour])
    return picture.reduce(_SMOOTHING), np.concatenate([centres - radii, centres + radii], 1)


def _features(frames: tuple[Image.Image, ...], proposals: list[np.ndarray]) -> Features:
    regions = [
        _describe(frame.crop(box.tolist()))
        for frame, boxes in zip(frames, proposals, strict=True)
        for box in boxes
    ]
    video = len(frames) > 1
    return Features(
        size=SIZE,
        boxes=np.concatenate(proposals).astype(np.float32),
        regions=np.stack(regions),
        grid=np.stack([_describe(frame) for frame in frames]) if video else None,
        frames=np.repeat(np.arange(len(frames)), _COLUMNS * _ROWS) if video else None,
        frame_count=len(frames),
    )


def _describe(picture: Image.Image) -> np.ndarray:
    """A region's feature, from its pixels: a coarse silhouette, and its strongest colour."""
    pixels = np.asarray(picture.resize(_THUMBNAIL, Image.Resampling.BOX), np.float32).reshape(-1, 3)
    ink = np.abs(pixels - _BACKGROUND).sum(1)
    return np.concatenate(
        [ink / max(ink.max(), 1), pixels[ink.argmax()] / 32 - 4], dtype=np.float32
    )
