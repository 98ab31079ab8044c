"""What captions teach about phrases, as a correction to the detector's logits. Not in the paper."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from cvae_grounding.model.geometry import GEOMETRY_WIDTH, geometry, log_area
from cvae_grounding.model.regions import normalise

NO_WORD = 0
"""The id of padding, and of any word that was too rare to be learnt."""

_COMPONENTS = 128  # kept of a phrase's row, a region's features and its appearance
_HIDDEN = 64
_LEAST_VARIANCE = 1e-4  # as a share of the largest, so that an idle direction is not blown up

# Adam moves every weight by about the same step, so the scale on a table's output acts as that
# table's learning rate. These and the rest were chosen on the val splits of Flickr8k-Entities and
# Multi30k.
_ROW_SCALE = 0.02
_WORD_SCALE = 0.6
_CONTEXT_SCALE = 0.06
_GOVERNOR_SCALE = 0.2
_LOOK_SCALE = 0.3
_FEATURE_SCALE = 0.5  # of the many region features, beside the few geometric ones
_AREA_PRIOR = 0.3  # in training, the prior starts as this much of a box's log-area
_DETECTOR_TRUST = 0.6  # in training, the weight of the detector's logit
_EVIDENCE_WEIGHT = 0.7
_PRIOR_WEIGHT = 0.4


class Regions(NamedTuple):
    """B pictures' regions, as the detector's class layer reads them."""

    features: Tensor  # (B, M, H), each ending in a 1 for the bias
    boxes: Tensor  # (B, M, 4) as fractions of the picture
    mask: Tensor  # (B, M)
    appearance: Tensor | None  # (B, M, A)


class Queries(NamedTuple):
    """K phrases. Words are ids."""

    rows: Tensor  # (K, H) in the detector's class layer
    nouns: Tensor  # (K,) where the row is a learnt one
    modifiers: Tensor  # (K, most)
    governors: Tensor  # (K,)
    owner: Tensor  # (K,) each one's picture


class PhraseCorrection(nn.Module):
    """score_i = row · features_i + evidence_i + prior_i, of which it gives the last two.

    In "chases a red ball", "red" is a modifier and "chases" the governor:

        evidence_i = (W row + Σ modifiers) · appearance_i + noun · features_i
        prior_i = (V row + governor) · [geometry_i ; hidden_i]

    So the evidence says whether a region looks as described, and the prior which sizes, places and
    looks the phrase favours. Through W and V, a phrase that no caption had profits from those that
    resemble it. Every term starts at 0, which is the untrained detector.

    Args:
        words: How many ids there are.
        width: H, that of rows and features.
        appearance_width: A, or 0 to let the features stand in for appearance.
    """

    def __init__(self, words: int, width: int, appearance_width: int) -> None:
        super().__init__()
        self.rows, self.features = _Whitening(width), _Whitening(width)
        self.appearance = _Whitening(appearance_width) if appearance_width else None
        narrow, seen = self.features.width, (self.appearance or self.features).width
        self.row_evidence, self.row_context = _zeros(narrow, seen), _zeros(narrow, seen)
        self.modifier, self.noun = _zeros(words, seen), _zeros(words, narrow)
        self.hidden = nn.Linear(narrow + GEOMETRY_WIDTH, _HIDDEN)
        self.row_prior = _zeros(narrow, _HIDDEN)
        self.governor_place = _zeros(words, GEOMETRY_WIDTH)
        self.governor_prior = _zeros(words, _HIDDEN)

    def measure(self, rows: Tensor, regions: Regions) -> None:
        """Set the whitenings from a sample of the training data."""
        self.rows.measure(rows)
        self.features.measure(regions.features[regions.mask])
        if self.appearance is not None and regions.appearance is not None:
            self.appearance.measure(regions.appearance[regions.mask])

    def forward(self, queries: Queries, regions: Regions) -> Tensor:
        """(K, M) for each phrase in its own picture."""
        asked, offered = self._queries(queries), self._keys(regions)
        evidence, prior = (
            torch.stack([key[b] @ row for row, b in zip(query, queries.owner, strict=True)])
            for query, key in zip(asked, offered, strict=True)
        )
        return _EVIDENCE_WEIGHT * evidence + _PRIOR_WEIGHT * prior

    def loss(self, queries: Queries, regions: Regions) -> Tensor:
        """The cross-entropy of picking each phrase's own picture among the B, by the fit

        fit_b = log Σ_i softmax_i(prior_bi) · exp(logit_bi + evidence_bi) + context_b.

        As the fit is a sum over regions, a word can only help by describing the region that its
        noun picks. No box is needed.
        """
        asked, offered = self._queries(queries), self._keys(regions)
        logits, evidence, prior = (
            torch.einsum("kd,bmd->kbm", query, key)
            for query, key in zip((queries.rows, *asked), (regions.features, *offered), strict=True)
        )
        prior = normalise(prior + _AREA_PRIOR * log_area(regions.boxes), regions.mask)
        fit = (_DETECTOR_TRUST * logits + evidence + prior).logsumexp(-1)
        # A noun can often be guessed from its surroundings, as a surfer from the sea. This term
        # learns that, so that the evidence need not.
        seen, real = offered[0][..., : self.row_context.shape[1]], regions.mask[..., None]
        surroundings = (seen * real).sum(1) / real.sum(1)
        context = _CONTEXT_SCALE * self.rows(queries.rows) @ self.row_context @ surroundings.T
        return functional.cross_entropy(fit + context, queries.owner)

    def _queries(self, queries: Queries) -> tuple[Tensor, Tensor]:
        """The phrases' side of the evidence and of the prior."""
        rows = _ROW_SCALE * self.rows(queries.rows)
        described = _WORD_SCALE * _look_up(self.modifier, queries.modifiers).sum(1)
        look = _LOOK_SCALE * _look_up(self.noun, queries.nouns)
        place = _look_up(self.governor_place, queries.governors)
        favoured = _GOVERNOR_SCALE * _look_up(self.governor_prior, queries.governors)
        return (
            torch.cat([rows @ self.row_evidence + described, look], -1),
            torch.cat([place, rows @ self.row_prior + favoured], -1),
        )

    def _keys(self, regions: Regions) -> tuple[Tensor, Tensor]:
        """The regions' side of the evidence and of the prior."""
        features, place = self.features(regions.features), geometry(regions.boxes)
        seen = features if self.appearance is None else self.appearance(regions.appearance)
        hidden = self.hidden(torch.cat([_FEATURE_SCALE * features, place], -1)).relu()
        return torch.cat([seen, features], -1), torch.cat([place, hidden], -1)


class _Whitening(nn.Module):
    """The principal components, each divided by the square root of its standard deviation."""

    mean: Tensor
    axes: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = min(width, _COMPONENTS)
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("axes", torch.zeros(width, self.width))

    def measure(self, samples: Tensor) -> None:
        """Also scales the components to a mean variance of 1. Samples that are all alike give 0."""
        self.mean = samples.mean(0)
        centred = (samples - self.mean).double()
        variances, axes = torch.linalg.eigh(centred.T @ centred / len(samples))
        variances, axes = variances[-self.width :], axes[:, -self.width :]
        if variances[-1] > torch.finfo(torch.float32).eps * samples.square().mean():
            deviations = variances.clamp_min(_LEAST_VARIANCE * variances[-1]).sqrt()
            self.axes = (axes / (deviations * deviations.mean()).sqrt()).float()

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) @ self.axes


def _zeros(*shape: int) -> nn.Parameter:
    return nn.Parameter(torch.zeros(shape))


def _look_up(table: Tensor, ids: Tensor) -> Tensor:
    """The row of NO_WORD gets no gradient, and so stays 0."""
    return functional.embedding(ids, table, padding_idx=NO_WORD)
