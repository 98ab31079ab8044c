"""The part of q that weighs a caption's best candidates together, and adjusts their boxes.

It needs no true box. It is shown q's scores with noise added, and must recover the boxes that the
clean scores give. To do so it learns what such boxes usually are: their size, that many candidates
agree on them, and that a shirt lies within its wearer. The same knowledge then corrects the
detector's own noise.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from cvae_grounding.core.batch import NO_PHRASE, SEVERAL, Queries
from cvae_grounding.model.geometry import log_area, overlaps
from cvae_grounding.model.grounding import GROUP_MARGIN, NESTED, SAME_MEMBER, VOTE_OVERLAP
from cvae_grounding.model.regions import IMPOSSIBLE

CANDIDATES = 16
_WIDTH = 64
_RELATIONS = 4 * 4  # four measures of overlap, with its own candidates and with each partner's
_CUES = 5  # two of its score and size, and three of its phrase
_RELATION_SCALE = 3.0  # brings a share to about unit variance
_SHIFT_SCALE = 0.1
_DROPOUT = 0.4  # of its inputs, when very few true boxes teach it

_HIT, _HIT_SHARPNESS = 0.5, 10.0  # of the smooth step that says whether two boxes match
_MOST_TAUGHT = 6  # members of one phrase
_MISSING = 1.0  # a member that no candidate shows is this much less likely than the last, in logits
_LEAST_TARGET_IOU = 0.3
_BOX_LOSS_WEIGHT = 3.0
_TINY = 1e-9


class Candidates(NamedTuple):
    """Each phrase's K best regions within one frame."""

    scores: Tensor  # (P, K), falling; IMPOSSIBLE where the frame has fewer
    regions: Tensor  # (P, K) indices within its picture
    boxes: Tensor  # (P, K, 4)

    @classmethod
    def best(cls, scores: Tensor, allowed: Tensor, boxes: Tensor, owner: Tensor) -> Self:
        """From (P, M) scores, the (P, M) regions that are allowed, and (B, M, 4) boxes."""
        top, index = scores.masked_fill(~allowed, IMPOSSIBLE).topk(min(CANDIDATES, boxes.shape[1]))
        return cls(top, index, boxes[owner[:, None], index])

    @property
    def are_real(self) -> Tensor:
        return self.scores > IMPOSSIBLE / 2

    def added(self, more: Tensor, scores: Tensor) -> Tensor:
        """(P, M) `scores`, with (P, K) `more` for the candidates.

        Together they stay as likely as they were, beside the regions of other frames.
        """
        more = more - (self.scores.log_softmax(-1) + more).logsumexp(-1, keepdim=True)
        return scores.scatter_add(1, self.regions, more * self.are_real)


class Refiner(nn.Module):
    """An MLP over each candidate and its overlaps with the others. It starts at no effect."""

    def __init__(self, key_width: int) -> None:
        super().__init__()
        last = nn.Linear(_WIDTH, 5)
        nn.init.zeros_(last.weight)
        nn.init.zeros_(last.bias)
        first = nn.Linear(key_width + _RELATIONS + _CUES, _WIDTH)
        self.layers = nn.Sequential(first, nn.ReLU(), nn.Linear(_WIDTH, _WIDTH), nn.ReLU(), last)

    def forward(self, found: Candidates, keys: Tensor, queries: Queries) -> tuple[Tensor, Tensor]:
        """What to add to the scores (P, K), and to the boxes (P, K, 4) in their own sides.

        `keys` (B, M, ·) describe each region by itself.
        """
        scores, boxes, partners = found.scores.detach(), found.boxes, queries.partners
        chances, areas = scores.softmax(-1), log_area(boxes)
        others = torch.column_stack([torch.arange(len(boxes), device=boxes.device), partners])
        weights = chances[others] * (others != NO_PHRASE)[..., None]
        pairs = _with_hits(overlaps(boxes[:, None], boxes[others]))
        relations = torch.einsum("poijr,poj->pior", pairs, weights).flatten(2)
        cues = torch.broadcast_tensors(
            (scores - scores[:, :1]) * found.are_real,
            areas - (chances * areas).sum(1, keepdim=True),
            queries.things[:, None] == 1,
            queries.things[:, None] == SEVERAL,
            partners[:, :1] != NO_PHRASE,
        )
        inputs = keys[queries.owner[:, None], found.regions], _RELATION_SCALE * relations
        joined = torch.cat([*inputs, torch.stack(cues, -1)], -1)
        joined = nn.functional.dropout(joined, _DROPOUT * (1 - queries.reach), self.training)
        outputs = self.layers(joined) * found.are_real[..., None]
        return outputs[..., 0], _SHIFT_SCALE * outputs[..., 1:]


