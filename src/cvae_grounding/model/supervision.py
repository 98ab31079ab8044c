"""The loss by which q learns from true boxes, for a user who has given some. Not in the paper."""

import torch
from torch import Tensor
from torch.nn import functional

from cvae_grounding.core.batch import Boxed, Visual
from cvae_grounding.model.geometry import overlaps
from cvae_grounding.model.grounding import NESTED
from cvae_grounding.model.posterior import PhraseScores

# All were chosen on the val splits of NWPU VHR-10 and m2cai16.
_GAIN, _OFFSET = 1.4, 1.5  # from a score on the detector's scale to the log-odds that are taught
_WRONG_BELOW, _RIGHT_ABOVE = 0.3, 0.7  # the IoUs between which a region's target rises from 0 to 1
_SCORE_WEIGHT, _MISFIT_WEIGHT = 0.35, 6.0
_CLUTTER = 0.4


def with_clutter(visual: Visual) -> Visual:
    """With part of a random region added to each, so that few boxes are not learnt by heart."""
    regions, real = visual.regions.float(), visual.regions[visual.mask].float()
    others = real[torch.randint(len(real), visual.mask.shape, device=real.device)]
    return visual._replace(regions=regions + _CLUTTER * (others - real.mean(0)))


def instance_loss(scores: PhraseScores, boxed: Boxed) -> Tensor:
    """Summed over classes and regions: a focal loss on the score, and the misfit of the box.

    A region should score highly as far as its adjusted box fits an instance. One that lies in a
    crowd, whose members have no boxes, is left out.
    """
    assert boxed.captions.queries is not None
    visual, owner = boxed.visual, boxed.captions.queries.owner
    last_pixel = visual.boxes.new_tensor([0, 0, 1, 1])
    boxes = ((visual.boxes + last_pixel) / visual.sizes.repeat(1, 2)[:, None])[owner]  # (P, M, 4)
    pairs = overlaps(boxes, boxed.edges)
    fit, nearest = (pairs[..., 0] * ~boxed.is_crowd[:, None]).max(-1)
    in_crowd = ((pairs[..., 1] > NESTED) & boxed.is_crowd[:, None]).any(-1) & (fit < _WRONG_BELOW)

    shifts = 0 if scores.shifts is None else scores.shifts
    moved = boxes + shifts * (boxes[..., 2:] - boxes[..., :2]).repeat(1, 1, 2)
    true = boxed.edges.gather(1, nearest[..., None].expand_as(boxes))
    moved_fit = overlaps(moved[..., None, :], true[..., None, :])[..., 0, 0, 0] * (fit > 0)
    # An IoU of 0 has no slope, so a box that was moved too far is drawn back by its distance.
    astray = (moved_fit == 0) * (moved - true).abs().sum(-1)
    misfit = (fit - _WRONG_BELOW).relu() * (1 - moved_fit + astray)

    targets = ((moved_fit.detach() - _WRONG_BELOW) / (_RIGHT_ABOVE - _WRONG_BELOW)).clamp(0, 1)
    logits = _GAIN * scores.total + _OFFSET
    focus = (logits.detach().sigmoid() - targets).square() * ~in_crowd
    errors = focus * functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    costs = _SCORE_WEIGHT * errors + _MISFIT_WEIGHT * misfit
    return boxed.weight * costs[visual.mask[owner]].sum()
