"""GVD-CVAE: the parts put together, and all that they say about given captions."""

from copy import deepcopy
from functools import cached_property

import torch
from torch import Tensor, nn
from torch.nn import functional

from cvae_grounding.core.batch import END, Captions
from cvae_grounding.model.architecture import Architecture, DataSizes
from cvae_grounding.model.encoder import Detector, Encoder, Scene, own_class_logit
from cvae_grounding.model.head import WordHead
from cvae_grounding.model.language import LanguageModel
from cvae_grounding.model.posterior import Posterior
from cvae_grounding.model.regions import gumbel_softmax, normalise
from cvae_grounding.model.table import word_table


class Network(nn.Module):
    """Encoder, language model with its prior, word head and inference network.

    Args:
        detector: The detector's classifier. The encoder trains a copy, and this one is kept as it
            is, for the baseline that has learnt nothing.
    """

    word_classes: Tensor

    def __init__(
        self, shape: Architecture, sizes: DataSizes, posterior: Posterior, detector: Detector | None
    ) -> None:
        super().__init__()
        self.encoder = Encoder(shape, sizes, deepcopy(detector))
        self.embed = nn.Sequential(
            nn.Embedding(sizes.words, shape.embedding), nn.Dropout(shape.dropout)
        )
        self.language = LanguageModel(shape, has_grid=sizes.layout.grid_width > 0)
        self.head = WordHead(shape, sizes)
        posterior.build(shape, sizes)
        self.posterior = posterior
        self.detector = detector and detector.requires_grad_(False)
        self.register_buffer("word_classes", torch.tensor(sizes.word_classes), persistent=False)

    def forward(self, scene: Scene, captions: Captions) -> "Alignments":
        """Align the captions' words with the regions of `scene`, which `self.encoder` made."""
        return Alignments(self, scene, captions)

    read = forward  # the earlier spelling


class Alignments:
    """A network's view of given captions. Each quantity is worked out when first asked for.

    Distributions over regions are (K, M) log-probabilities.
    """

    def __init__(self, network: Network, scene: Scene, captions: Captions) -> None:
        self.network = network
        self.scene = scene
        self.captions = captions
        self.mask = scene.mask[captions.owner]  # (K, M)

    @property
    def prior(self) -> Tensor:
        """p(z_t | y_<t)."""
        return self._decoded[1]

    @cached_property
    def q(self) -> Tensor:
        """q(z_t | Y)."""
        embedded = self.network.embed(self.captions.words)
        return normalise(self.network.posterior(self.scene, self.captions, embedded), self.mask)

    @cached_property
    def table(self) -> Tensor:
        """log p(y_t | z_t = i, y_<t): (K, M)."""
        from_regions = self.network.head.region_logits(self._values)
        return word_table(self._from_states, from_regions, self.captions)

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
        return head.soft_logits(self._from_states, self.prior.exp(), self._values, self.captions)

    @property
    def soft_log_likelihood(self) -> Tensor:
        """log p(y_t | E_p[z_t], y_<t): (K,)."""
        return -functional.cross_entropy(self.soft_logits, self.captions.targets, reduction="none")

    def sampled_log_likelihood(self, samples: int, temperature: float) -> Tensor:
        """The mean of log p(y_t | z, y_<t) over Gumbel-Softmax samples from q: (K,)."""
        z, head = gumbel_softmax(self.q, samples, temperature), self.network.head
        return head.sampled_log_likelihood(self._from_states, z, self._values, self.captions).mean(
            1
        )

    @property
    def class_logit(self) -> Tensor:
        """The network's logit for each word's class: (K, M)."""
        return own_class_logit(self.scene.class_logits, self.captions)

    @cached_property
    def detector_logit(self) -> Tensor:
        """The same from the detector as it came."""
        detector = self.network.detector
        return own_class_logit(
            detector(self.scene.features)[1] if detector else None, self.captions
        )

    @cached_property
    def _decoded(self) -> tuple[Tensor, Tensor]:
        language = self.network.language
        previous = functional.pad(self.captions.words[..., :-1], (1, 0), value=END)
        return language(self.network.embed(previous), self.captions, language.start(self.scene))[:2]

    @cached_property
    def _from_states(self) -> Tensor:
        return self.network.head.state_logits(self._decoded[0])

    @cached_property
    def _values(self) -> Tensor:
        return self.network.head.values(self.scene)
