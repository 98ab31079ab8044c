"""An inference network that refines the detector by what a noun's phrase says. Not in the paper."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from cvae_grounding.core.batch import END, NO_CLASS, Captions
from cvae_grounding.model.architecture import Architecture, DataSizes
from cvae_grounding.model.encoder import Scene, own_class_logit
from cvae_grounding.model.posterior import Posterior
from cvae_grounding.model.regions import normalise, widen

_MODIFIERS = 4
_GEOMETRY = 14
_HIDDEN = 64
_AREA_PRIOR = 0.3  # where the learnt prior starts: this much of a box's log-area


class PhrasePosterior(Posterior):
    """q(z_t = i | Y) ∝ exp(γ · o_i[class(y_t)] + weight · (evidence_i + prior_i)).

    In "chases a red ball", "red" modifies the noun and "chases" governs it. The evidence is linear
    in a region's features, with a vector for each modifier and governor. The prior says what
    size, place and look the noun's class and governor favour.

    It learns by contrast, under `MarginalObjective`: a noun's phrase must fit its own picture
    better than the others of the batch. As the fit is a sum over regions, a modifier can only help
    by describing the region that the noun picks.

    Args:
        weight: How far the learnt terms are trusted beside the detector.
        gamma: The weight of the detector's logit. With 0 the nouns too are learnt from scratch.
    """

    moments: Tensor
    articles: Tensor
    links: Tensor

    def __init__(self, weight: float = 0.4, gamma: float = 1.0) -> None:
        super().__init__()
        self.weight = weight
        self.gamma = gamma

    def build(self, shape: Architecture, sizes: DataSizes) -> None:
        if self.gamma:
            sizes.require_classifier("posterior.gamma")
        width = sizes.layout.region_width
        self.noun = _zeros(sizes.classes if self.gamma else sizes.words, width)
        self.modifier = _zeros(sizes.words, width)
        self.governor = _zeros(sizes.words, width)
        self.appearance = nn.Sequential(nn.Linear(width + _GEOMETRY, _HIDDEN), nn.ReLU())
        self.salience = nn.Linear(_HIDDEN, 1, bias=False)
        self.governor_prior = _zeros(sizes.words, _GEOMETRY + _HIDDEN)
        self.noun_prior = _zeros(len(self.noun.weight), _GEOMETRY)
        if self.gamma:  # classes that the detector finds alike share their prior
            self.class_prior = nn.Linear(sizes.class_width, _GEOMETRY)
            nn.init.zeros_(self.class_prior.weight)
            nn.init.zeros_(self.class_prior.bias)
        self.register_buffer("moments", torch.zeros(2, width))
        for name in ("articles", "links"):
            members = torch.tensor(sorted(getattr(sizes, name)), dtype=torch.long)
            self.register_buffer(name, torch.isin(torch.arange(sizes.words), members), False)

    def forward(self, scene: Scene, captions: Captions, embedded: Tensor) -> Tensor:
        nouns, described, expected = self._words(scene, captions)
        features, looks, salience = self._regions(scene)
        if not self.gamma:
            described = described + self.noun(nouns)
        learnt = captions.matmul(described, features.mT) + captions.matmul(expected, looks.mT)
        scores = self.weight * (learnt + salience[captions.owner])
        if self.gamma:
            return scores + self.gamma * own_class_logit(scene.class_logits, captions)
        return scores

    def own_loss(self, scene: Scene, captions: Captions) -> Tensor:
        classes = captions.pack(captions.classes)
        chosen = (classes != NO_CLASS).nonzero()[:, 0]
        nouns, described, expected = (part[chosen] for part in self._words(scene, captions))
        features, looks, salience = self._regions(scene)
        # Beside the detector, the noun's own vector only soaks up what the whole scene tells of the
        # noun, which would mislead the other terms. `forward` leaves it out.
        described = described + self.noun(nouns) * (0.075 if self.gamma else 1)
        evidence = torch.einsum("kd,bmd->kbm", described, features)
        if self.gamma and scene.class_logits is not None:
            evidence = evidence + self.gamma * scene.class_logits.permute(2, 0, 1)[classes[chosen]]
        prior = torch.einsum("kd,bmd->kbm", expected, looks) + salience
        prior = normalise(prior + _AREA_PRIOR * _log_area(scene.boxes), scene.mask)
        fit = (widen(evidence) + prior).logsumexp(-1)  # (nouns, B)
        loss = functional.cross_entropy(fit, captions.owner[chosen], reduction="sum")
        return loss / max(len(chosen), 1)

    def _words(self, scene: Scene, captions: Captions) -> tuple[Tensor, Tensor, Tensor]:
        """For each word as a noun: its row, and its vectors for the evidence and for the prior.

        Under Adam, the constant factors set how fast each table learns.
        """
        modifiers, governor = map(captions.pack, self.parse(captions.words))
        nouns = captions.pack(captions.classes).clamp_min(0) if self.gamma else captions.targets
        described = (self.modifier(modifiers) * (modifiers != END)[..., None]).sum(1)
        described = 0.075 * described + 0.025 * self.governor(governor)
        shape = self.noun_prior(nouns)
        if self.gamma and scene.class_vectors is not None:
            shape = (
                shape + self.class_prior(functional.normalize(scene.class_vectors.detach()))[nouns]
            )
        expected = 0.05 * self.governor_prior(governor) + 0.3 * functional.pad(shape, (0, _HIDDEN))
        return nouns, described, expected

    def _regions(self, scene: Scene) -> tuple[Tensor, Tensor, Tensor]:
        """What the evidence reads, what the prior reads, and the prior that holds for any word."""
        if self.training:  # the first batch sets each feature's mean and spread, for good
            real = scene.mask[..., None]
            mean = (scene.features * real).sum((0, 1)) / real.sum()
            spread = (((scene.features - mean).square() * real).sum((0, 1)) / real.sum()).sqrt()
            first = torch.stack([mean, spread + 0.01 * spread.mean() + 1e-12])
            self.moments.copy_(torch.where(self.moments.any(), self.moments, first))
        mean, spread = self.moments[0], self.moments[1].clamp_min(1e-12)
        features, geometry = (scene.features - mean) / spread.mean(), _geometry(scene.boxes)
        appearance = self.appearance(torch.cat([features / 2, geometry], -1))
        # Halfway to equal variances, so that the strongest features stay the strongest.
        levelled = features * (spread.mean() / spread).sqrt()
        salience = 0.2 * self.salience(appearance)[..., 0]
        return levelled, torch.cat([geometry, appearance], -1), salience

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
        return torch.stack(modifiers, -1), at(last_break - self.articles[at(last_break)].long())


def _zeros(rows: int, width: int) -> nn.Embedding:
    return nn.Embedding.from_pretrained(torch.zeros(rows, width), freeze=False)


def _log_area(boxes: Tensor) -> Tensor:
    return (boxes[..., 2:] - boxes[..., :2]).clamp_min(0.005).prod(-1).log()


def _geometry(boxes: Tensor) -> Tensor:
    """Size, place, shape and the edges touched, each of about mean 0 and variance 1 in photos."""
    area = (_log_area(boxes)[..., None] + 3.4) / 1.7
    centre, size = (
        (boxes[..., :2] + boxes[..., 2:]) / 2 - 0.5,
        (boxes[..., 2:] - boxes[..., :2]).clamp_min(0.01),
    )
    plain = [area, centre / 0.23, (centre.abs() - 0.19) / 0.13, (size - 0.27) / 0.25]
    curved = [area**2 / 2, (centre[..., 1:] / 0.23) ** 2 / 2, (size[..., :1] / size[..., 1:]).log()]
    return torch.cat([*plain, *curved, boxes[..., :2] < 0.02, boxes[..., 2:] > 0.98], -1)