def members(found: Candidates, things: Tensor) -> tuple[Tensor, Tensor]:
    """The (P, N, 4) boxes of as many distinct things as each phrase names, and which are real.

    Each candidate in turn is taken as the first, and others join it greedily. The set that is
    likeliest in all wins. So a box around four courts loses to the four, as it leaves no room for
    three more. A plural without a number has at least two, and all within a margin of the best.
    """
    chances, pairs = found.scores.softmax(-1), _with_hits(overlaps(found.boxes, found.boxes))
    hits = (pairs[..., -1] @ chances[..., None])[..., 0].clamp_min(_TINY).log()  # (P, K)
    of_missing = hits.masked_fill(~found.are_real, 0).amin(1, keepdim=True) - _MISSING
    rows, starts = (torch.arange(length, device=hits.device) for length in hits.shape)
    apart = (pairs[..., 0] <= SAME_MEMBER) & (pairs[..., 1:3].amax(-1) < NESTED)
    apart = apart & found.are_real[:, None] & (starts[:, None] != starts)
    is_several = things[:, None] == SEVERAL
    wanted = things[:, None].masked_fill(is_several, 2)
    is_welcome = is_several & (found.scores >= found.scores[:, :1] - GROUP_MARGIN)

    free, totals = apart, hits.masked_fill(~found.are_real, IMPOSSIBLE)  # by first member
    chosen, are_real = [starts.expand_as(hits)], [found.are_real]
    for number in range(1, _MOST_TAUGHT):
        free = free & ((wanted > number) | is_welcome)[:, None]
        hit, best = hits[:, None].masked_fill(~free, IMPOSSIBLE).max(-1)
        totals = totals + (wanted > number) * hit.maximum(of_missing)
        chosen.append(best)
        are_real.append(free.any(-1))
        free = free & apart[rows[:, None], best]
    winner = rows, totals.argmax(1)
    with_members = pairs[rows[:, None], torch.stack(chosen, -1)[winner], :, 0]
    votes = chances[:, None] * (with_members > VOTE_OVERLAP)
    boxes = votes @ found.boxes / (votes.sum(-1, keepdim=True) + _TINY)
    return boxes, torch.stack(are_real, -1)[winner]


def box_loss(found: Candidates, shifts: Tensor, targets: Tensor, are_real: Tensor) -> Tensor:
    """(P,) for picking the candidates that overlap the (P, N, 4) targets, and moving onto them."""
    shares = (overlaps(targets, found.boxes)[..., 0] - _LEAST_TARGET_IOU).relu()
    shares = shares * are_real[..., None] * found.are_real[:, None]
    shares = shares / (shares.sum(2, keepdim=True) + _TINY)  # each target counts alike
    shares = shares / (shares.sum((1, 2), keepdim=True) + _TINY)
    sides = (found.boxes[..., 2:] - found.boxes[..., :2]).repeat(1, 1, 2)
    misfit = 1 - overlaps(targets, found.boxes + shifts * sides)[..., 0]
    costs = _BOX_LOSS_WEIGHT * misfit - found.scores.log_softmax(-1)[:, None]
    return (shares * costs).sum((1, 2))


def _with_hits(pairs: Tensor) -> Tensor:
    return torch.cat([pairs, ((pairs[..., :1] - _HIT) * _HIT_SHARPNESS).sigmoid()], -1)
