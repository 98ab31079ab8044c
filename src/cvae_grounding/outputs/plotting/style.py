"""What overlays and the report have in common."""

from cvae_grounding.core.predictions import DOUBTFUL_BELOW, GroundedWord, points_of
from cvae_grounding.core.samples import Box

_COLOURS = ("#d6336c", "#0b7f96", "#d9620b", "#6741d9", "#2b8a3e", "#1c64d6", "#9c6410", "#ae3ec9")


def colour(rank: int) -> str:
    """Of a caption's first, second, ... grounded word. White text can be read on each."""
    return _COLOURS[rank % len(_COLOURS)]


def doubt_mark(confidence: float) -> str:
    """What follows the label of a box: a question mark if it is doubtful."""
    return "?" if confidence < DOUBTFUL_BELOW else ""


def fractions(box: Box, size: tuple[int, int]) -> Box:
    """A box's outer edges as fractions of the picture, cut to fit it."""
    edges = box[0] / size[0], box[1] / size[1], (box[2] + 1) / size[0], (box[3] + 1) / size[1]
    x1, y1, x2, y2 = (min(max(float(edge), 0), 1) for edge in edges)
    return x1, y1, max(x1, x2), max(y1, y2)


def boxes_on(word: GroundedWord, frame: int) -> list[Box]:
    """The word's box on a frame, if it has one there, followed by a group's members."""
    if frame == word.frame:
        return [word.box, *word.members]
    return [box for own in points_of(word) if own.frame == frame for box in (own.box, *own.members)]
