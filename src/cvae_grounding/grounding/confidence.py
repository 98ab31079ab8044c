"""The chance that a box is right. Not in the paper.

    confidence = P(the thing is in the picture) · P(this is its box, if it is)

Each factor is a logistic function of a few cues. A softmax over regions cannot give the first, as
it sums to 1 whatever the picture shows, so that one comes from the detector's own logits.

The first factor is fitted as if absent things were common. Captions seldom name one, but a thing
that the model cannot see looks the same, and its box is as wrong. `fit` calibrates that factor
anew and, if val has true boxes, rescales the product: see `training/callbacks/survey.py`.

One of several things, be it a class's instance or a group's member, has no such two factors: its
rivals may well be right too. Its confidence is one logistic function of `instance_cues`.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cvae_grounding.core.layout import FeatureLayout
from cvae_grounding.core.predictions import GroundedWord, Member, TrackPoint
from cvae_grounding.grounding.placer import Placer, log_softmax
from cvae_grounding.metrics.boxes import HIT_ABOVE, as_array, iou
from cvae_grounding.text.phrases import Phrase

_EPSILON = np.finfo(float).eps
_ELSEWHERE = 0.3  # a region with less IoU than this with a box shows something else
_FAINTEST_RIVAL = 0.02  # odds below which it hardly matters how faint a rival is
_PRIOR_STRENGTH, _FITTING_STEPS = 2.0, 200


class Logits(NamedTuple):
    """How plainly each region shows a phrase's thing, on the detector's scale. Each is (M,).

    Attributes:
        phrase: The detector's logit for the phrase, plus the learnt look of its noun.
        noun: The same for its noun alone.
        everyday: The detector's mean logit for everyday nouns.
        evidence: What else has been learnt of whether the thing is there.
        context: What else training adds to `phrase` in choosing a region.
        distinct: By how much the detector prefers the phrase to the everyday nouns that are most
            like it, as "girl" and "man" are like "woman". It is worked out only for tracks.
    """

    phrase: np.ndarray
    noun: np.ndarray
    everyday: np.ndarray
    evidence: np.ndarray
    context: np.ndarray
    distinct: np.ndarray

    @classmethod
    def nothing(cls, regions: int) -> "Logits":
        return cls(*np.zeros((len(cls._fields), regions)))

    def at(self, regions: np.ndarray | slice) -> "Logits":
        return Logits(*(part[regions] for part in self))

    def presence_cues(self, scores: np.ndarray) -> np.ndarray:
        """The means of contrast with everyday nouns, noun and evidence, by softmax(scores)."""
        return self._cues() @ _softmax(scores)

    def plainness(self, calibration: "Calibration") -> np.ndarray:
        """(M,) the log-odds that the thing is there, by each region alone, plus `distinct`."""
        *weights, bias = calibration.presence
        return np.array(weights) @ self._cues() + bias + self.distinct

    def _cues(self) -> np.ndarray:
        return np.array([self.phrase - self.everyday, self.noun, self.evidence])


class Cues(NamedTuple):
    """About one box or, as arrays with the boxes along their last axis, about many.

    Attributes:
        of_presence: `Logits.presence_cues`; 0 unless `is_read`.
        of_place: The log-odds of the best region elsewhere against the best at the box; and the
            mean IoU with the box by `Logits.phrase` alone.
        is_read: Whether the phrase has `Logits`.
        is_tangible: False for a noun that names nothing to box.
    """

    of_presence: np.ndarray
    of_place: np.ndarray
    is_read: Any
    is_tangible: Any


class Calibration(NamedTuple):
    """The constants that turn cues into a probability.

    Attributes:
        presence: The weights of `Cues.of_presence`, and a bias.
        place: Likewise for `Cues.of_place`.
        unread: Stands in for the first factor where the detector has no logits.
        intangible: Multiplies the confidence of a noun that names nothing to box.
        scale: The weight and bias for the logit of the two factors' product.
        instance: The weights of `instance_cues`, and a bias.
    """

    presence: Sequence[float]
    place: Sequence[float]
    unread: float
    intangible: float
    scale: Sequence[float] = (1.0, 0.0)
    instance: Sequence[float] = (1.45, -0.3, -1.3, 1.0, 1.7)


FITTED = Calibration(
    presence=(1.27, 0.4, 0.81, -0.38),
    place=(-1.05, 2.76, -0.25),
    unread=0.33,
    intangible=0.13,
)
"""By `benchmarks/calibration.py`, on the boxes of Flickr8k-Entities' val split.

