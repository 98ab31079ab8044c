"""Self-critical sequence training (Rennie et al., 2017)."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn import functional

from cvae_grounding.batch import Captions, Visual
from cvae_grounding.model.cider import CiderReward
from cvae_grounding.model.decoding import Decoding
from cvae_grounding.model.network import Network
from cvae_grounding.model.objective import Loss, Objective


class SelfCriticalObjective(Objective):
    """Fine-tunes decoder and prior: −(CIDEr-D(sample) − CIDEr-D(greedy)) · log p(sample).

    The encoder and the inference network stay as they are. END counts as a word in the reward,
    which keeps captions from trailing off in "with a".

    Args:
        samples: Captions drawn for each picture.
        max_length: The most words in one.
    """

    def __init__(self, samples: int = 5, max_length: int = 20) -> None:
        self.samples = samples
        self.max_length = max_length
        self._decoding = Decoding(samples=samples, max_length=max_length)

    def prepare(self, corpus: Iterable[Sequence[Sequence[int]]]) -> None:
        self._reward = CiderReward(corpus)

    def __call__(
        self, network: Network, visual: Visual, captions: Captions, epoch: int, beta: float
    ) -> Loss:
        with _without_dropout(network):  # so that the policy that sampled is the one that learns
            with torch.no_grad():
                scene = network.encoder(visual)
            greedy = self._decoding.search(network, scene)
            sampled = self._decoding.sample(network, scene, self.samples)
            logits = network.read(scene, sampled).soft_logits[:, :-1]  # never the unknown word
        surprise = functional.cross_entropy(logits, sampled.targets, reduction="none")
        drawn = torch.arange(sampled.words.shape[-1], device=logits.device) < self.max_length
        surprise = (sampled.unpack(surprise) * drawn).sum(-1)  # (B, N)

        rewards = self._rewards(greedy, sampled, captions).to(surprise.device)
        baseline, reward = rewards[:, :1], rewards[:, 1:]
        total = ((reward - baseline) * surprise).mean()
        return Loss(total, reward.numel(), {"reward": reward.mean(), "baseline": baseline.mean()})

    def _rewards(self, greedy: Captions, sampled: Captions, references: Captions) -> Tensor:
        """(B, 1 + N), the greedy caption's first."""
        pictures = zip(*map(_as_lists, (greedy, sampled, references)), strict=True)
        return torch.tensor([self._reward(best + drawn, true) for best, drawn, true in pictures])


def _as_lists(captions: Captions) -> list[list[list[int]]]:
    return [
        [words[:length] for words, length in zip(*picture, strict=True) if length]
        for picture in zip(captions.words.tolist(), captions.lengths.tolist(), strict=True)
    ]


@contextmanager
def _without_dropout(network: Network) -> Iterator[None]:
    """Unlike `eval()`, this leaves the LSTMs in training mode, as cuDNN's backward pass needs."""
    active = [m for m in network.modules() if isinstance(m, nn.Dropout) and m.training]
    for module in active:
        module.eval()
    try:
        yield
    finally:
        for module in active:
            module.train()
