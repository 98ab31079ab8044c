"""The loss by which q compares pictures: one that is said to show a thing, with the others."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from cvae_grounding.core.batch import MOST_MODIFIERS, NO_TERM, Queries

UNMENTIONED = 0.3
"""The chance that a picture's captions leave out a thing that it shows."""

DENIED = 0.01
"""The chance that they say that such a thing is absent."""


class Said(NamedTuple):
    """The things that a batch's captions speak of.

    Attributes:
        terms: As in `Queries`.
        owners: The picture of each.
        are_absent: Whether each is said not to be there.
    """

    terms: Tensor
    owners: Tensor
    are_absent: Tensor

    @classmethod
    def of(cls, queries: Queries) -> "Said":
        owners = torch.cat([queries.owner, queries.absent_from])
        are_absent = torch.arange(len(owners), device=owners.device) >= len(queries.owner)
        return cls(torch.cat([queries.terms, queries.absent]), owners, are_absent)


def presence_loss(presence: Tensor, owner: Tensor, unnamed: Tensor) -> Tensor:
    """(P,) −log of the chance that a phrase's own picture names it, and that its rivals do not.

    Silence is weak evidence, so a picture that plainly shows an unnamed thing costs little.

    Args:
        presence: (P, B) the log-odds that each picture shows the phrase's thing.
        owner: (P,) its own picture.
        unnamed: (P, B) from `chance_unnamed`. The rivals are those with less than 1.
    """
    rivals = (unnamed < 1).sum(1, keepdim=True)
    logits = presence - rivals.clamp_min(1).log()  # so that the batch's size does not shift it
    named = functional.logsigmoid(logits.gather(1, owner[:, None]))
    of_rivals = (unnamed + (1 - unnamed) * (-logits).sigmoid()).log()
    return -(named * (rivals > 0) + of_rivals.sum(1, keepdim=True))[:, 0]


def chance_unnamed(terms: Tensor, said: Said, pictures: int) -> Tensor:
    """(P, B) the chance that a picture would get its captions if it showed the phrase's thing.

    It is 1 if they name the thing, DENIED if they say that it is absent, and else UNMENTIONED.
    """
    in_picture = said.owners[:, None] == torch.arange(pictures, device=terms.device)
    naming = _includes(terms, said.terms) & ~said.are_absent
    denying = _includes(said.terms, terms).T & said.are_absent
    named, denied = (pairs.float() @ in_picture.float() > 0 for pairs in (naming, denying))
    return torch.where(denied, DENIED, UNMENTIONED).masked_fill(named, 1)


def _includes(broad: Tensor, narrow: Tensor) -> Tensor:
    """Whether each of `narrow` has the noun and all the modifiers of each of `broad`."""
    wanted, present = broad[:, None, -MOST_MODIFIERS:, None], narrow[:, None, -MOST_MODIFIERS:]
    has_modifiers = ((wanted == present).any(-1) | (wanted[..., 0] == NO_TERM)).all(-1)
    return has_modifiers & (broad[:, None, 0] == narrow[:, 0])


def of_all_processes(parts: Sequence[Tensor], said: Said) -> tuple[Sequence[Tensor], Said, int]:
    """The (B, M, ·) parts and what is said in the whole batch, and this process's offset.

    No gradient passes between processes, so the parts must hold nothing that is learnt.
    """
    if not torch.distributed.is_initialized():
        return parts, said, 0
    from torchmetrics.utilities.distributed import gather_all_tensors  # slow to import

    shares = gather_all_tensors(torch.cat([*parts], -1))
    joined = nn.utils.rnn.pad_sequence([p for share in shares for p in share], batch_first=True)
    first = sum(map(len, shares[: torch.distributed.get_rank()]))
    own = torch.column_stack([said.terms, first + said.owners, said.are_absent.long()])
    rows = torch.cat(gather_all_tensors(own))
    widths = [part.shape[-1] for part in parts]
    return joined.split(widths, -1), Said(rows[:, :-2], rows[:, -2], rows[:, -1].bool()), first
