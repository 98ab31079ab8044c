"""The pictures or moments of a collection that suit a sentence best.

Grounding takes some milliseconds a picture. So a store is first skimmed with a linear stand-in for
the model, and only its most promising samples take the road.
"""

from bisect import insort
from collections.abc import Iterator, Sequence
from dataclasses import replace
from heapq import nlargest
from typing import Generic, TypeVar

import numpy as np
from tqdm import tqdm

from cvae_grounding.core.predictions import GroundedWord, points_of
from cvae_grounding.core.samples import Sentence
from cvae_grounding.data.collate import collate_features
from cvae_grounding.data.formats.own.agreement import changed_files
from cvae_grounding.features.store import FeatureStore
from cvae_grounding.grounding.pipeline import Pipeline
from cvae_grounding.grounding.sources import frames_of
from cvae_grounding.model.network import evaluating
from cvae_grounding.outputs.result import Result

T = TypeVar("T")

_FEWEST_GROUNDED, _GROUNDED_FOR_EACH = 200, 5  # samples of a store, and for each that is wanted
_PROBED_SAMPLES, _PROBED_FRAMES = 48, 8
_RIDGE = 1e-6  # of the mean square of a feature
_LEAST_CONFIDENCE = 0.01  # that of a phrase which a moment lacks


def promising(pipeline: Pipeline, store: FeatureStore, sentence: Sentence, top: int) -> list[str]:
    """The ids among which the `top` best are to be looked for. It holds one sample at a time."""
    ids = list(filter(store.has_regions, store.ids))
    if len(ids) <= (count := max(_FEWEST_GROUNDED, _GROUNDED_FOR_EACH * top)):
        return ids
    probe = _probe(pipeline, store, ids[:: len(ids) // _PROBED_SAMPLES], sentence)

    def promise(sample_id: str) -> float:
        """The log of the chance that every phrase's thing is there."""
        plainness = store.project(sample_id, probe[:-1]).max(0) + probe[-1]
        return -float(np.logaddexp(0, -plainness).sum())

    return nlargest(count, tqdm(ids, "Skimming", leave=False, unit="", disable=None), promise)


def _probe(
    pipeline: Pipeline, store: FeatureStore, ids: Sequence[str], sentence: Sentence
) -> np.ndarray:
    """(D + 1, P) weights and biases that give each phrase's plainness from a region's features.

    It is fitted by least squares on some samples. For the untrained model it is exact.
    """
    width, asked = store.layout.region_width + 1, [[pipeline.lexicon.asked(sentence)]]
    squares, products = np.zeros((width, width)), np.zeros(1)
    for sample_id in ids:
        features = store.read(sample_id, range(_PROBED_FRAMES))
        with evaluating(pipeline.network):
            scene = pipeline.encode(collate_features([features], pipeline.schema.layout))
            plainness = pipeline.plainness(pipeline.read(scene.visual, scene, asked))
        inputs = np.column_stack([features.regions, np.ones(len(features.regions))])
        squares, products = squares + inputs.T @ inputs, products + inputs.T @ plainness.T
    squares += _RIDGE * squares.diagonal().mean() * np.eye(width)
    return np.linalg.solve(squares, products).astype(np.float32)


def on_original(result: Result, store: FeatureStore, sample_id: str) -> Result:
    """The result, drawn on the file that its sample was made from, if that is still the same."""
    file = store.origin.file(sample_id)
    if result.pictures or not (file and file.is_file()) or changed_files(store, {sample_id: file}):
        return result
    return replace(result, pictures=frames_of(file, store.read(sample_id)))


class Ranking(Generic[T]):
    """Keeps the `top` best moments of the results that it is shown, each with what it came from."""

    def __init__(self, top: int) -> None:
        self._top = top
        self.best: list[tuple[T, Result]] = []

    def add(self, origin: T, result: Result) -> None:
        for moment in _moments(result):
            insort(self.best, (origin, moment), key=lambda entry: -(entry[1].sample.score or 0))
            del self.best[self._top :]


def _moments(result: Result) -> Iterator[Result]:
    """A picture is one moment. In a video, each is made of tracks that overlap in time.

    Its `score` is the geometric mean of its phrases' confidences.
    """
    moments, last = list[list[GroundedWord]](), -1
    for word in sorted(result.words, key=lambda word: points_of(word)[0].frame):
        if (points := points_of(word))[0].frame > last:
            moments.append([])
        moments[-1].append(word)
        last = max(last, points[-1].frame)
    for words in moments:
        moment = replace(result, words=tuple(sorted(words, key=lambda word: word.position)))
        surest = [max(word.confidence for word in group) for group in moment.groups()]
        surest += [_LEAST_CONFIDENCE] * (len(result.groups()) - len(surest))
        score = float(np.prod(np.power(surest, 1 / len(surest))))
        yield replace(moment, sample=result.sample._replace(score=round(score, 4)))
