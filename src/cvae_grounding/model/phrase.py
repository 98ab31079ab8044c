"""An inference network that starts as the detector and learns from captions. Not in the paper."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from cvae_grounding.core.batch import MOST_MODIFIERS, NO_CLASS, NO_TERM, Captions, Queries, Visual
from cvae_grounding.model.architecture import Architecture, DataSizes
from cvae_grounding.model.contrast import Said, chance_unnamed, of_all_processes, presence_loss
from cvae_grounding.model.encoder import Scene
from cvae_grounding.model.geometry import GEOMETRY_WIDTH, geometry, overlaps
from cvae_grounding.model.posterior import PhraseScores, Posterior
from cvae_grounding.model.precision import without_autocast
from cvae_grounding.model.refiner import Candidates, Refiner, box_loss, members
from cvae_grounding.model.regions import IMPOSSIBLE, padded
from cvae_grounding.model.which import which_scores
from cvae_grounding.model.whitening import Whitening

HIDDEN_WIDTH = 64

# Adam moves every weight by about the same step, so the scale on a weight's output acts as its
# learning rate. These scale what each source adds to each part of a phrase's vector. All constants
# here were chosen on the val splits of Flickr8k-Entities, Multi30k, NWPU VHR-10 and m2cai16.
SCALES = {
    # features, appearance, geometry, hidden
    "noun": (0.6, 0.03, 0.1, 0.1),
    "governor": (0.03, 0.03, 0.1, 0.1),
    "modifier": (0.4, 0.6, 0.03, 0.03),
    "row": (0.005, 0.02, 0.02, 0.02),
    "any": (0.3, 0.03, 0.1, 0.1),
}
TRUST_SCALE = 2.0
FEATURE_SCALE = 0.5  # of the many features in the hidden layer's input, beside the geometric few
EVIDENCE_RATIO = 1.75
_NOUN_BIAS_SCALE, _SHARED_BIAS_SCALE = 3.0, 10.0
_PENALTY = 6.0
_SURE_ABOVE = 2.0  # the log-odds of presence at which a phrase's boxes teach at half weight
_FAINT_OVERLAP = 0.05  # in squared IoU; a region that overlaps less borrows little appearance


class _Regions(NamedTuple):
    """What q reads of B pictures. Nothing here is learnt, so processes can exchange it."""

    class_inputs: Tensor  # (B, M, D) what the detector's class layer reads
    class_logits: Tensor  # (B, M, C) the network's; 0 for a region that it does not attend to
    whitened: Tensor  # (B, M, ·) features, then appearance
    mask: Tensor  # (B, M, 1)


class _Vectors(NamedTuple):
    """What has been learnt of P phrases."""

    trust: Tensor  # (P, 1)
    bias: Tensor  # (P, 1)
    stand_in: Tensor  # (P, ·) the part of u that stands in for the detector
    evidence: Tensor  # (P, ·) u
    prior: Tensor  # (P, ·) v


class PhrasePosterior(Posterior):
    """q(z = i | phrase) ∝ exp(trust · logit_i + which_i + weight · learnt_i).

    `logit` is the detector's, for the phrase, and `which` is from `which_scores`. The rest starts
    at no effect:

        learnt_i = ratio · evidence_i + prior_i + joint_i
        evidence_i = u · [features_i ; appearance_i]   whether the region looks as described
        prior_i = v · [geometry_i ; hidden_i]          the sizes and places that the phrase favours
        joint_i                                        the `Refiner`'s, which also adjusts the box
        [u ; v] = noun + governor + Σ modifiers + trust · W row + any
        trust = γ · (1 + t_noun), and at most γ outside training

    For a noun that the detector cannot read, or is not trusted on, the noun's own evidence on the
    features has the weight 1.

    Each term of a phrase, such as the noun "ball", has a learnt vector. W reads the phrase's row in
    the detector's class layer, so a phrase that no caption had profits from those that resemble it.

    It learns under `MarginalObjective`, without a box. Trust and evidence learn which pictures name
    a phrase, and that a plural has as many members as it says. Prior and refiner learn to recover
    those two's boxes from noisy scores.

    Args:
        weight: How far what is learnt counts beside the detector.
        gamma: The weight of the detector's logit. With 0, all is learnt from scratch.
        noise: The standard deviation of that noise, in logits.
        ratio: In choosing a region, how much more the evidence counts than the prior.
        refine: From 0 to 1, how far the prior and the refiner are heeded.
    """

    reads_phrases = True
    # (len(SCALES), width of [u ; v]). The weights mean nothing without it, so checkpoints keep it.
    scales: Tensor

    def __init__(
        self,
        weight: float = 0.4,
        gamma: float = 1.0,
        noise: float = 1.3,
        ratio: float = EVIDENCE_RATIO,
        refine: float = 1.0,
    ) -> None:
        super().__init__()
        self.weight = weight
        self.gamma = gamma
        self.noise = noise
        self.ratio = ratio
        self.refine = refine

    def build(self, architecture: Architecture, sizes: DataSizes) -> None:
        detector, layout = self.detector, sizes.layout
        class_width = detector.classes.in_features if detector else layout.region_width
        fc7_width = class_width if detector and detector.has_fc7 else 0
        self.features = Whitening(fc7_width + layout.region_width, sizes.components)
        self.appearance = Whitening(layout.appearance_width, sizes.components)
        self.rows = Whitening(class_width + 1, sizes.components)
        self.hidden = nn.Linear(self.features.width + GEOMETRY_WIDTH, HIDDEN_WIDTH)
        # Otherwise a class word's row gives the same logits as the network does.
        self._reads_classes = architecture.train_classifier or bool(fc7_width)
        self.refiner = Refiner(GEOMETRY_WIDTH + HIDDEN_WIDTH)

        widths = [self.features.width, self.appearance.width, GEOMETRY_WIDTH, HIDDEN_WIDTH]
        scales = torch.tensor(list(SCALES.values())).repeat_interleave(torch.tensor(widths), 1)
        self.register_buffer("scales", scales)
        self.terms = nn.Parameter(torch.zeros(sizes.terms, sum(widths)))
        self.trust = nn.Parameter(torch.zeros(sizes.terms, 1))
        self.bias = nn.Parameter(torch.zeros(sizes.terms, 1))  # NO_TERM's is shared by all
        self.of_rows = nn.Parameter(torch.zeros(self.rows.width, sum(widths)))
        self.of_any = nn.Parameter(torch.zeros(sum(widths)))

    def measure(self, scene: Scene, queries: Queries) -> None:
        visual = scene.visual
        self.features.measure(self._features(visual.regions[visual.mask])[1])
        self.rows.measure(queries.rows[queries.rows.any(1)])
        if scene.appearance is not None:
            self.appearance.measure(scene.appearance[scene.mask])

    def grow(self, terms: int) -> None:
        more = 0, 0, 0, terms - len(self.terms)
        for name in ("terms", "trust", "bias"):
            setattr(self, name, nn.Parameter(functional.pad(getattr(self, name).detach(), more)))

    def forward(self, scene: Scene, captions: Captions, embedded: Tensor) -> Tensor:
        """Each phrase's scores by itself, over the attended regions. They stand at its noun."""
        assert captions.queries is not None
        visual = scene.visual.first(scene.mask.shape[1])
        with without_autocast(scene.mask.device):
            return captions.spread(self._alone(scene, visual, captions.queries)[0].total)

    def score_phrases(self, scene: Scene, captions: Captions) -> PhraseScores:
        queries, visual = captions.queries, scene.visual
        assert queries is not None
        with without_autocast(scene.mask.device):
            scores, keys = self._alone(scene, visual, queries)
            joint, shifts = torch.zeros_like(scores.total), keys.new_zeros(*scores.total.shape, 4)
            for frame in visual.frames.unique():
                found = self._candidates(scores.total, visual, queries, frame)
                more, moved = self.refiner(found, keys, queries)
                # The refiner favours the usual one of several. Words such as "smaller" know better.
                more = _damped(more, queries) * (1 - queries.which[:, -1:])
                more, moved = self.refine * self.weight * more, self.refine * moved
                joint = found.added(more, joint)
                shifts = shifts.scatter_add(1, found.regions[..., None].expand_as(moved), moved)
        total, context = scores.total + joint, scores.context + joint
        return scores._replace(total=total, context=context, shifts=shifts)

    def own_loss(self, scene: Scene, captions: Captions) -> Tensor:
        """`presence_loss` + `box_loss`. Like the objective's other terms, a mean over words.

            presence_b = bias_noun + log mean_i exp(trust · logit_bi + evidence_bi)

        As that is a sum over regions, a modifier can only help by describing the region that its
        noun picks.
        """
        queries, visual = captions.queries, scene.visual
        assert queries is not None
        with without_autocast(scene.mask.device):
            regions, vectors = self._regions(scene, visual), self._vectors(queries)
            presence, owner, unnamed = self._presence(regions, vectors, queries)
            # Phrases of one noun have nearly the same scores, and would teach each other's box.
            sure = (presence.gather(1, owner[:, None])[:, 0].detach() - _SURE_ABOVE).sigmoid()
            taught = sure * ~queries.has_twin * self._box_loss(regions, vectors, visual, captions)
            loss = presence_loss(presence, owner, unnamed) + taught
        return loss.sum() / len(captions.owner)

    def penalty(self) -> Tensor:
        """A Gaussian prior, centred on the detector."""
        squares = (weights.square().sum() for weights in (self.terms, self.trust, self.of_rows))
        return _PENALTY * torch.stack([*squares]).sum()

    def _presence(
        self, regions: _Regions, vectors: _Vectors, queries: Queries
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The arguments of `presence_loss`, over the pictures of all processes."""
        has_phrase = torch.tensor(queries.counts, device=regions.mask.device)[:, None, None] > 0
        regions = regions._replace(mask=regions.mask & has_phrase)
        said, first = Said.of(queries), 0
        if self.training:
            parts, said, first = of_all_processes(regions, said)
            regions = _Regions._make(parts)
        mask, rows = regions.mask[..., 0].bool(), queries.rows.to(vectors.trust.dtype)
        logits = _in_each_picture(rows[:, :-1], regions.class_inputs) + rows[:, -1:, None]
        if regions.class_logits.shape[-1]:
            of_class = regions.class_logits.permute(2, 0, 1)[queries.classes]
            logits = logits.where(
                (queries.classes[:, None, None] == NO_CLASS) | (of_class == 0), of_class
            )
        fit = vectors.trust[..., None] * (logits - self._mean_logit(rows)[..., None])
        fit = (fit + _in_each_picture(vectors.evidence, regions.whitened)).masked_fill(
            ~mask, IMPOSSIBLE
        )
        presence = fit.logsumexp(-1) - mask.sum(1).clamp_min(1).log() + vectors.bias
        unnamed = chance_unnamed(queries.terms, said, len(mask)).masked_fill(~mask.any(1), 1)
        return presence, first + queries.owner, unnamed.to(presence.dtype)

    def _box_loss(
        self, regions: _Regions, vectors: _Vectors, visual: Visual, captions: Captions
    ) -> Tensor:
        """In a video, within the frame on which the phrase scores best."""
        queries = captions.queries
        assert queries is not None
        clean = self._by_looks(regions, vectors, queries).total
        clean = clean + self._which(clean, visual, queries)
        # A count is news to the looks, so they learn from it. One thing's box is their own opinion.
        clean = clean.where(queries.things[:, None] != 1, clean.detach())
        with torch.no_grad():
            best = clean.masked_fill(~visual.mask[queries.owner], IMPOSSIBLE).argmax(1)
            frame = visual.frames[queries.owner, best][:, None]
            targets = members(self._candidates(clean, visual, queries, frame), queries.things)
        keys = self._keys(regions, visual)
        noisy = clean + self.noise * torch.randn_like(clean) if self.training else clean
        found = self._candidates(noisy + queries.match(vectors.prior, keys), visual, queries, frame)
        more, shifts = self.refiner(found, keys, queries)
        if captions.boxed:  # true boxes teach the shifts, and guessed ones would pull against them
            shifts = shifts.detach()
        return box_loss(found._replace(scores=found.scores + more), shifts, *targets)

    def _alone(self, scene: Scene, visual: Visual, queries: Queries) -> tuple[PhraseScores, Tensor]:
        """The scores before the refiner, and the keys that it reads."""
        regions, vectors = self._regions(scene, visual), self._vectors(queries)
        scores, keys = self._by_looks(regions, vectors, queries), self._keys(regions, visual)
        keys = _damped(keys, queries)
        more = self.refine * self.weight * queries.match(vectors.prior, keys)
        more = more + self._which(scores.total + more, visual, queries)
        return scores._replace(total=scores.total + more, context=scores.context + more), keys

    @torch.no_grad()
    def _which(self, scores: Tensor, visual: Visual, queries: Queries) -> Tensor:
        """What words such as "on the left" add to (P, M) scores, within each frame."""
        added = torch.zeros_like(scores)
        for frame in visual.frames.unique() if queries.chooses else ():
            found = self._candidates(scores, visual, queries, frame)
            added = found.added(which_scores(found, queries.which, queries.things), added)
        return added * queries.which[:, -1:].sign()

    def _by_looks(self, regions: _Regions, vectors: _Vectors, queries: Queries) -> PhraseScores:
        """The scores by the detector and the evidence alone."""
        rows = queries.rows.to(vectors.trust.dtype)
        logits = queries.match(rows[:, :-1], regions.class_inputs) + rows[:, -1:]
        if regions.class_logits.shape[-1]:
            of_class = regions.class_logits[queries.owner, :, queries.classes]
            logits = logits.where(
                (queries.classes[:, None] == NO_CLASS) | (of_class == 0), of_class
            )
        # Trust scales a logit's distance from its mean over the training regions.
        distrusted = (1 - vectors.trust.clamp_max(self.gamma)) * (logits - self._mean_logit(rows))
        stand_in = queries.match(vectors.stand_in, regions.whitened)
        evidence = queries.match(vectors.evidence, regions.whitened) - stand_in
        look, context = stand_in - distrusted, self.weight * self.ratio * evidence
        return PhraseScores(logits + look + context, look, context, evidence + vectors.bias)

    def _candidates(
        self, scores: Tensor, visual: Visual, queries: Queries, frame: Tensor
    ) -> Candidates:
        allowed = visual.mask[queries.owner] & (visual.frames[queries.owner] == frame)
        return Candidates.best(
            scores, allowed, visual.relative_boxes.to(scores.dtype), queries.owner
        )

    def _vectors(self, queries: Queries) -> _Vectors:
        of_noun, of_governor, of_modifier, of_row, of_any = self.scales
        nouns, is_read = queries.terms[:, 0], queries.rows.any(1, keepdim=True)
        terms = functional.embedding(queries.terms, self.terms, padding_idx=NO_TERM)
        trust = self.gamma * (1 + TRUST_SCALE * functional.embedding(nouns, self.trust, NO_TERM))
        bias = _NOUN_BIAS_SCALE * self.bias[nouns] * (nouns != NO_TERM)[:, None]
        noun, modifiers = of_noun * terms[:, 0], terms[:, -MOST_MODIFIERS:].sum(1)
        by_any, by_rows = _damped(self.of_any, queries), _damped(self.of_rows, queries)
        whole = noun + of_governor * terms[:, 1] + of_modifier * modifiers + of_any * by_any
        whole = whole + of_row * trust * is_read * (self.rows(queries.rows) @ by_rows)
        # As far as the detector is in doubt, the noun's evidence stands in for it, in full.
        stand_in = (1 - trust * is_read).clamp(0, 1) * noun[:, : self.features.width]
        width = self.features.width + self.appearance.width
        bias = bias + _SHARED_BIAS_SCALE * self.bias[NO_TERM]
        return _Vectors(trust, bias, padded(stand_in, width, 0), whole[:, :width], whole[:, width:])

    def _mean_logit(self, rows: Tensor) -> Tensor:
        return rows[:, :-1] @ self.features.mean[: rows.shape[1] - 1, None] + rows[:, -1:]

    def _features(self, stored: Tensor) -> tuple[Tensor, Tensor]:
        """The class layer's inputs, and the features: those, and any others that are stored."""
        stored = stored.to(self.scales.dtype)
        if self.detector is None or not self.detector.has_fc7:
            return stored, stored
        class_inputs = self.detector.fc7(stored)
        return class_inputs, torch.cat([class_inputs, stored], -1)

    def _regions(self, scene: Scene, visual: Visual) -> _Regions:
        class_inputs, features = self._features(visual.regions)
        class_logits = features[..., :0]
        if scene.class_logits is not None and self._reads_classes:
            class_logits = padded(scene.class_logits.detach().mT, features.shape[1], 0).mT
        whitened = self.features(features)
        if visual.appearance is not None:
            whitened = torch.cat([whitened, self._appearance(visual, visual.appearance)], -1)
        return _Regions(
            class_inputs, class_logits.to(features.dtype), whitened, visual.mask[..., None]
        )

    def _appearance(self, visual: Visual, stored: Tensor) -> Tensor:
        """A region that has none borrows it from the described regions that it overlaps."""
        described, count, boxes = self.appearance(stored), stored.shape[1], visual.relative_boxes
        weights = overlaps(boxes[:, count:], boxes[:, :count])[..., 0].square().to(described.dtype)
        weights = weights / (weights.sum(-1, keepdim=True) + _FAINT_OVERLAP)
        return torch.cat([described, weights @ described], 1)

    def _keys(self, regions: _Regions, visual: Visual) -> Tensor:
        features = regions.whitened[..., : self.features.width]
        place = geometry(visual.relative_boxes.to(features.dtype))
        hidden = self.hidden(torch.cat([FEATURE_SCALE * features, place], -1)).relu()
        return torch.cat([place, hidden], -1)


def _damped(shared: Tensor, queries: Queries) -> Tensor:
    """The same values, with their gradient scaled by `Queries.reach`."""
    return shared if queries.reach == 1 else shared.detach().lerp(shared, queries.reach)


def _in_each_picture(vectors: Tensor, keys: Tensor) -> Tensor:
    return torch.einsum("pd,bmd->pbm", vectors, keys)
