"""The inference network q(z_t | Y)."""

from abc import ABC, abstractmethod
from typing import ClassVar, Literal, NamedTuple, Self

import torch
from torch import Tensor, nn

from cvae_grounding.core.batch import Captions, Queries
from cvae_grounding.model.architecture import Architecture, DataSizes
from cvae_grounding.model.attention import ConcatScore, DotScore
from cvae_grounding.model.detector import Detector, own_class_logit
from cvae_grounding.model.encoder import Scene
from cvae_grounding.model.recurrent import BidirectionalRNN, advance


class PhraseScores(NamedTuple):
    """The (P, M) scores of a batch's phrases over all regions, and what training has added.

    Attributes:
        total: Logits over each phrase's regions.
        look: What to add to the detector's logit where it misreads the noun, or cannot read it.
        context: The rest of what was learnt, such as what the other words say.
        evidence: What has been learnt of whether a region shows the thing. Unlike `context`, it
            can be compared between pictures.
        shifts: (P, M, 4) what to add to each region's box for this phrase, in its own widths and
            heights. None leaves the boxes as they are.
    """

    total: Tensor
    look: Tensor
    context: Tensor
    evidence: Tensor
    shifts: Tensor | None = None

    @classmethod
    def of(cls, total: Tensor) -> Self:
        """Scores that have no such parts."""
        zeros = torch.zeros_like(total)
        return cls(total, zeros, zeros, zeros)


class Posterior(nn.Module, ABC):
    """Scores the regions for each word, knowing the word.

    A subclass keeps each argument of its constructor in an attribute of the same name, from which a
    checkpoint records it, and makes its layers in `build`.
    """

    reads_phrases: ClassVar[bool] = False
    """Whether it needs `captions.queries` in training."""

    detector: Detector | None

    def prepare(
        self, architecture: Architecture, sizes: DataSizes, detector: Detector | None
    ) -> None:
        """Take the untrained detector, and build. The network calls this."""
        vars(self)["detector"] = detector  # not as a submodule, since the network saves it
        self.build(architecture, sizes)

    def build(self, architecture: Architecture, sizes: DataSizes) -> None:
        """Make the layers, now that the data has given its sizes."""

    def measure(self, scene: Scene, queries: Queries) -> None:
        """With `reads_phrases`: take statistics from a sample of the training data."""

    def grow(self, terms: int) -> None:
        """With `reads_phrases`: make room for this many terms, as fine-tuning brings new ones."""

    @abstractmethod
    def forward(self, scene: Scene, captions: Captions, embedded: Tensor) -> Tensor:
        """(K, M) scores from (B, N, T, E) word embeddings. The caller masks and normalises them."""

    def score_phrases(self, scene: Scene, captions: Captions) -> PhraseScores | None:
        """Scores of `captions.queries` over `scene.visual`. With None, a phrase has its noun's."""
        return None

    def own_loss(self, scene: Scene, captions: Captions) -> Tensor | None:
        """A loss that `MarginalObjective` adds, as its likelihood alone would never train q."""
        return None

    def penalty(self) -> Tensor | None:
        """With `reads_phrases`: a cost on its weights, for `MarginalObjective`."""
        return None


class LSTMPosterior(Posterior):
    """The paper's: q(z_t = i | Y) ∝ exp(score(h_t, x_i) + γ · o_i[class(y_t)]).

    Args:
        bidirectional: Let h_t read the whole caption, not only the words up to y_t.
        score: `dot` is hᵀ W x, and `concat` is concat attention.
        gamma: The weight of the detector's logit for the word's class.
    """

    def __init__(
        self,
        bidirectional: bool = True,
        score: Literal["dot", "concat"] = "dot",
        gamma: float = 1.0,
    ) -> None:
        super().__init__()
        self.bidirectional = bidirectional
        self.score = score
        self.gamma = gamma

    def build(self, architecture: Architecture, sizes: DataSizes) -> None:
        if self.gamma:
            sizes.require_classifier("posterior.gamma")
        inputs, width = architecture.width + architecture.embedding, architecture.width
        self.reader = (
            BidirectionalRNN(nn.LSTM, inputs, width)
            if self.bidirectional
            else nn.LSTM(inputs, width, batch_first=True)
        )
        self.match = (
            DotScore(width) if self.score == "dot" else ConcatScore(width, architecture.attention)
        )

    def forward(self, scene: Scene, captions: Captions, embedded: Tensor) -> Tensor:
        words, lengths = embedded.flatten(0, 1), captions.lengths.flatten()
        if isinstance(self.reader, BidirectionalRNN):
            outputs = self.reader(words, lengths, scene.global_feature)
        else:
            outputs, _ = advance(self.reader, words, lengths, shared=scene.global_feature)
        states = captions.pack(outputs.unflatten(0, embedded.shape[:2]))
        scores = self.match(states, self.match.keys(scene.regions), captions)
        if self.gamma:
            return scores + self.gamma * own_class_logit(scene.class_logits, captions)
        return scores
