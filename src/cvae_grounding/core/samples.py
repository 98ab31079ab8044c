"""Captions and their true boxes, in one form for every dataset."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cvae_grounding.core.arrays import to_array
from cvae_grounding.core.timing import Instant

Box = tuple[float, float, float, float]
"""x1, y1, x2, y2 in 0-based pixels, both ends included."""


class Which(NamedTuple):
    """Which of several things of one kind is meant: the first in an order, or a later one.

    The first five give the order, as weights on what they name. "Top left" is -1 on the first two.

    Attributes:
        rank: How many come before it: 1 for "the second from the left".
        force: From 0 to 1, how surely the words compare: less for "small" than for "smaller".
    """

    right: float = 0.0
    low: float = 0.0
    central: float = 0.0
    large: float = 0.0
    tall: float = 0.0
    rank: int = 0
    force: float = 1.0


class Instances(NamedTuple):
    """The N true boxes of a picture that is labelled in full.

    Attributes:
        classes: (N,) indices into a list of classes.
        edges: (N, 4) left, top, right and bottom, as fractions of the picture.
        is_crowd: (N,) whether a box is around many things that have no boxes of their own.
    """

    classes: np.ndarray
    edges: np.ndarray
    is_crowd: np.ndarray


@dataclass(frozen=True, slots=True)
class Mention:
    """A word to be grounded. Only evaluation reads mentions; training never does.

    Attributes:
        position: The word's index among the sentence's tokens.
        label: Its class.
        boxes: Its true boxes. Empty where they are withheld.
        frames: The frame of each box. The default is 0, as in a picture.
        start: The first token of its phrase, where the annotation names more than the word.
        instants: For each box, its moment if a captions file gave that in place of its frame.
    """

    position: int
    label: str
    boxes: tuple[Box, ...] = ()
    frames: tuple[int, ...] = ()
    start: int | None = field(default=None, compare=False)
    instants: tuple[Instant | None, ...] = field(default=(), compare=False, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.boxes, tuple):  # a list, an array or a tensor
            object.__setattr__(self, "boxes", tuple(map(tuple, to_array(self.boxes).tolist())))
        if self.boxes and not len(self.frames):
            object.__setattr__(self, "frames", (0,) * len(self.boxes))


@dataclass(frozen=True, slots=True)
class GivenPhrase:
    """A phrase that the user or the annotations have marked. Training never reads one.

    Attributes:
        start: Its first token.
        end: One past its last token.
        boxes: Its true boxes, if it has any.
        frames: The frame of each box.
        span: Its characters in the caption's text, if it was given by those.
        instants: As in a `Mention`.
    """

    start: int
    end: int
    boxes: tuple[Box, ...] = ()
    frames: tuple[int, ...] = ()
    span: tuple[int, int] | None = None
    instants: tuple[Instant | None, ...] = field(default=(), compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Sentence:
    """A caption as tokens, with the words to be grounded when it is scored.

    Two are equal if their tokens and mentions are.

    Attributes:
        text: The caption as it was written, where that is known.
        phrases: The phrases to ground. The default is to find them.
    """

    tokens: tuple[str, ...]
    mentions: Sequence[Mention] = ()
    text: str = field(default="", compare=False)
    phrases: tuple[GivenPhrase, ...] | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class Sample:
    """A picture or a video segment with its captions, of which there may be none.

    Attributes:
        id: Its id among the features. A segment's is `<video>_segment_<two or more digits>`.
        sentences: Its captions.
        size: Width and height of the picture that the true boxes refer to, where it is known.
        span: A segment's start and end in seconds.
    """

    id: str
    sentences: tuple[Sentence, ...]
    size: tuple[int, int] | None = None
    span: tuple[float, float] | None = None
