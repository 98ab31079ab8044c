"""The settings by which a word or phrase gets its box."""

from dataclasses import dataclass
from typing import Literal

SAME_MEMBER = 0.3  # regions with a greater IoU than this show the same member of a group
NESTED = 0.8  # a box of which more than this share lies within another is a part of that
VOTE_OVERLAP, GROUP_MARGIN = 0.35, 0.8


@dataclass(frozen=True)
class Grounding:
    """How a word's regions are ranked, and its box made from them. The defaults are the paper's.

    Attributes:
        by: The inference network `q`, the prior `p`, the true `posterior`, or the logit of the
            word's class in the untrained `detector`. These give a box to each word that names a
            class. `phrase`, which is not in the paper, has q give one to each noun phrase.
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


BY_PHRASE = Grounding("phrase", vote_overlap=VOTE_OVERLAP, group_margin=GROUP_MARGIN)
"""That of `own-data.yaml`. It favours no size: q learns which sizes a phrase takes."""
