"""Predicted boxes, from a model or a submission file, as all scoring and drawing reads them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from cvae_grounding.core.arrays import to_array
from cvae_grounding.core.samples import Box

INSTANCE_CONFIDENCE = 0.25
"""The least confidence of a class's instance, by default. About there, F1 is highest."""


class Member(tuple[float, float, float, float]):
    """The box of one of a group's members. Its `confidence` is the chance that it is right."""

    confidence: float

    def __new__(cls, box: Box, confidence: float = 1.0) -> Self:
        member = super().__new__(cls, box)
        member.confidence = confidence
        return member


def confidence_of(box: Box, default: float) -> float:
    """A `Member`'s own confidence. A plain box has none."""
    return box.confidence if isinstance(box, Member) else default


class _Pair(NamedTuple):
    frame: int
    box: Box


class TrackPoint(_Pair):
    """Where a word is on one frame. It unpacks, and compares, as the pair of `frame` and `box`.

    Attributes:
        seconds: The frame's time in its video, if that is known.
        confidence: The chance that `box` is right.
        members: The boxes of a group's members that are in view, in the same order on each frame.
    """

    seconds: float | None
    confidence: float
    members: tuple[Box, ...]

    def __new__(
        cls,
        frame: int,
        box: Box,
        seconds: float | None = None,
        confidence: float = 1.0,
        members: tuple[Box, ...] = (),
    ) -> Self:
        point = super().__new__(cls, frame, box)
        point.seconds, point.confidence, point.members = seconds, confidence, members
        return point


@dataclass(frozen=True, slots=True)
class GroundedWord:
    """Where one word is. Boxes are in the pixels of the picture that the annotations refer to.

    Attributes:
        position: The word's index among the sentence's tokens.
        label: Its class.
        box: The best box in the picture, or in the whole segment.
        frame: The frame of `box`; 0 in a picture.
        probability: The probability of the best region.
        track: In a video, its box on each frame, as (frame, box). In a `Result` these are
            `TrackPoint`s, which follow one thing. In evaluation, each frame has its best box.
        members: For a word that names a group, the boxes that `box` encloses. In a `Result`, each
            has a `confidence` of its own.
        extent: The tokens `start:end` of the phrase whose noun it is, where a phrase was grounded.
        phrase: In a `Result`, that phrase, or else the word, as the caption spells it.
        span: In a `Result`, the characters `start:end` of `phrase` in the caption as written.
        confidence: The chance that `box` is right. Unlike `probability`, it falls for a thing that
            the picture lacks.
    """

    position: int
    label: str
    box: Box
    frame: int = 0
    probability: float = 1.0
    track: tuple[tuple[int, Box], ...] = ()
    members: tuple[Box, ...] = ()
    extent: tuple[int, int] | None = None
    phrase: str = ""
    span: tuple[int, int] | None = None
    confidence: float = 1.0

    def __post_init__(self) -> None:
        if not isinstance(self.box, tuple):  # another model's row of an array or a tensor
            object.__setattr__(self, "box", tuple(to_array(self.box).tolist()))


def points_of(word: GroundedWord) -> list[TrackPoint]:
    """The word's box on each frame that has one, in order. A picture is a track of one frame."""
    points = {word.frame: TrackPoint(word.frame, word.box, None, word.confidence, word.members)}
    for point in word.track:
        if isinstance(point, TrackPoint):
            points[point.frame] = point
        else:
            points.setdefault(point[0], TrackPoint(*point, confidence=word.confidence))
    return sorted(points.values())


@dataclass(frozen=True, slots=True)
class GroundedSentence:
    """A caption's tokens, and those of its words that have a box. `Result` extends it."""

    tokens: tuple[str, ...]
    words: tuple[GroundedWord, ...] = ()

    @property
    def text(self) -> str:
        return " ".join(self.tokens)


Predictions = Mapping[str, Sequence[GroundedSentence]]
"""By sample id: one sentence for each given caption, or the single generated one."""


@dataclass(frozen=True)
class BatchPredictions:
    """What `Trainer.predict` gives for each batch. A metric's `update` takes either part.

    Attributes:
        given: By sample id, each of its own captions, grounded.
        generated: By sample id, a list of the one caption that the model wrote, grounded.
    """

    given: Predictions
    generated: Predictions

    def to(self, *args: object, **kwargs: object) -> Self:
        """Lightning moves predictions to the CPU with this. They hold no tensor."""
        return self
