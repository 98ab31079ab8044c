"""Writing captions."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

from cvae_grounding.core.batch import END, UNKNOWN, Captions
from cvae_grounding.model.encoder import Scene
from cvae_grounding.model.network import Network
from cvae_grounding.model.regions import IMPOSSIBLE
from cvae_grounding.model.table import Mixture

# Taken from the log-probability of a blocked word. That is enough to rule it out, unless the
# vocabulary is so small that every word is blocked.
_BLOCKED = 1e3


@dataclass(frozen=True)
class Decoding:
    """How captions are generated. The unknown word is never written. The defaults are the paper's.

    Attributes:
        method: The next word's distribution. `expected` feeds the head E_p[z]. `marginal` sums
            p(y | z) over the prior exactly, and `monte_carlo` over samples from it.
        samples: Regions drawn a word, for `monte_carlo`.
        beam_size: Captions kept at each step; 1 is greedy.
        length_penalty: Finished beams are ranked by log-probability / length ** this.
        max_length: The most words in a caption.
        min_length: The fewest.
        block_repeats: Never write the same word twice in a row, nor any three words twice.
        block_dangling: Never end on an English word such as "a", "in" or "and".
        repeat_penalty: Taken from the log-probability of any other word that the caption has
            already, against "a woman and a woman".
        presence_weight: In choosing among the finished beams, the cost of a phrase that is
            surely not in the picture.
        match_weight: Likewise, with `match_words`, the weight of the whole caption's similarity
            with the picture.
    """

    method: Literal["expected", "marginal", "monte_carlo"] = "expected"
    samples: int = 10
    beam_size: int = 1
    length_penalty: float = 0.0
    max_length: int = 20
    min_length: int = 0
    block_repeats: bool = False
    block_dangling: bool = False
    repeat_penalty: float = 0.0
    presence_weight: float = 0.0
    match_weight: float = 0.0

    def __post_init__(self) -> None:
        if min(self.samples, self.beam_size, self.max_length) < 1:
            raise ValueError("`samples`, `beam_size` and `max_length` must be 1 or more")

    def search(self, network: Network, scene: Scene) -> Captions:
        """Each picture's best candidate, N = 1. Checking them is left to `Pipeline.write`."""
        words, scores = self.candidates(network, scene)
        return _captions(words.take_along_dim(scores.argmax(1)[:, None, None], 1), network)

    @torch.no_grad()
    def candidates(self, network: Network, scene: Scene) -> tuple[Tensor, Tensor]:
        """The finished beams (B, N, T), and their log-probabilities under the length penalty."""
        hypotheses = _Hypotheses(self, network, scene, self.beam_size)
        pictures, beams = hypotheses.finished.shape
        scores = torch.full((pictures, beams), IMPOSSIBLE, device=hypotheses.words.device)
        scores[:, 0] = 0  # all beams start alike, so only one may branch
        while hypotheses.unfinished:
            candidates = scores[..., None] + hypotheses.next_word()  # (B, N, V)
            scores, best = candidates.flatten(1).topk(beams)
            hypotheses.reorder(best // candidates.shape[-1])
            hypotheses.append(best % candidates.shape[-1])
        lengths = (hypotheses.words != END).sum(-1) + 1
        return hypotheses.words, scores / lengths**self.length_penalty

    @torch.no_grad()
    def sample(
        self, network: Network, scene: Scene, count: int, temperature: float = 1.0
    ) -> Captions:
        """`count` random captions of each picture."""
        hypotheses = _Hypotheses(self, network, scene, count)
        while hypotheses.unfinished:
            hypotheses.append(_draw((hypotheses.next_word() / temperature).softmax(-1), 1)[..., 0])
        return _captions(hypotheses.words, network)


class _Hypotheses:
    """N captions for each picture, growing a word at a time."""

    def __init__(self, decoding: Decoding, network: Network, scene: Scene, count: int) -> None:
        self.decoding = decoding
        self.network = network
        self.state = network.language.start(scene)
        self.values = network.head.values(scene)
        self.seen = network.head.seen(self.values, scene)
        if decoding.method != "expected":
            self.mixture = Mixture(network.head.region_logits(self.values))
        start = torch.full((len(scene.regions), count, 1), END, device=scene.regions.device)
        self.one_word_each = Captions.of(
            start, start, torch.ones(start.shape[:2], dtype=torch.long)
        )
        self.previous = start  # (B, N, 1)
        self.words = start[..., :0]  # (B, N, words so far)
        self.finished = torch.zeros_like(start[..., 0], dtype=torch.bool)

    @property
    def unfinished(self) -> bool:
        return self.words.shape[-1] < self.decoding.max_length and not self.finished.all()

    def next_word(self) -> Tensor:
        """(B, N, V) log-probabilities. A finished caption can only repeat END."""
        network, captions = self.network, self.one_word_each
        step = network.advance(functional.pad(self.words, (1, 0), value=END), captions, self.state)
        self.state, weights = step.state, step.prior.exp()
        from_states = network.state_logits(step, captions, self.seen)
        if self.decoding.method == "expected":
            logits = network.head.soft_logits(from_states, weights, self.values, captions)
        else:
            if self.decoding.method == "monte_carlo":
                drawn = _draw(weights, self.decoding.samples)
                weights = torch.zeros_like(weights).scatter_add(
                    1, drawn, weights.new_ones(drawn.shape)
                )
            logits = self.mixture(from_states, weights, captions)
        words = logits.log_softmax(-1).unflatten(0, self.finished.shape)
        words -= _BLOCKED * self._blocked()
        if self.decoding.repeat_penalty:
            written = torch.zeros_like(words).scatter_(-1, self.words, 1)
            words -= self.decoding.repeat_penalty * written * ~network.dangling
        words[..., UNKNOWN] = IMPOSSIBLE
        words.masked_fill_(self.finished[..., None], IMPOSSIBLE)
        words[..., END].masked_fill_(self.finished, 0)
        return words

    def _blocked(self) -> Tensor:
        """(B, N, V), true for the next words that the options rule out."""
        decoding, dangling, written = self.decoding, self.network.dangling, self.words
        length = written.shape[-1]
        blocked = dangling.new_zeros(*self.finished.shape, len(dangling))
        if decoding.block_repeats:
            # Where the last two words have occurred before, the word that followed them then.
            again = (written[..., :-2] == written[..., -2:-1]) & (
                written[..., 1:-1] == written[..., -1:]
            )
            followers = written[..., 2:].masked_fill(~again, END)
            blocked.scatter_(-1, torch.cat([followers, self.previous], -1), True)
        blocked[..., END] = length < decoding.min_length
        if decoding.block_dangling:
            blocked[..., END] |= dangling[self.previous[..., 0]]
            if length == decoding.max_length - 1:
                blocked |= dangling
        return blocked

    def reorder(self, beams: Tensor) -> None:
        """Replace each caption by the one of its picture that `beams` (B, N) names."""
        self.words = self.words.take_along_dim(beams[..., None], 1)
        first_rows = torch.arange(len(beams), device=beams.device)[:, None] * beams.shape[1]
        self.state = self.state.reorder((first_rows + beams).flatten())

    def append(self, words: Tensor) -> None:
        self.previous = words[..., None]
        self.words = torch.cat([self.words, self.previous], -1)
        self.finished = words == END


def _draw(weights: Tensor, count: int) -> Tensor:
    """`count` indices along the last axis. Inverting the CDF is much faster than `multinomial`."""
    cumulative = weights.cumsum(-1)
    uniform = 1 - torch.rand(*weights.shape[:-1], count, device=weights.device)  # in (0, 1]
    return torch.searchsorted(cumulative, uniform * cumulative[..., -1:])


def _captions(words: Tensor, network: Network) -> Captions:
    words = functional.pad(words, (0, 1), value=END)
    return Captions.of(words, network.word_classes[words], (words != END).sum(-1) + 1)
