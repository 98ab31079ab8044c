"""An inference network that starts as the detector and learns from captions. Not in the paper."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from cvae_grounding.core.batch import MOST_MODIFIERS, NO_CLASS, NO_TERM, Captions, Queries
from cvae_grounding.model.architecture import Architecture, DataSizes
from cvae_grounding.model.encoder import Scene
from cvae_grounding.model.geometry import GEOMETRY_WIDTH, geometry, log_area
from cvae_grounding.model.posterior import PhraseScores, Posterior
from cvae_grounding.model.precision import without_autocast
from cvae_grounding.model.regions import IMPOSSIBLE, normalise
from cvae_grounding.model.whitening import Whitening

HIDDEN_WIDTH = 64

# Adam moves every weight by about the same step, so the scale on a weight's output acts as its
# learning rate. These scale what each source adds to each part of a phrase's vector. All constants
# here were chosen on the val splits of Flickr8k-Entities, Multi30k and NWPU VHR-10.
SCALES = {
    # features, appearance, geometry, hidden
    "noun": (0.6, 0.03, 0.03, 0.03),
    "governor": (0.03, 0.03, 1.0, 0.2),
    "modifier": (0.25, 0.6, 0.03, 0.03),
    "row": (0.005, 0.02, 0.002, 0.02),
    "any": (0.03, 0.03, 0.03, 0.03),
}
TRUST_SCALE = 2.0
FEATURE_SCALE = 0.5  # of the many features in the hidden layer's input, beside the geometric few
EVIDENCE_RATIO = 1.75  # in grounding, how much more the evidence counts than the prior
_SURROUNDINGS_SCALE = 0.06
DETECTOR_WEIGHT = 0.6  # in the contrast, as the detector's logits are overconfident
_AREA_WEIGHT = 0.15  # in the contrast, the prior starts as this much of a box's log-area


class _Regions(NamedTuple):
    """What q reads of B pictures. Nothing here is learnt, so processes can exchange it."""

    class_inputs: Tensor  # (B, M, D) what the detector's class layer reads
    class_logits: Tensor  # (B, M, C)
    whitened: Tensor  # (B, M, ·) features, then appearance
    boxes: Tensor  # (B, M, 4)
    mask: Tensor  # (B, M, 1)


class PhrasePosterior(Posterior):
    """q(z = i | phrase) ∝ exp(trust · logit_i + weight · (1.75 · evidence_i + prior_i)).

    `logit` is the detector's, for the phrase. The rest is learnt, and starts at no effect:

        evidence_i = u · [features_i ; appearance_i]   whether the region looks as described
        prior_i = v · [geometry_i ; hidden_i]          the sizes and places that the phrase favours
        [u ; v] = noun + governor + Σ modifiers + trust · W row + any
        trust = γ · (1 + t_noun), and at most γ outside training

    For a noun that the detector cannot read, or is not trusted on, the noun's own evidence on the
    features has the weight 1.

    Each term of a phrase, such as the noun "ball", has a learnt vector. W reads the phrase's row in
    the detector's class layer, so a phrase that no caption had profits from those that resemble it.

    It learns by contrast, under `MarginalObjective`: a phrase must fit its own picture better than
    the others of the batch. That needs no box.

    Args:
        weight: How far evidence and prior count beside the detector.
        gamma: The weight of the detector's logit. With 0, all is learnt from scratch.
    """

    reads_phrases = True
    # The learnt weights mean nothing without these two, so a checkpoint keeps them.
    detector_weight: Tensor
    scales: Tensor  # (len(SCALES), width of [u ; v])

    def __init__(self, weight: float = 0.4, gamma: float = 1.0) -> None:
        super().__init__()
        self.weight = weight
        self.gamma = gamma

    def build(self, architecture: Architecture, sizes: DataSizes) -> None:
        detector, layout = self.detector, sizes.layout
        class_width = detector.classes.in_features if detector else layout.region_width
        fc7_width = class_width if detector and detector.has_fc7 else 0
        self.features = Whitening(fc7_width + layout.region_width, sizes.components)
        self.appearance = Whitening(layout.appearance_width, sizes.components)
        self.rows = Whitening(class_width + 1, sizes.components)
        self.hidden = nn.Linear(self.features.width + GEOMETRY_WIDTH, HIDDEN_WIDTH)

        widths = [self.features.width, self.appearance.width, GEOMETRY_WIDTH, HIDDEN_WIDTH]
        scales = torch.tensor(list(SCALES.values())).repeat_interleave(torch.tensor(widths), 1)
        self.register_buffer("scales", scales)
        self.register_buffer("detector_weight", torch.tensor(DETECTOR_WEIGHT))
        self.terms = nn.Parameter(torch.zeros(sizes.terms, sum(widths)))
        self.trust = nn.Parameter(torch.zeros(sizes.terms, 1))
        self.of_rows = nn.Parameter(torch.zeros(self.rows.width, sum(widths)))
        self.of_any = nn.Parameter(torch.zeros(sum(widths)))
        self.surroundings = nn.Parameter(torch.zeros(self.rows.width, sum(widths[:2])))

    def measure(self, scene: Scene, queries: Queries) -> None:
        self.features.measure(self._features(scene)[1][scene.mask])
        self.rows.measure(queries.rows[queries.rows.any(1)])
        if scene.appearance is not None:
            self.appearance.measure(scene.appearance[scene.mask])

    def grow(self, terms: int) -> None:
        more = 0, 0, 0, terms - len(self.terms)
        self.terms = nn.Parameter(functional.pad(self.terms.detach(), more))
        self.trust = nn.Parameter(functional.pad(self.trust.detach(), more))

    def forward(self, scene: Scene, captions: Captions, embedded: Tensor) -> Tensor:
        """Each phrase's scores stand at its noun."""
        return captions.spread(self.score_phrases(scene, captions).total)

    def score_phrases(self, scene: Scene, captions: Captions) -> PhraseScores:
        queries = captions.queries
        assert queries is not None
        with without_autocast(scene.mask.device):
            regions, (trust, noun, rest) = self._regions(scene), self._vectors(queries)
            rows = queries.rows.to(trust.dtype)
            logits = queries.match(rows[:, :-1], regions.class_inputs) + rows[:, -1:]
            if regions.class_logits.shape[-1]:
                of_class = regions.class_logits[queries.owner, :, queries.classes]
                logits = logits.where(queries.classes[:, None] == NO_CLASS, of_class)
            # Trust scales a logit's distance from its mean over the training regions.
            mean = rows[:, :-1] @ self.features.mean[: rows.shape[1] - 1, None] + rows[:, -1:]
            distrusted = (1 - trust.clamp_max(self.gamma)) * (logits - mean)
            # As far as the detector is in doubt, the noun's evidence stands in for it, in full.
            seen, doubt = self.features.width, (1 - trust * rows.any(1, keepdim=True)).clamp(0, 1)
            stand_in = doubt * noun[:, :seen]
            look = queries.match(stand_in, regions.whitened[..., :seen])
            others = noun + rest - functional.pad(stand_in, (0, noun.shape[1] - seen))
            evidence, prior = self._split(others)
            context = EVIDENCE_RATIO * queries.match(evidence, regions.whitened)
            context = self.weight * (context + queries.match(prior, self._prior_keys(regions)))
        total = logits - distrusted + look + context
        return PhraseScores(total, look / self.detector_weight - distrusted, context)

    def own_loss(self, scene: Scene, captions: Captions) -> Tensor:
        """The cross-entropy of picking each phrase's own picture b in the batch, by its fit:

            fit_b = log Σ_i softmax_i(prior_bi) · exp(trust · logit_bi + evidence_bi)

        As the fit is a sum over regions, a modifier can only help by describing the region that its
        noun picks. Like the other terms of the objective, the result is a mean over words.
        """
        queries = captions.queries
        assert queries is not None
        with without_autocast(scene.mask.device):
            has_phrase = torch.tensor(queries.counts, device=scene.mask.device)[:, None] > 0
            regions = self._regions(scene)._replace(mask=(scene.mask & has_phrase)[..., None])
            regions, first = _of_all_processes(regions) if self.training else (regions, 0)
            trust, noun, rest = self._vectors(queries)
            rows, mask = queries.rows.to(trust.dtype), regions.mask[..., 0]
            logits = _in_each_picture(rows[:, :-1], regions.class_inputs)  # (P, B, M)
            if regions.class_logits.shape[-1]:
                of_class = regions.class_logits.permute(2, 0, 1)[queries.classes]
                logits = logits.where(queries.classes[:, None, None] == NO_CLASS, of_class)
            evidence, prior = self._split(noun + rest)
            fit = self.detector_weight * trust[..., None] * logits
            fit = fit + _in_each_picture(evidence, regions.whitened)
            prior = _in_each_picture(prior, self._prior_keys(regions))
            fit = fit + normalise(prior + _AREA_WEIGHT * log_area(regions.boxes), mask)
            # A noun can often be guessed from its surroundings, as a surfer from the sea. This term
            # learns that, so that the evidence need not.
            mean = (regions.whitened * regions.mask).sum(1) / regions.mask.sum(1).clamp_min(1)
            guess = _SURROUNDINGS_SCALE * self._whitened_rows(queries) @ self.surroundings @ mean.T
            fit = (fit.logsumexp(-1) + guess).masked_fill(~mask.any(1), IMPOSSIBLE)
            loss = functional.cross_entropy(fit, first + queries.owner, reduction="sum")
        return loss / len(captions.owner)

    def penalty(self) -> Tensor:
        """A Gaussian prior, centred on the detector."""
        return self.terms.square().sum() + self.trust.square().sum() + self.of_rows.square().sum()

    def _vectors(self, queries: Queries) -> tuple[Tensor, Tensor, Tensor]:
        """Each phrase's trust (P, 1), and its [u ; v] in two parts: the noun's, and the rest."""
        of_noun, of_governor, of_modifier, of_row, of_any = self.scales
        terms = functional.embedding(queries.terms, self.terms, padding_idx=NO_TERM)
        trust = functional.embedding(queries.terms[:, 0], self.trust, padding_idx=NO_TERM)
        trust = self.gamma * (1 + TRUST_SCALE * trust)
        rest = of_governor * terms[:, 1] + of_modifier * terms[:, -MOST_MODIFIERS:].sum(1)
        rest = rest + of_row * trust * (self._whitened_rows(queries) @ self.of_rows)
        return trust, of_noun * terms[:, 0], rest + of_any * self.of_any

    def _split(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """u and v."""
        width = self.features.width + self.appearance.width
        return vectors[:, :width], vectors[:, width:]

    def _whitened_rows(self, queries: Queries) -> Tensor:
        return self.rows(queries.rows) * queries.rows.any(1, keepdim=True)

    def _features(self, scene: Scene) -> tuple[Tensor, Tensor]:
        """The class layer's inputs, and the features: those, and any others that are stored."""
        if self.detector is None or not self.detector.has_fc7:
            return scene.features, scene.features
        class_inputs = self.detector.fc7(scene.features)
        return class_inputs, torch.cat([class_inputs, scene.features], -1)

    def _regions(self, scene: Scene) -> _Regions:
        class_inputs, features = self._features(scene)
        nothing = features[..., :0]
        appearance = nothing if scene.appearance is None else scene.appearance
        class_logits = nothing if scene.class_logits is None else scene.class_logits.detach()
        whitened = torch.cat([self.features(features), self.appearance(appearance)], -1)
        mask = scene.mask[..., None]
        return _Regions(class_inputs, class_logits.to(features.dtype), whitened, scene.boxes, mask)

    def _prior_keys(self, regions: _Regions) -> Tensor:
        features, place = regions.whitened[..., : self.features.width], geometry(regions.boxes)
        hidden = self.hidden(torch.cat([FEATURE_SCALE * features, place], -1)).relu()
        return torch.cat([place, hidden], -1)


def _in_each_picture(vectors: Tensor, keys: Tensor) -> Tensor:
    return torch.einsum("pd,bmd->pbm", vectors, keys)


def _of_all_processes(regions: _Regions) -> tuple[_Regions, int]:
    """The pictures of the whole batch, and the index among them of this process's first."""
    if not torch.distributed.is_initialized():
        return regions, 0
    from torchmetrics.utilities.distributed import gather_all_tensors  # slow to import

    shares = gather_all_tensors(torch.cat(regions, -1))
    joined = nn.utils.rnn.pad_sequence([p for share in shares for p in share], batch_first=True)
    *parts, mask = joined.split([part.shape[-1] for part in regions], -1)
    first = sum(map(len, shares[: torch.distributed.get_rank()]))
    return _Regions._make([*parts, mask.bool()]), first
