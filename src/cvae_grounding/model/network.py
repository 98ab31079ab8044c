"""GVD-CVAE: the parts put together, and the word-to-region alignments that they give."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from cvae_grounding.core.batch import Batch, Captions
from cvae_grounding.model.architecture import Architecture, DataSizes
from cvae_grounding.model.coverage import Past
from cvae_grounding.model.detector import Detector, own_class_logit
from cvae_grounding.model.encoder import Encoder, Scene
from cvae_grounding.model.fluency import Fluency
from cvae_grounding.model.head import WordHead
from cvae_grounding.model.language import DecoderState, LanguageModel
from cvae_grounding.model.posterior import PhraseScores, Posterior
from cvae_grounding.model.precision import without_autocast
from cvae_grounding.model.projection import ProjectionEncoder
from cvae_grounding.model.regions import IMPOSSIBLE, gumbel_softmax, normalise, padded
from cvae_grounding.model.table import word_table


class Network(nn.Module):
    """Encoder, language model with its prior, word head and inference network.

    Args:
        detector: The detector's classifier. The encoder trains a copy, and this one is kept as it
            is, for the baseline that has learnt nothing.
        encoder: The paper's by default.
        fluency: Any pretrained language model's part in the decoder.
    """

    word_classes: Tensor
    dangling: Tensor  # (V,) whether a word is one that no sentence ends on

    def __init__(
        self,
        architecture: Architecture,
        sizes: DataSizes,
        posterior: Posterior,
        detector: Detector | None,
        encoder: Encoder | None = None,
        fluency: Fluency | None = None,
    ) -> None:
        super().__init__()
        self.encoder = encoder or ProjectionEncoder()
        self.encoder.prepare(architecture, sizes, deepcopy(detector))
        self.embed = nn.Sequential(
            nn.Embedding(sizes.words, architecture.embedding),
            nn.ReLU() if architecture.embedding_relu else nn.Identity(),
            nn.Dropout(architecture.dropout),
        )
        self.language = LanguageModel(architecture, has_grid=sizes.layout.grid_width > 0)
        self.head = WordHead(architecture, sizes)
        self.fluency = fluency
        posterior.prepare(architecture, sizes, detector)
        self.posterior = posterior
        self.detector = detector and detector.requires_grad_(False)
        self.register_buffer("word_classes", torch.tensor(sizes.word_classes), persistent=False)
        dangling = torch.tensor([word in sizes.dangling for word in range(sizes.words)])
        self.register_buffer("dangling", dangling, persistent=False)

    def forward(self, scene: Scene, captions: Captions) -> "Alignments":
        """Align the captions' words with the regions of `scene`, which `self.encoder` made."""
        return Alignments(self, scene, captions)

    def advance(self, history: Tensor, captions: Captions, state: DecoderState) -> "Step":
        """Run the decoder up to each word of `captions`. `history` is as for `Past.of`."""
        embedded = self.embed(history[..., -captions.words.shape[-1] :])
        past = read = None
        if self.fluency or self.head.coverage:
            past = Past.of(history, captions)
        if self.fluency and past:
            read = self.fluency.states(past)
            embedded = embedded + captions.unpack(self.fluency.embedding(read))
        hidden, prior, state = self.language(embedded, captions, state)
        return Step(hidden, prior, state, past, read)

    def state_logits(self, step: "Step", captions: Captions, seen: Tensor | None) -> Tensor:
        """A: (K, V), all that the words' logits owe to the earlier words. `seen` is the head's."""
        logits = self.head.state_logits(step.hidden)
        if self.fluency and step.read is not None:
            logits = logits + self.fluency.logits(step.read)
        if self.head.coverage:
            logits = logits + self.head.coverage(step.past, seen, captions.owner)
        return logits

    def measure(self, batch: Batch, word_vectors: Tensor | None = None) -> None:
        """Take the statistics that a new network needs from a sample of the training data.

        Args:
            word_vectors: For `match_words`, those of the vocabulary's real words.
        """
        with evaluating(self):
            self.encoder.measure(batch.visual)
            scene, captions = self.encoder(batch.visual), batch.captions
            if captions.queries is not None:
                self.posterior.measure(scene, captions.queries)
            if self.head.match and word_vectors is not None:
                self.head.match.measure(scene, word_vectors)
            if self.fluency:
                self.fluency.measure(Past.of(captions.previous, captions))


