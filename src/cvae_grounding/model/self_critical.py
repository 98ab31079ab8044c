"""Self-critical sequence training (Rennie et al., 2017)."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from cvae_grounding.core.batch import NO_CLASS, UNKNOWN, Captions, Visual
from cvae_grounding.model.cider import CiderReward
from cvae_grounding.model.decoding import Decoding
from cvae_grounding.model.frames import MaskedBatchNorm
from cvae_grounding.model.network import Network
from cvae_grounding.model.objective import Loss, Objective


class SelfCriticalObjective(Objective):
    """Fine-tunes decoder and prior: −(CIDEr-D(sample) − baseline) · log p(sample).

    The encoder and the inference network stay as they are. END counts as a word in the reward,
    which keeps captions from trailing off in "with a".

    Args:
        samples: Captions drawn for each picture.
        baseline: The reward of the `greedy` caption, or the `mean` of the picture's other samples.
        temperature: Below 1, samples stay nearer the greedy caption, and a short run gains more.
        max_length: The most words in a caption.
        invention_cost: Taken from the reward for each class word that none of the picture's
            captions has. CIDEr alone pays for guessing, as in "a man in a blue shirt".
    """

    def __init__(
        self,
        samples: int = 5,
        baseline: Literal["greedy", "mean"] = "greedy",
        temperature: float = 1.0,
        max_length: int = 20,
        invention_cost: float = 0.0,
    ) -> None:
        if samples < (2 if baseline == "mean" else 1) or temperature <= 0:
            raise ValueError(
                "`temperature` and `samples` must be positive; a `mean` needs 2 samples"
            )
        self.samples = samples
        self.baseline = baseline
        self.temperature = temperature
        self.max_length = max_length
        self.invention_cost = invention_cost
        self._decoding = Decoding(max_length=max_length)

    def prepare(self, corpus: Iterable[Sequence[Sequence[int]]]) -> None:
        self._reward = CiderReward(corpus)

    def __call__(
        self, network: Network, visual: Visual, captions: Captions, epoch: int, beta: float
    ) -> Loss:
        with _without_dropout(network):  # so that the policy that sampled is the one that learns
            with torch.no_grad():
                scene = network.encoder(visual)
            sampled = self._decoding.sample(network, scene, self.samples, self.temperature)
            logits = network(scene, sampled).soft_logits[:, :UNKNOWN]  # as in sampling
            reward = self._rewards(sampled, captions)
            if self.baseline == "greedy":
                baseline = self._rewards(self._decoding.search(network, scene), captions)
            else:
                baseline = (reward.sum(1, keepdim=True) - reward) / (self.samples - 1)
        negative_log_p = functional.cross_entropy(
            logits / self.temperature, sampled.targets, reduction="none"
        )
        # The END after a caption that was cut off was not drawn.
        drawn = torch.arange(sampled.words.shape[-1], device=logits.device) < self.max_length
        total = ((reward - baseline) * (sampled.unpack(negative_log_p) * drawn).sum(-1)).mean()
        return Loss(total, reward.numel(), {"reward": reward.mean(), "baseline": baseline.mean()})

    def _rewards(self, written: Captions, references: Captions) -> Tensor:
        """That of each written caption: (B, N)."""
        ciders = map(self._reward, _as_lists(written), _as_lists(references))
        is_named = (written.classes[..., None] == references.classes.flatten(1)[:, None, None]).any(
            -1
        )
        invented = ((written.classes != NO_CLASS) & ~is_named).sum(-1)
        return torch.tensor(list(ciders), device=invented.device) - self.invention_cost * invented


def _as_lists(captions: Captions) -> list[list[list[int]]]:
    return [
        [words[:length] for words, length in zip(*picture, strict=True) if length]
        for picture in zip(captions.words.tolist(), captions.lengths.tolist(), strict=True)
    ]


@contextmanager
def _without_dropout(network: Network) -> Iterator[None]:
    """BatchNorm is frozen too. Unlike `eval()`, this lets cuDNN's LSTMs keep their gradients."""
    kinds = nn.Dropout, MaskedBatchNorm
    active = [m for m in network.modules() if isinstance(m, kinds) and m.training]
    for module in active:
        module.eval()
    try:
        yield
    finally:
        for module in active:
            module.train()
