"""The tensors that pass from the data to the model.

Shapes, here and throughout: B pictures or segments, N captions each, T words, M regions, L grid
cells or frames, V vocabulary, C classes, S samples, H hidden width. K counts the real words of a
batch: a (K, ...) tensor is a (B, N, T, ...) one without its padding, in the same order. P counts
its phrases.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional

END = 0
"""The word id that starts, ends and pads a caption."""

UNKNOWN = -1
"""The index of the unknown word, which is the last of a vocabulary."""

NO_CLASS = -1
"""The class of a word that names none."""

NO_TERM = 0
"""The id of padding among a phrase's terms, and of a word that has no learnt vector."""

MOST_MODIFIERS = 4
"""How many of the words before a noun count as its modifiers."""

SEVERAL = 0
"""The count of a plural that does not say how many things it names."""

NO_PHRASE = -1
"""In place of a phrase's index."""


class Visual(NamedTuple):
    """Padded features, in the type in which they were stored."""

    regions: Tensor  # (B, M, D)
    mask: Tensor  # (B, M), true for a real region
    boxes: Tensor  # (B, M, 4) in pixels
    sizes: Tensor  # (B, 2) width and height
    frames: Tensor  # (B, M), 0 in a picture
    frame_counts: Tensor  # (B,)
    global_feature: Tensor | None = None  # (B, G)
    grid: Tensor | None = None  # (B, L, E)
    grid_mask: Tensor | None = None  # (B, L)
    positions: Tensor | None = None  # (B, 4)
    appearance: Tensor | None = None  # (B, M, A), or of a picture's first regions only
    global_appearance: Tensor | None = None  # (B, A)

    @property
    def relative_boxes(self) -> Tensor:
        """(B, M, 4) as fractions of the picture."""
        return self.boxes / self.sizes.repeat(1, 2)[:, None]

    def map(self, move: Callable[[Tensor], Tensor]) -> Self:
        return type(self)._make(None if tensor is None else move(tensor) for tensor in self)

    def first(self, count: int | None) -> Self:
        """Only so many regions of each picture, all with an appearance. Videos stay whole."""
        if count is not None and (count >= self.mask.shape[1] or self.frames.any()):
            count = None
        cut = {n: getattr(self, n)[:, :count] for n in ("regions", "mask", "boxes", "frames")}
        if self.appearance is not None:  # a negative padding cuts
            missing = cut["mask"].shape[1] - self.appearance.shape[1]
            cut["appearance"] = functional.pad(self.appearance, (0, 0, 0, missing))
        return self._replace(**cut)


@dataclass(frozen=True)
class Queries:
    """The P phrases of a batch, picture by picture. A class word is a phrase of one token.

    A term is a word in one role. In "chases a red ball", "ball" is the noun, "chases" its governor
    and "red" a modifier.
    """

    rows: Tensor  # (P, D + 1) weights and bias in the detector's class layer; 0 if it has none
    classes: Tensor  # (P,) the class of a class word; NO_CLASS for a whole phrase
    terms: Tensor  # (P, 2 + MOST_MODIFIERS) the ids of its noun, its governor and its modifiers
    owner: Tensor  # (P,) its picture
    noun: Tensor  # (P,) its noun's place among the K words; K if the caption was cut before that
    things: Tensor  # (P,) how many things it names, or SEVERAL
    # (P, 3) in its caption: the phrase that wears or holds it, one that it does, and a neighbour
    partners: Tensor
    has_twin: Tensor  # (P,) whether another phrase of its caption has the same noun
    which: Tensor  # (P, 7) as a `Which`; zeros if its words do not say which of its kind it is
    absent: Tensor  # (·, 2 + MOST_MODIFIERS) the terms of the things that are said not to be there
    absent_from: Tensor  # (·,) the picture of each
    counts: tuple[int, ...]  # phrases of each picture
    chooses: bool = False  # whether any has a `which`
    # From 0 to 1: how far these may teach the weights that all phrases share. See `BoxedReader`.
    reach: float = 1.0

    def match(self, vectors: Tensor, keys: Tensor) -> Tensor:
        """Each phrase's vector (P, X) times its own picture's keys (B, M, X): (P, M)."""
        pairs = zip(vectors.split(self.counts), keys, strict=True)
        return torch.cat([phrases @ regions.T for phrases, regions in pairs])


