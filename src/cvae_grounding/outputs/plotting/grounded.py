"""What there is to draw."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from cvae_grounding.core.predictions import GroundedWord
from cvae_grounding.outputs.plotting.frames import Frames
from cvae_grounding.outputs.spelling import extent_of


@dataclass(frozen=True, eq=False, repr=False)
class GroundedPicture:
    """A caption of T tokens, grounded in the M regions of a picture or segment.

    Attributes:
        tokens: The caption.
        words: The nouns of its phrases, or the words that name a class, each with its box.
        size: Width and height of the picture that all boxes refer to.
        boxes: (M, 4) the regions' boxes.
        frames: (M,) the regions' frames; 0 in a picture.
        distributions: (T, M) probabilities under the prior `p`, under `q`, under the true
            `posterior`, and under the `rule` that chose the boxes. An untrained model has only
            the last.
        pictures: What each frame shows.
        written: The caption as it was given, to which each word's `span` refers.
    """

    tokens: tuple[str, ...]
    words: tuple[GroundedWord, ...]
    size: tuple[int, int]
    boxes: np.ndarray
    frames: np.ndarray
    distributions: Mapping[str, np.ndarray]
    pictures: Frames
    written: str = ""

    def spelling(self, word: GroundedWord) -> str:
        """The tokens of the word's phrase, or of a class such as "traffic light"."""
        return " ".join(self.tokens[slice(*extent_of(word, self.tokens))])

    def pieces(self) -> dict[int, str]:
        """The caption by position, with the tokens of each phrase joined at its noun."""
        pieces = dict(enumerate(self.tokens))
        for word in self.words:
            for position in range(*extent_of(word, self.tokens)):
                pieces.pop(position, None)
        pieces |= {word.position: self.spelling(word) for word in self.words}
        return dict(sorted(pieces.items()))