class Step(NamedTuple):
    """The decoder, before each of K words."""

    hidden: Tensor  # (K, H) s_t
    prior: Tensor  # (K, M)
    state: DecoderState  # from which to go on
    past: Past | None  # only if some part reads it
    read: Tensor | None  # (K, D) a pretrained language model's states


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Without dropout or gradients. Afterwards each part is in the mode that it was in."""
    modes = [(part, part.training) for part in module.modules()]
    try:
        with torch.no_grad():
            module.eval()
            yield
    finally:
        for part, training in modes:
            part.training = training


class Alignments:
    """How the K words of some captions align with their pictures' M regions.

    Distributions over regions are (K, M) log-probabilities. Each quantity is computed when it is
    first read, so a caller pays only for those that it uses.
    """

    def __init__(self, network: Network, scene: Scene, captions: Captions) -> None:
        self.network = network
        self.scene = scene
        self.captions = captions
        self.mask = scene.mask[captions.owner]  # (K, M)

    @property
    def prior(self) -> Tensor:
        """p(z_t | y_<t)."""
        return self._step.prior

    @cached_property
    def q(self) -> Tensor:
        """q(z_t | Y). A posterior that reads phrases leaves all words but their nouns to p."""
        captions, posterior = self.captions, self.network.posterior
        q = normalise(
            posterior(self.scene, captions, self.network.embed(captions.words)), self.mask
        )
        if posterior.reads_phrases and captions.queries is not None:
            is_noun = captions.spread(torch.ones_like(captions.queries.noun, dtype=torch.bool))
            return q.where(is_noun[:, None], self.prior)
        return q

    @cached_property
    def q_of_phrases(self) -> PhraseScores:
        """q's scores for the captions' phrases."""
        scores = self.network.posterior.score_phrases(self.scene, self.captions)
        return scores or PhraseScores.of(self.of_phrases(self.q))

    def of_phrases(self, of_words: Tensor, value: float = IMPOSSIBLE) -> Tensor:
        """Each noun's row, with `value` for the regions that the captioner does not attend to."""
        return padded(self.captions.at_nouns(of_words), self.scene.visual.mask.shape[1], value)

    @cached_property
    def table(self) -> Tensor:
        """log p(y_t | z_t = i, y_<t): (K, M)."""
        from_regions = self.network.head.region_logits(self._region_values)
        return word_table(self._state_logits, from_regions, self.captions)

    @property
    def true_posterior(self) -> Tensor:
        """p(z_t | y_t, y_<t), by Bayes' rule."""
        return normalise(self.prior + self.table, self.mask)

    @property
    def marginal_log_likelihood(self) -> Tensor:
        """log Σ_i p(z_t = i) · p(y_t | z_t = i): (K,)."""
        return (self.prior + self.table).logsumexp(-1)

    @cached_property
    def soft_logits(self) -> Tensor:
        """The word logits under soft attention, z = E_p[z_t]: (K, V)."""
        head = self.network.head
        return head.soft_logits(
            self._state_logits, self.prior.exp(), self._region_values, self.captions
        )

    @property
    def soft_log_likelihood(self) -> Tensor:
        """log p(y_t | E_p[z_t], y_<t): (K,)."""
        return -functional.cross_entropy(self.soft_logits, self.captions.targets, reduction="none")

    def soft_and_sampled(self, samples: int, temperature: float) -> tuple[Tensor, Tensor]:
        """`soft_log_likelihood`, and the mean log p(y_t | z, y_<t) of Gumbel-Softmax samples of q.

        E_p[z_t] passes through the head as one more sample, and so shares their products.
        """
        head, from_states = self.network.head, self._state_logits
        z = torch.cat([self.prior.exp()[:, None], gumbel_softmax(self.q, samples, temperature)], 1)
        by_sample = head.sampled_log_likelihood(from_states, z, self._region_values, self.captions)
        return by_sample[:, 0], by_sample[:, 1:].mean(1)

    @property
    def class_logit(self) -> Tensor:
        """The network's logit for each word's class: (K, M)."""
        return own_class_logit(self.scene.class_logits, self.captions)

    def detector_logit(self, rows: Tensor) -> Tensor:
        """The untrained detector's logit on all regions, for each phrase's row."""
        queries = self.captions.queries
        assert queries is not None
        with without_autocast(rows.device):
            rows = rows.to(self._class_inputs.dtype)
            return queries.match(rows[:, :-1], self._class_inputs) + rows[:, -1:]

    @cached_property
    def _class_inputs(self) -> Tensor:
        detector, features = self.network.detector, self.scene.visual.regions
        features = features.to(self.scene.features.dtype)
        return detector.fc7(features) if detector else features

    @cached_property
    def _step(self) -> Step:
        state = self.network.language.start(self.scene)
        return self.network.advance(self.captions.previous, self.captions, state)

    @cached_property
    def _state_logits(self) -> Tensor:
        seen = self.network.head.seen(self._region_values, self.scene)
        return self.network.state_logits(self._step, self.captions, seen)

    @cached_property
    def _region_values(self) -> Tensor:
        return self.network.head.values(self.scene)
