"""What there is to draw."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from cvae_grounding.core.predictions import GroundedWord
from cvae_grounding.plotting.frames import Frames
from cvae_grounding.text.english import start_of


@dataclass(frozen=True, eq=False, repr=False)
class GroundedPicture:
    """A caption of T tokens, grounded in the M regions of a picture or segment.

    Attributes:
        tokens: The caption.
        words: Those that name a class, each with its box.
        size: Width and height of the picture that all boxes refer to.
        boxes: (M, 4) the regions' boxes.
        frames: (M,) the regions' frames; 0 in a picture.
        distributions: (T, M) probabilities under the prior `p`, under `q`, under the true
            `posterior`, and under the `rule` that chose the boxes.
        pictures: What each frame shows.
    """

    tokens: tuple[str, ...]
    words: tuple[GroundedWord, ...]
    size: tuple[int, int]
    boxes: np.ndarray
    frames: np.ndarray
    distributions: Mapping[str, np.ndarray]
    pictures: Frames

    def spelling(self, word: GroundedWord) -> str:
        """The word as the caption has it; of a class such as "traffic light", all its words."""
        start = start_of(word.label, self.tokens, word.position)
        return " ".join(self.tokens[start : word.position + 1])

    def pieces(self) -> dict[int, str]:
        """The caption by position, with the words of such a class joined at the last of them."""
        pieces = dict(enumerate(self.tokens))
        for word in self.words:
            for position in range(start_of(word.label, self.tokens, word.position), word.position):
                pieces.pop(position, None)
        pieces |= {word.position: self.spelling(word) for word in self.words}
        return dict(sorted(pieces.items()))
