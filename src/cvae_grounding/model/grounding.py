"""Which region a word is given."""

from dataclasses import dataclass
from typing import Literal

from torch import Tensor

from cvae_grounding.model.network import Alignments
from cvae_grounding.model.regions import normalise

_ATTRIBUTES = {
    "q": "q",
    "p": "prior",
    "posterior": "true_posterior",
    "detector": "detector_logit",
    "phrase": "q",  # for a phrase of which neither the detector nor the captions have said anything
}
"""Where `Alignments` has the scores for each choice of `by`."""


@dataclass(frozen=True)
class Grounding:
    """How a word's regions are ranked, and its box made from them. The defaults are the paper's.

    Attributes:
        by: The inference network `q`, the prior `p`, the true `posterior`, or the logit of the
            word's class in the untrained `detector`. These give a box to each word that names a
            class. `phrase` gives one to each noun phrase, whatever its noun. Not in the paper.
        class_weight: Add this much of the network's logit for the word's class. GVD-Grd is `p`
            with 1.
        area_weight: In choosing a single box, add this much of the log of its area.
        vote_overlap: Average that box with those that overlap it by more than this IoU, weighted
            by their probabilities. Null keeps the box as it is.
        group_margin: Give a plural or collective noun the box around its members: as many
            distinct regions as a numeral says, or else those within this margin of the best
            log-probability. Null treats it like any other word.
    """

    by: Literal["q", "p", "posterior", "detector", "phrase"] = "q"
    class_weight: float = 0.0
    area_weight: float = 0.0
    vote_overlap: float | None = None
    group_margin: float | None = None

    def __post_init__(self) -> None:
        if (self.group_margin or 0) < 0 or not 0 <= (self.vote_overlap or 0) <= 1:
            raise ValueError(
                "`group_margin` must not be negative, and `vote_overlap` lie in [0, 1]"
            )

    def __call__(self, alignments: Alignments) -> Tensor:
        """(K, M) log-probabilities, to which the rules about boxes are then applied."""
        scores = getattr(alignments, _ATTRIBUTES[self.by])
        if self.class_weight:
            scores = scores + self.class_weight * alignments.class_logit
        return normalise(scores, alignments.mask)
