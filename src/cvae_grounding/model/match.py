"""What an image-text model sees of each word in each region. Not in the paper."""

import torch
from torch import Tensor, nn

from cvae_grounding.model.encoder import Scene
from cvae_grounding.model.regions import IMPOSSIBLE

_FIRST_GAIN = 0.3
_SHARED_SCALE = 3.0  # under Adam, a scale on a weight acts as its learning rate
_NOTABLE = 1.0  # standard deviations, above which a similarity counts for more
_LEAST_DEVIATION = 1e-4


class WordMatch(nn.Module):
    """A logit for each word and region, so that a word need not be learnt from its few pictures.

        match[i, w] = a_w · whole[w] + b_w · region[i, w] + c · max_j region[j, w]
                      + d · relu(whole[w] − 1) + e · relu(region[i, w] − 1)

    `whole` and `region` are the similarities of the word's text vector with the appearance of the
    picture and of the region, in standard deviations. Each word learns how far to trust them.
    """

    vectors: Tensor  # (V, A), less their mean; 0 for the end and the unknown word
    means: Tensor  # (2, A) of whole pictures, and of regions
    deviations: Tensor  # (2,) of the similarities, likewise

    def __init__(self, words: int, width: int) -> None:
        super().__init__()
        self.register_buffer("vectors", torch.zeros(words, width))
        self.register_buffer("means", torch.zeros(2, width))
        self.register_buffer("deviations", torch.ones(2))
        self.of_words = nn.Parameter(torch.zeros(2, words))
        self.shared = nn.Parameter(torch.zeros(5))

    def measure(self, scene: Scene, vectors: Tensor) -> None:
        """Take the (V − 2, A) vectors of the real words, and the scale of their similarities."""
        self.vectors[1:-1] = vectors - vectors.mean(0)
        whole, regions = self._appearance(scene)
        for kind, samples in enumerate([whole[:, 0], regions[scene.mask]]):
            self.means[kind] = samples.mean(0)
            spread = ((samples - self.means[kind]) @ self.vectors.T).square().mean().sqrt()
            self.deviations[kind] = spread if spread > _LEAST_DEVIATION else 1

    def forward(self, scene: Scene) -> Tensor:
        """(B, M, V)."""
        parts = zip(self._appearance(scene), self.means, self.deviations, strict=True)
        whole, region = (((x - mean) / deviation) @ self.vectors.T for x, mean, deviation in parts)
        shared = _SHARED_SCALE * self.shared
        (a, b), (c, d, e) = _FIRST_GAIN + self.of_words + shared[:2, None], shared[2:]
        of_picture = a * whole + c * best(region, scene)[:, None] + d * (whole - _NOTABLE).relu()
        return of_picture + b * region + e * (region - _NOTABLE).relu()

    def _appearance(self, scene: Scene) -> tuple[Tensor, Tensor]:
        """(B, 1, A) of each picture, and (B, M, A) of its regions."""
        whole, regions = scene.visual.global_appearance, scene.appearance
        assert whole is not None
        assert regions is not None
        return whole[:, None].to(self.vectors.dtype), regions.to(self.vectors.dtype)


def best(of_regions: Tensor, scene: Scene) -> Tensor:
    """The largest over each picture's real regions: (B, M, V) to (B, V)."""
    lowest = max(IMPOSSIBLE, torch.finfo(of_regions.dtype).min)
    return of_regions.masked_fill(~scene.mask[..., None], lowest).max(1).values
