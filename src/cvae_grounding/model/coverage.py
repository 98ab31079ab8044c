"""What a caption has said so far, and how that bears on its next word. Not in the paper."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from cvae_grounding.core.batch import END, Captions

_FIRST_WEIGHT = -1.0
_WORD_SCALE, _SHARED_SCALE = 3.0, 5.0  # under Adam, a scale on a weight acts as its learning rate


class Past(NamedTuple):
    """The words before each of K words."""

    words: Tensor  # (K, L), padded with END
    latest: Tensor  # (K,); END at the start of a caption

    @classmethod
    def of(cls, history: Tensor, captions: Captions) -> "Past":
        """`history` (B, N, L) is END and then the words. Its last T come just before `captions`."""
        length, steps = history.shape[-1], captions.words.shape[-1]
        rows = history.flatten(0, 1)[captions.index // steps]
        places = (captions.index % steps + length - steps)[:, None]
        is_later = torch.arange(length, device=history.device) > places
        return cls(rows.masked_fill(is_later, END)[:, 1:], rows.gather(1, places)[:, 0])


class Coverage(nn.Module):
    """Learns how much less likely a word is once it has been said.

        −(r_w + k · seen[w]) · times said  −  s_w · times said after the latest word

    `seen` is the word's best `WordMatch`. Without that term, the plainest thing in a picture would
    be named again and again.
    """

    def __init__(self, words: int) -> None:
        super().__init__()
        self.of_words = nn.Parameter(torch.zeros(2, words))
        self.shared = nn.Parameter(torch.zeros(3))

    def forward(self, past: Past, seen: Tensor | None, owner: Tensor) -> Tensor:
        """(K, V) logits. `seen` is (B, V), and `owner` (K,) has each word's picture."""
        shared = _FIRST_WEIGHT + _SHARED_SCALE * self.shared
        again, pair_again = _WORD_SCALE * self.of_words + shared[:2, None]
        words, is_real = past.words, past.words != END
        before = functional.pad(words, (1, 0), value=END)[:, :-1]
        added = again[words] + pair_again[words] * (before == past.latest[:, None])
        if seen is not None:
            added = added + shared[2] * seen[owner[:, None], words]
        return added.new_zeros(len(words), len(again)).scatter_add(1, words, added * is_real)