`instance` was chosen on the val splits of `benchmarks/instances.py`, and its weight for being named
on that of `benchmarks/labels.py`.
"""


def is_calibrated(layout: FeatureLayout) -> bool:
    """Whether the features are OWL-ViT's. Another detector's logits have another scale."""
    return bool(layout.extractor) or "owlvit" in layout.provenance.lower()


def estimate(cues: Cues, calibration: Calibration = FITTED) -> np.ndarray:
    place = logistic(calibration.place, cues.of_place)
    both = logistic(calibration.presence, cues.of_presence) * place
    scaled = logistic(calibration.scale, np.array([logit(both)]))
    chance = np.where(cues.is_read, scaled, calibration.unread * place)
    return chance * np.where(cues.is_tangible, 1, calibration.intangible)


def instance_cues(
    placer: Placer, scores: np.ndarray, rivals: np.ndarray, is_named: bool = False
) -> np.ndarray:
    """(4, M) what tells whether each region is one instance of a class, or one of a group.

    They are its score; how far that is behind the best of its frame; how far behind `rivals`, its
    best for any class; and whether a caption says that such things are there.
    """
    behind = np.empty_like(scores)
    for regions in placer.by_frame.values():
        behind[regions] = scores[regions].max() - scores[regions]
    return np.array([scores, behind, rivals - scores, np.full(len(scores), is_named)])


def logit(chances: np.ndarray) -> np.ndarray:
    chances = np.clip(chances, _EPSILON, 1 - _EPSILON)
    return np.log(chances / (1 - chances))


def logistic(weights: Sequence[float], cues: np.ndarray) -> np.ndarray:
    """The last weight is the bias."""
    return np.exp(-np.logaddexp(0, -(np.asarray(weights[:-1]) @ cues + weights[-1])))


def refitted(
    weights: Sequence[float], cues: np.ndarray, truth: np.ndarray, counts: np.ndarray | float = 1.0
) -> tuple[float, ...]:
    """The weights with which `logistic` best gives `truth`. On few cases they stay near `weights`.

    Each case, a column of `cues`, counts `counts` times.
    """
    inputs, start = np.vstack([cues, np.ones(len(truth))]), np.asarray(weights, float)
    # A logistic loss curves by a quarter at most, so steps by that bound never overshoot.
    inverse = np.linalg.inv(inputs * counts @ inputs.T / 4 + _PRIOR_STRENGTH * np.eye(len(start)))
    found = start
    for _ in range(_FITTING_STEPS):
        errors = counts * (logistic(found.tolist(), cues) - truth)
        found = found - inverse @ (inputs @ errors + _PRIOR_STRENGTH * (found - start))
    return tuple(found.tolist())


class Rater:
    """Gives the confidence of the words that `placer` has placed.

    Args:
        calibration: With None, confidence is the probability of the regions that match the box.
    """

    def __init__(self, placer: Placer, calibration: Calibration | None) -> None:
        self._placer, self.calibration = placer, calibration

    def __call__(
        self, word: GroundedWord, scores: np.ndarray, logits: Logits | None, phrase: Phrase
    ) -> GroundedWord:
        """The word with its confidence, and with those of any `TrackPoint`s.

        `scores` are its (M,) log-probabilities.
        """

        def rated(point: TrackPoint) -> TrackPoint:
            confidence = self._confidence(point, scores, logits, phrase.is_tangible)
            members = self._members(point, logits, confidence)
            return TrackPoint(point.frame, point.box, point.seconds, confidence, members)

        best = rated(TrackPoint(word.frame, word.box, members=word.members))
        track = tuple(rated(p) if isinstance(p, TrackPoint) else p for p in word.track)
        return replace(word, confidence=best.confidence, members=best.members, track=track)

    def _members(
        self, point: TrackPoint, logits: Logits | None, whole: float
    ) -> tuple[Member, ...]:
        """Each is as sure as the surest region that has its box; uncalibrated, as the `whole`."""
        if not point.members or logits is None or self.calibration is None:
            return tuple(Member(box, whole) for box in point.members)
        placer, scores = self._placer, logits.noun + logits.context
        regions = placer.by_frame[point.frame]
        cues = instance_cues(placer, scores, scores, is_named=True)
        chances = logistic(self.calibration.instance, cues[:, regions])
        overlaps = iou(as_array(point.members)[:, None], placer.boxes[regions])
        is_same = overlaps >= overlaps.max(1, keepdims=True).clip(max=HIT_ABOVE)
        return tuple(map(Member, point.members, (is_same * chances).max(1).tolist()))

    def _confidence(
        self, point: TrackPoint, scores: np.ndarray, logits: Logits | None, is_tangible: bool
    ) -> float:
        """Only the box's own frame counts."""
        regions = self._placer.by_frame[point.frame]
        parts = as_array(point.members or [point.box])
        overlaps = iou(self._placer.boxes[regions, None], parts).max(1)
        size_prior = 0 if point.members else self._placer.size_prior[regions]
        chances = _softmax(scores[regions] + size_prior)
        if self.calibration is None:
            matching = min(chances[overlaps > HIT_ABOVE].sum(), 1)
            return float(matching if is_tangible else matching * FITTED.intangible)
        here = Logits.nothing(len(regions)) if logits is None else logits.at(regions)
        agreement = _softmax(here.phrase + size_prior) @ overlaps
        of_place = np.array([_rival(chances, overlaps), agreement])
        cues = Cues(here.presence_cues(scores[regions]), of_place, logits is not None, is_tangible)
        return float(estimate(cues, self.calibration))


def _rival(chances: np.ndarray, overlaps: np.ndarray) -> float:
    elsewhere = overlaps < _ELSEWHERE
    odds = chances[elsewhere].max(initial=0) / chances[~elsewhere].max(initial=_EPSILON)
    return float(np.log(odds + _FAINTEST_RIVAL))


def _softmax(scores: np.ndarray) -> np.ndarray:
    return np.exp(log_softmax(scores))
