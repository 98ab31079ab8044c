"""The word head p(y_t | z_t, y_<t) = softmax(W_s s_t + b + W_x Σ_i z_i x_i)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from cvae_grounding.core.batch import NO_CLASS, UNKNOWN, Captions
from cvae_grounding.model.architecture import Architecture, DataSizes
from cvae_grounding.model.coverage import Coverage
from cvae_grounding.model.encoder import Scene
from cvae_grounding.model.fluency import FIRST_WEIGHT
from cvae_grounding.model.linear import Linear
from cvae_grounding.model.match import WordMatch, best
from cvae_grounding.model.regions import widen

_UNKNOWN_RANK = 3  # rare words together are about as common as the third word


class WordHead(nn.Module):
    """One linear layer, kept as its two halves: A = W_s s + b for states, R = W_x x for regions.

    With `class_head`, R also adds a region's logit for each class to the logits of that class's
    words. With `match_words`, it adds the region's `WordMatch`. The head stays linear in z.
    """

    class_words: Tensor
    classes: Tensor

    def __init__(self, architecture: Architecture, sizes: DataSizes) -> None:
        super().__init__()
        self.dropout = nn.Dropout(architecture.dropout)
        self.state = Linear(architecture.width, sizes.words)
        self.region = Linear(architecture.width, sizes.words, bias=False)
        self.match = self.coverage = None
        if architecture.match_words or architecture.language_model:
            # Words start as common as Zipf's law has them, so that the rest need not learn that.
            ranks = torch.arange(1.0, sizes.words + 1)
            ranks[UNKNOWN] = _UNKNOWN_RANK
            share = 1 - FIRST_WEIGHT if architecture.language_model else 1
            self.state.bias.data.copy_(-share * ranks.log())
        if architecture.match_words:
            self.match = WordMatch(sizes.words, sizes.layout.appearance_width)
        if architecture.coverage:
            self.coverage = Coverage(sizes.words)
        self.class_head = architecture.class_head
        if architecture.class_head:
            sizes.require_classifier("architecture.class_head")
            classes = torch.tensor(sizes.word_classes)
            words = (classes != NO_CLASS).nonzero()[:, 0]
            self.register_buffer("class_words", words, persistent=False)
            self.register_buffer("classes", classes[words], persistent=False)

    def state_logits(self, states: Tensor) -> Tensor:
        """A = W_s s + b: (K, H) to (K, V)."""
        return self.state(self.dropout(states))

    def values(self, scene: Scene) -> Tensor:
        """The input of R for each region: x, then any class logits, then any match. (B, M, ·)."""
        parts = [scene.regions]
        if self.class_head and scene.class_logits is not None:
            # Relative to the region's mean logit, so that class words start level with the others.
            parts.append(scene.class_logits - scene.class_logits.mean(-1, keepdim=True))
        if self.match is not None:
            parts.append(self.match(scene))
        return torch.cat(parts, -1) if len(parts) > 1 else scene.regions

    def seen(self, values: Tensor, scene: Scene) -> Tensor | None:
        """(B, V) each word's best match in each picture."""
        return best(values[..., -self.region.out_features :], scene) if self.match else None

    def region_logits(self, values: Tensor) -> Tensor:
        """R = W_x x: (..., V), for regions' values or any mixture of them."""
        width, words = self.region.in_features, self.region.out_features
        rows = values.flatten(0, -2)
        logits = self.region(rows[:, :width])
        if self.class_head:
            evidence = rows[:, width:].index_select(1, self.classes).to(logits.dtype)
            logits = logits.index_add(1, self.class_words, evidence)
        if self.match is not None:
            logits = logits + rows[:, -words:]
        return logits.unflatten(0, values.shape[:-1])

    def soft_logits(
        self, from_states: Tensor, z: Tensor, values: Tensor, captions: Captions
    ) -> Tensor:
        """The word logits (K, V) under one mixture z (K, M) a word."""
        return widen(from_states + self.region_logits(captions.matmul(z, values)))

    def sampled_log_likelihood(
        self, from_states: Tensor, z: Tensor, values: Tensor, captions: Captions
    ) -> Tensor:
        """log p(y_t | z) for (K, S, M) soft samples: (K, S)."""
        pictures, regions, width = values.shape
        samples = z.shape[1]
        mixtures = z.shape[0] * samples / pictures
        # R is linear, so mixing the regions and applying R can go in either order. Take the one
        # with fewer multiplications: R first if there are few regions.
        project_first = regions < width * mixtures / (mixtures + width)
        per_picture = self.region_logits(values) if project_first else values

        def likelihood(mixed: Tensor, states: Tensor, words: Tensor) -> Tensor:
            logits = mixed if project_first else self.region_logits(mixed)
            logits = widen(logits.add_(states[:, None])).flatten(0, 1)
            targets = words[:, None].expand(-1, samples).flatten()
            return -functional.cross_entropy(logits, targets, reduction="none").view(-1, samples)

        if not z.is_cpu:  # all pictures at once, as a GPU pays for each launch
            padded = captions.by_picture(z)  # (B, Q, S, M)
            mixed = (padded.flatten(1, 2) @ per_picture).unflatten(1, padded.shape[1:3])
            return likelihood(captions.by_word(mixed), from_states, captions.targets)
        # Picture by picture, so that the logits stay in a CPU's cache.
        parts = (tensor.split(captions.counts) for tensor in (z, from_states, captions.targets))
        by_picture = zip(per_picture, *parts, strict=True)
        return torch.cat([likelihood(mix @ regions, *rest) for regions, mix, *rest in by_picture])
