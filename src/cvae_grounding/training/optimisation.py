"""Adam with step decay."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Optimisation:
    """Adam's settings. The defaults are the paper's for Flickr30k.

    Attributes:
        learning_rate: In the first epoch.
        decay: What the rate is multiplied by ...
        decay_every: ... after every so many epochs.
        clip_norm: The largest gradient norm; null for no clipping.
    """

    learning_rate: float = 2e-4
    decay: float = 0.8
    decay_every: int = 3
    clip_norm: float | None = 0.1

    def __post_init__(self) -> None:
        if self.learning_rate <= 0 or self.decay <= 0 or self.decay_every < 1:
            raise ValueError("`learning_rate`, `decay` and `decay_every` must be positive")
        if self.clip_norm is not None and self.clip_norm <= 0:
            raise ValueError("`clip_norm` must be positive, or null for no clipping")

    def rate(self, epoch: int) -> float:
        return self.learning_rate * self.decay ** (epoch // self.decay_every)
