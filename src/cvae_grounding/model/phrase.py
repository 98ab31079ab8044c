"""An inference network that refines the detector by what a noun's phrase says. Not in the paper."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from cvae_grounding.core.batch import END, NO_CLASS, Captions
from cvae_grounding.model.architecture import Architecture, DataSizes
from cvae_grounding.model.detector import own_class_logit
from cvae_grounding.model.encoder import Scene
from cvae_grounding.model.geometry import GEOMETRY_WIDTH, geometry, log_area
from cvae_grounding.model.posterior import Posterior
from cvae_grounding.model.regions import normalise, widen

_MODIFIERS = 4  # the most words before a noun that count as its modifiers
_APPEARANCE_WIDTH = 64

# Adam moves every weight by about the same step, so the scale on a table's output acts as that
# table's learning rate. These were chosen on the val split of Flickr8k-Entities.
_NOUN_SCALE = 0.075
_MODIFIER_SCALE = 0.075
_GOVERNOR_SCALE = 0.025
_NOUN_PRIOR_SCALE = 0.3
_GOVERNOR_PRIOR_SCALE = 0.05
_SALIENCE_SCALE = 0.2
_APPEARANCE_FEATURE_SCALE = 0.5  # of the many region features, beside the few geometric ones

_AREA_PRIOR = 0.3  # in training, the prior starts as this much of a box's log-area

# A channel's standard deviation is raised by a share of the channels' mean one, so that a nearly
# constant channel is not blown up, and by a trifle, in case all of them are constant.
_DEVIATION_SMOOTHING = 0.01
_LEAST_DEVIATION = 1e-12


class PhrasePosterior(Posterior):
    """q(z_t = i | Y) ∝ exp(γ · o_i[class(y_t)] + weight · (evidence_i + prior_i)).

    In "chases a red ball", "red" modifies the noun and "chases" governs it. Each word has learnt
    vectors for each of these roles:

        evidence_i = (Σ modifiers + governor) · features_i
        prior_i = (noun + governor) · [geometry_i ; appearance_i] + salience_i

    So the evidence says whether a region looks as described, and the prior which sizes, places and
    looks the noun and its governor favour.

    It learns by contrast, under `MarginalObjective`: a noun's phrase must fit its own picture
    better than the others of the batch. As the fit is a sum over regions, a modifier can only help
    by describing the region that the noun picks.

    Args:
        weight: How far the learnt terms are trusted beside the detector.
        gamma: The weight of the detector's logit. With 0 the nouns too are learnt from scratch.
    """

    moments: Tensor  # (2, D) each feature channel's mean and standard deviation
    articles: Tensor  # (V,) whether a word is one
    links: Tensor  # (V,) likewise

    def __init__(self, weight: float = 0.4, gamma: float = 1.0) -> None:
        super().__init__()
        self.weight = weight
        self.gamma = gamma

    def build(self, architecture: Architecture, sizes: DataSizes) -> None:
        if self.gamma:
            sizes.require_classifier("posterior.gamma")
        width = sizes.layout.region_width
        nouns = sizes.classes if self.gamma else sizes.words
        self.noun = _zeros(nouns, width)
        self.modifier = _zeros(sizes.words, width)
        self.governor = _zeros(sizes.words, width)
        self.appearance = nn.Sequential(
            nn.Linear(width + GEOMETRY_WIDTH, _APPEARANCE_WIDTH), nn.ReLU()
        )
        self.salience = nn.Linear(_APPEARANCE_WIDTH, 1, bias=False)
        self.governor_prior = _zeros(sizes.words, GEOMETRY_WIDTH + _APPEARANCE_WIDTH)
        self.noun_prior = _zeros(nouns, GEOMETRY_WIDTH)
        if self.gamma:  # from a class's row in the detector, so that similar classes share a prior
            self.class_prior = nn.Linear(sizes.class_width, GEOMETRY_WIDTH)
            nn.init.zeros_(self.class_prior.weight)
            nn.init.zeros_(self.class_prior.bias)
        self.register_buffer("moments", torch.zeros(2, width))
        for name, ids in (("articles", sizes.articles), ("links", sizes.links)):
            is_one = torch.tensor([word in ids for word in range(sizes.words)])
            self.register_buffer(name, is_one, persistent=False)

    def forward(self, scene: Scene, captions: Captions, embedded: Tensor) -> Tensor:
        nouns, evidence_queries, prior_queries = self._queries(scene, captions)
        evidence_keys, prior_keys, salience = self._keys(scene)
        if not self.gamma:
            evidence_queries = evidence_queries + self.noun(nouns)
        evidence = captions.matmul(evidence_queries, evidence_keys.mT)
        prior = captions.matmul(prior_queries, prior_keys.mT)
        scores = self.weight * (evidence + prior + salience[captions.owner])
        if self.gamma:
            return scores + self.gamma * own_class_logit(scene.class_logits, captions)
        return scores

    def own_loss(self, scene: Scene, captions: Captions) -> Tensor:
        """The cross-entropy of picking each noun's own picture among the batch's B, by the fit

        fit_b = log Σ_i softmax_i(prior_bi) · exp(γ · o_bi[class] + evidence_bi).
        """
        classes = captions.pack(captions.classes)
        chosen = (classes != NO_CLASS).nonzero()[:, 0]
        nouns, evidence_queries, prior_queries = (
            part[chosen] for part in self._queries(scene, captions)
        )
        evidence_keys, prior_keys, salience = self._keys(scene)
        # A noun can often be guessed from its surroundings, as a surfer from the sea. The noun's
        # own vector learns that, so that the modifiers' need not. It says little about which region
        # the noun is, so `forward` leaves it out unless there is no detector to say so.
        noun_scale = _NOUN_SCALE if self.gamma else 1
        evidence_queries = evidence_queries + self.noun(nouns) * noun_scale
        evidence = torch.einsum("kd,bmd->kbm", evidence_queries, evidence_keys)
        if self.gamma and scene.class_logits is not None:
            evidence = evidence + self.gamma * scene.class_logits.permute(2, 0, 1)[classes[chosen]]
        prior = torch.einsum("kd,bmd->kbm", prior_queries, prior_keys) + salience
        prior = normalise(prior + _AREA_PRIOR * log_area(scene.boxes), scene.mask)
        fit = (widen(evidence) + prior).logsumexp(-1)  # (nouns, B)
        loss = functional.cross_entropy(fit, captions.owner[chosen], reduction="sum")
        return loss / max(len(chosen), 1)

    def _queries(self, scene: Scene, captions: Captions) -> tuple[Tensor, Tensor, Tensor]:
        """The words' side of the products, with every word taken as a noun.

        Returns:
            Each word's row in the noun tables (K,), its query for the evidence (K, D), and its
            query for the prior (K, geometry + appearance).
        """
        modifiers, governor = map(captions.pack, self.parse(captions.words))
        nouns = captions.pack(captions.classes).clamp_min(0) if self.gamma else captions.targets
        of_modifiers = (self.modifier(modifiers) * (modifiers != END)[..., None]).sum(1)
        evidence = _MODIFIER_SCALE * of_modifiers + _GOVERNOR_SCALE * self.governor(governor)
        of_noun = self.noun_prior(nouns)
        if self.gamma and scene.class_vectors is not None:
            class_vectors = functional.normalize(scene.class_vectors.detach())
            of_noun = of_noun + self.class_prior(class_vectors)[nouns]
        of_governor = _GOVERNOR_PRIOR_SCALE * self.governor_prior(governor)
        # The noun's own prior is on geometry alone.
        prior = of_governor + _NOUN_PRIOR_SCALE * functional.pad(of_noun, (0, _APPEARANCE_WIDTH))
        return nouns, evidence, prior

    def _keys(self, scene: Scene) -> tuple[Tensor, Tensor, Tensor]:
        """The regions' side of the products.

        Returns:
            Each region's key for the evidence (B, M, D), its key for the prior
            (B, M, geometry + appearance), and its salience (B, M), the prior for any word.
        """
        if self.training:
            self._set_moments_once(scene)
        mean, deviation = self.moments[0], self.moments[1].clamp_min(_LEAST_DEVIATION)
        features, box_features = (scene.features - mean) / deviation.mean(), geometry(scene.boxes)
        appearance = self.appearance(
            torch.cat([_APPEARANCE_FEATURE_SCALE * features, box_features], -1)
        )
        # Partial whitening: divide each channel by the square root of its standard deviation.
        whitened = features * (deviation.mean() / deviation).sqrt()
        salience = _SALIENCE_SCALE * self.salience(appearance)[..., 0]
        return whitened, torch.cat([box_features, appearance], -1), salience

    def _set_moments_once(self, scene: Scene) -> None:
        """The first training batch sets them. `where` stands in for an `if` that stalls a GPU."""
        real = scene.mask[..., None]
        mean = (scene.features * real).sum((0, 1)) / real.sum()
        deviation = (((scene.features - mean).square() * real).sum((0, 1)) / real.sum()).sqrt()
        deviation = deviation + _DEVIATION_SMOOTHING * deviation.mean() + _LEAST_DEVIATION
        of_batch = torch.stack([mean, deviation])
        self.moments.copy_(torch.where(self.moments.any(), self.moments, of_batch))

    def parse(self, words: Tensor) -> tuple[Tensor, Tensor]:
        """Each word's modifiers (..., T, 4) and governor (..., T), with END for none.

        A phrase starts after an article or a linking word. Its governor is that link, or the word
        before that article.
        """
        steps = torch.arange(words.shape[-1], device=words.device)
        breaks = torch.where(self.articles[words] | self.links[words], steps, -1)
        last_break = functional.pad(breaks.cummax(-1).values[..., :-1], (1, 0), value=-1)

        def at(places: Tensor) -> Tensor:
            return words.gather(-1, places.clamp_min(0)).masked_fill(places < 0, END)

        earlier = [steps - back for back in range(1, _MODIFIERS + 1)]
        modifiers = [at(torch.where(places > last_break, places, -1)) for places in earlier]
        governors = torch.where(self.articles[at(last_break)], last_break - 1, last_break)
        return torch.stack(modifiers, -1), at(governors)


def _zeros(rows: int, width: int) -> nn.Embedding:
    return nn.Embedding.from_pretrained(torch.zeros(rows, width), freeze=False)
