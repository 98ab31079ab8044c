"""The loss by which q compares pictures: one that is said to show a thing, with the others."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from cvae_grounding.core.batch import MOST_MODIFIERS, NO_TERM

UNMENTIONED = 0.3
"""The chance that a picture's captions leave out a thing that it shows."""


def presence_loss(presence: Tensor, owner: Tensor, silent: Tensor) -> Tensor:
    """(P,) −log of the chance that a phrase's own picture names it, and that the silent do not.

    Silence is weak evidence, so a picture that plainly shows an unnamed thing costs little.

    Args:
        presence: (P, B) the log-odds that each picture shows the phrase's thing.
        owner: (P,) its own picture.
        silent: (P, B) which pictures' captions do not name it.
    """
    rivals = silent.sum(1, keepdim=True)
    logits = presence - rivals.clamp_min(1).log()  # so that the batch's size does not shift it
    named = functional.logsigmoid(logits.gather(1, owner[:, None]))
    unnamed = (UNMENTIONED + (1 - UNMENTIONED) * (-logits).sigmoid()).log()
    return -(named * (rivals > 0) + (unnamed * silent).sum(1, keepdim=True))[:, 0]


def is_named(terms: Tensor, all_terms: Tensor, owners: Tensor, pictures: int) -> Tensor:
    """(P, B) whether a picture has a phrase with this phrase's noun and all of its modifiers.

    Args:
        terms: (P, ·) as in `Queries`.
        all_terms: The same for every phrase of the B pictures, each of which is in `owners`.
    """
    wanted, present = terms[:, None, -MOST_MODIFIERS:, None], all_terms[:, None, -MOST_MODIFIERS:]
    has_modifiers = ((wanted == present).any(-1) | (wanted[..., 0] == NO_TERM)).all(-1)
    same = has_modifiers & (terms[:, None, 0] == all_terms[:, 0])
    in_picture = owners[:, None] == torch.arange(pictures, device=owners.device)
    return same.float() @ in_picture.float() > 0


def of_all_processes(
    parts: Sequence[Tensor], terms: Tensor, owners: Tensor
) -> tuple[Sequence[Tensor], Tensor, Tensor, int]:
    """The (B, M, ·) parts, the terms and the owners of the whole batch, and this process's offset.

    No gradient passes between processes, so the parts must hold nothing that is learnt.
    """
    if not torch.distributed.is_initialized():
        return parts, terms, owners, 0
    from torchmetrics.utilities.distributed import gather_all_tensors  # slow to import

    shares = gather_all_tensors(torch.cat([*parts], -1))
    joined = nn.utils.rnn.pad_sequence([p for share in shares for p in share], batch_first=True)
    first = sum(map(len, shares[: torch.distributed.get_rank()]))
    phrases = torch.cat(gather_all_tensors(torch.column_stack([terms, first + owners])))
    widths = [part.shape[-1] for part in parts]
    return joined.split(widths, -1), phrases[:, :-1], phrases[:, -1], first
