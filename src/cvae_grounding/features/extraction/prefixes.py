"""A causal transformer over many texts. Those that begin alike share that part of the work."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from cvae_grounding.features.extraction.transformer import Layer

Prefix = tuple[int, ...]


class PrefixTree:
    """Each distinct beginning of a text is one row, which attends to the rows that lead up to it.

    The keys and values of one call serve the next, so a text that grows costs one row a token.

    Args:
        tokens: (·, D) the embedding of each token.
        positions: (·, D) that of each place. The last stands for all later ones too.
    """

    def __init__(self, layers: Sequence[Layer], tokens: Tensor, positions: Tensor) -> None:
        self._layers, self._tokens, self._positions = layers, tokens, positions
        self._rows: dict[Prefix, int] = {}
        self._memory: list[Tensor] = []  # of each layer, (2, heads, rows, ·) keys and values

    def __call__(self, texts: Sequence[Prefix]) -> Tensor:
        """(len(texts), D) the last layer's output at the last token of each."""
        asked, device = set(texts), self._tokens.device
        needed = dict.fromkeys(text[: n + 1] for text in texts for n in range(len(text)))
        kept = [prefix for prefix in needed if prefix in self._rows and prefix not in asked]
        new = [prefix for prefix in needed if prefix not in self._rows or prefix in asked]
        rows = {prefix: row for row, prefix in enumerate(kept + new)}
        pairs = [(i, rows[one[: n + 1]]) for i, one in enumerate(new) for n in range(len(one))]
        allowed = torch.zeros(len(new), len(rows), dtype=torch.bool)
        allowed[torch.tensor(pairs).unbind(1)] = True
        earlier = torch.tensor([self._rows[prefix] for prefix in kept], device=device)
        memory: list[Tensor] = []

        def attention(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            both = torch.cat([keys, values])
            if kept:
                both = torch.cat([self._memory[len(memory)].index_select(2, earlier), both], 2)
            memory.append(both)
            return functional.scaled_dot_product_attention(
                queries, both[:1], both[1:], allowed.to(device)
            )

        hidden = self._embed(new)[None]
        *lower, last = self._layers
        for layer in lower:
            hidden = layer.digest(layer.attend(hidden, attention))
        ends = torch.tensor([rows[text] - len(kept) for text in texts])
        hidden = last.digest(last.attend(hidden, attention)[0, ends])
        self._rows, self._memory = rows, memory
        return hidden

    def _embed(self, prefixes: Sequence[Prefix]) -> Tensor:
        last_tokens = [prefix[-1] for prefix in prefixes]
        places = [min(len(prefix), len(self._positions)) - 1 for prefix in prefixes]
        return self._tokens[torch.tensor(last_tokens)] + self._positions[torch.tensor(places)]
