"""Which region a word is given."""

from dataclasses import dataclass
from typing import Literal

from torch import Tensor

from cvae_grounding.model.network import Reading
from cvae_grounding.model.regions import normalise


@dataclass(frozen=True)
class Grounding:
    """How a word's regions are ranked. The defaults are the paper's.

    Attributes:
        by: The inference network `q`, the prior `p`, the true `posterior`, or the logit of the
            word's class in the untrained `detector`.
        class_weight: Add this much of the network's logit for the word's class. GVD-Grd is `p`
            with 1.
        prior_weight: Add this much of the prior's log-probability.
        area_weight: Add this much of the log of the box's area.
    """

    by: Literal["q", "p", "posterior", "detector"] = "q"
    class_weight: float = 0.0
    prior_weight: float = 0.0
    area_weight: float = 0.0

    def __call__(self, reading: Reading) -> Tensor:
        """(K, M) log-probabilities."""
        source = {
            "q": "q",
            "p": "prior",
            "posterior": "true_posterior",
            "detector": "detector_logit",
        }
        scores = getattr(reading, source[self.by])
        if self.class_weight:
            scores = scores + self.class_weight * reading.class_logit
        if self.prior_weight:
            scores = scores + self.prior_weight * reading.prior
        if self.area_weight:
            boxes = reading.scene.boxes
            areas = (boxes[..., 2:] - boxes[..., :2]).clamp_min(1e-3).prod(-1)
            scores = scores + self.area_weight * areas.log()[reading.captions.owner]
        return normalise(scores, reading.mask)