@dataclass(frozen=True)
class Captions:
    """Padded captions, with methods that convert per-word tensors between three layouts.

        (B, N, T, ...)  padded by caption, for the LSTMs
        (B, Q, ...)     padded by picture, for products with its regions; Q is the most words of one
        (K, ...)        packed, for everything else

    The indices are worked out once, on the CPU, so that no step has to ask a GPU for a shape.

    A caption ends with END, which counts as a real word. An absent caption has length 0.
    """

    words: Tensor  # (B, N, T)
    classes: Tensor  # (B, N, T), by vocabulary lookup
    lengths: Tensor  # (B, N)
    counts: tuple[int, ...]  # real words of each picture
    owner: Tensor  # (K,) each word's picture
    index: Tensor  # (K,) its place in a flattened (B, N, T)
    slot: Tensor  # (K,) its place in a flattened (B, Q)
    queries: Queries | None = None  # the phrases, if they have been looked for
    boxed: "Boxed | None" = None  # only in training, and only if the user has given true boxes

    @classmethod
    def of(cls, words: Tensor, classes: Tensor, lengths: Tensor) -> Self:
        real = (torch.arange(words.shape[-1]) < lengths.cpu()[..., None]).flatten(1)  # (B, N·T)
        counts = real.sum(1)
        index = real.flatten().nonzero()[:, 0]
        slot = (torch.arange(int(counts.max())) < counts[:, None]).flatten().nonzero()[:, 0]
        owner = index // real.shape[1]
        captions = cls(words, classes, lengths, tuple(counts.tolist()), owner, index, slot)
        return captions.map(lambda tensor: tensor.to(words.device))

    @property
    def targets(self) -> Tensor:
        """(K,) the real words."""
        return self.pack(self.words)

    @property
    def previous(self) -> Tensor:
        """(B, N, T) the word before each, for teacher forcing."""
        return functional.pad(self.words[..., :-1], (1, 0), value=END)

    def pack(self, padded: Tensor) -> Tensor:
        """(B, N, T, ...) to (K, ...)."""
        return padded.flatten(0, 2).index_select(0, self.index)

    def unpack(self, packed: Tensor) -> Tensor:
        """(K, ...) to (B, N, T, ...), with zeros for padding."""
        return _scatter(packed, self.index, tuple(self.words.shape))

    def by_picture(self, packed: Tensor) -> Tensor:
        """(K, ...) to (B, Q, ...), with zeros for padding."""
        return _scatter(packed, self.slot, (len(self.counts), max(self.counts)))

    def by_word(self, grouped: Tensor) -> Tensor:
        """(B, Q, ...) to (K, ...)."""
        return grouped.flatten(0, 1).index_select(0, self.slot)

    def matmul(self, packed: Tensor, matrices: Tensor) -> Tensor:
        """Each word's row (K, X) times its own picture's matrix (B, X, Y): (K, Y)."""
        return self.by_word(self.by_picture(packed) @ matrices)

    def at_nouns(self, packed: Tensor) -> Tensor:
        """(K, M) to (P, M): the row of each phrase's noun, or zeros if that was cut off."""
        assert self.queries is not None
        return functional.pad(packed, (0, 0, 0, 1))[self.queries.noun]

    def spread(self, of_phrases: Tensor) -> Tensor:
        """(P, M) to (K, M): each phrase's row at its noun, and zeros for the other words."""
        assert self.queries is not None
        return _scatter(of_phrases, self.queries.noun, (len(self.owner) + 1,))[:-1]

    def map(self, move: Callable[[Tensor], Tensor]) -> Self:
        queries, boxed = self.queries and _map(self.queries, move), self.boxed
        return replace(_map(self, move), queries=queries, boxed=boxed and boxed.map(move))


@dataclass(frozen=True)
class Boxed:
    """Pictures with true boxes, which are learnt from beside a batch's captions.

    Each of their P phrases is a class, which has at most G instances in its picture.
    """

    visual: Visual
    captions: Captions
    edges: Tensor  # (P, G, 4) as fractions of the picture, padded with zeros
    is_crowd: Tensor  # (P, G)
    weight: float  # of their loss

    def map(self, move: Callable[[Tensor], Tensor]) -> Self:
        moved = _map(self, move)
        return replace(moved, visual=self.visual.map(move), captions=self.captions.map(move))


def _map(instance: Any, move: Callable[[Tensor], Tensor]) -> Any:
    """A copy of a dataclass, with `move` applied to its tensors."""
    fields = vars(instance).items()
    return replace(instance, **{name: move(v) for name, v in fields if isinstance(v, Tensor)})


def _scatter(packed: Tensor, index: Tensor, shape: tuple[int, ...]) -> Tensor:
    padded = packed.new_zeros(math.prod(shape), *packed.shape[1:])
    return padded.index_copy_(0, index, packed).unflatten(0, shape)


@dataclass(frozen=True)
class Batch:
    """One process's share of a step. It holds no true box, except in `captions.boxed`.

    Attributes:
        filler: This process got no sample of a short last batch. As DDP needs every process to
            take the step, it repeats another's sample, which must not count.
    """

    ids: tuple[str, ...]
    visual: Visual
    captions: Captions
    filler: bool = False

    def to(self, device: torch.device) -> Self:
        return self._map(lambda tensor: tensor.to(device, non_blocking=device.type == "cuda"))

    def pin_memory(self) -> Self:
        return self._map(Tensor.pin_memory)

    def _map(self, move: Callable[[Tensor], Tensor]) -> Self:
        return replace(self, visual=self.visual.map(move), captions=self.captions.map(move))
