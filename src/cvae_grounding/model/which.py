"""The part of q that reads "on the left", "the smaller" and "the second from the right".

Such words compare a thing with the others of its kind. A candidate suits "on the left" if no other
plain dog is to its left, and some other dog is to its right. Captions alone cannot teach this, as
they never say which dog is the wrong one, so nothing here is learnt.
"""

import torch
from torch import Tensor

from cvae_grounding.core.batch import SEVERAL
from cvae_grounding.model.geometry import log_area, overlaps
from cvae_grounding.model.refiner import Candidates

# All were chosen on the val phrases of `benchmarks/which.py`, without training.
_APART, _NESTED = 0.4, 0.9  # two things have less IoU than this, and share less of either box
_PLACE_STEP, _SIZE_STEP = 0.03, 0.1  # just plain differences: of the picture, and in log area
_SHARPNESS = 2.0  # of the step from a candidate that shows such a thing to one that does not
_SURE_RIVAL, _FAINT_RIVAL = 0.4, 1.0  # where that step is, in logits below the best candidate
_WRONG_RANK, _ALONE = 0.005, 0.3  # what is left of the chance of a candidate that is so
_FIRST, _ORDINAL = (
    (0.5, 1.5),
    (1.0, 1.0),
)  # the weights of its rank, and of having another behind it

_LONGEST_ROW = 8  # things that are counted ahead of a candidate


def which_scores(found: Candidates, which: Tensor, things: Tensor) -> Tensor:
    """(P, K) to add to the candidates' scores. It is 0 for a phrase that makes no comparison.

    Args:
        which: (P, 7) as in `Queries`.
        things: (P,) "the two dogs on the left" take the first two ranks.
    """
    order, rank, force = which[:, :-2], which[:, -2].long(), which[:, -1:]
    places = _measures(found.boxes) @ order[..., None].to(found.boxes.dtype)  # (P, K, 1)
    pairs = overlaps(found.boxes, found.boxes)
    is_other = (pairs[..., 0] <= _APART) & (pairs[..., 1:].amax(-1) < _NESTED)
    margins = (found.scores - found.scores[:, :1])[:, None]
    # [p, i, j] is the chance that j is another thing, and comes ahead of i.
    ahead = is_other * (places.mT - places).sigmoid()
    sure, maybe = (_is_plain(margins + step) for step in (_SURE_RIVAL, _FAINT_RIVAL))
    # Too many ahead must be plain to count against a candidate. Enough may be faint.
    allowed = rank + things.masked_fill(things == SEVERAL, _LONGEST_ROW // 2)
    has_rank = _row(ahead * maybe, rank) * (1 - _row(ahead * sure, allowed))
    company = (_ALONE + (ahead.mT * maybe).amax(-1)).log()
    # "The third" may well be the last, and says more by its rank.
    weights = has_rank.new_tensor([_FIRST, _ORDINAL])[rank.clamp_max(1), None]
    return force * (weights * torch.stack([(_WRONG_RANK + has_rank).log(), company], -1)).sum(-1)


def _row(ahead: Tensor, lengths: Tensor) -> Tensor:
    """(P, K) the chance of (P,) so many things ahead of each: a row is as sure as its weakest."""
    chances = torch.ones_like(ahead[..., 0])
    for length in range(_LONGEST_ROW):
        chances = ahead.minimum(chances[:, None]).amax(-1).where(lengths[:, None] > length, chances)
    return chances


def _is_plain(margins: Tensor) -> Tensor:
    return (_SHARPNESS * margins).sigmoid()


def _measures(boxes: Tensor) -> Tensor:
    """(P, K, 5) as `Which` names them, each in units of a just plain difference."""
    x, y = ((boxes[..., :2] + boxes[..., 2:]) / 2).unbind(-1)
    places = torch.stack([x, y, -(x - 0.5).abs()], -1) / _PLACE_STEP
    squares = boxes[..., [1, 1, 3, 3]]  # as wide as each box is tall
    sizes = torch.stack([log_area(boxes), log_area(squares)], -1) / _SIZE_STEP
    return torch.cat([places, sizes], -1)
