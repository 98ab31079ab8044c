"""Every instance of some classes. Each class takes the road as a phrase, with no caption."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from cvae_grounding.core.batch import Visual
from cvae_grounding.core.errors import InputError
from cvae_grounding.core.predictions import GroundedSentence, GroundedWord, TrackPoint
from cvae_grounding.core.samples import Sentence
from cvae_grounding.core.timing import Timing
from cvae_grounding.grounding.confidence import FITTED, instance_cues, logistic
from cvae_grounding.grounding.instances import instances, single_scores
from cvae_grounding.grounding.linking import Linker
from cvae_grounding.grounding.pipeline import Pipeline
from cvae_grounding.grounding.placer import Placer, log_softmax
from cvae_grounding.grounding.sentence import shortlist
from cvae_grounding.metrics.boxes import as_array, as_box
from cvae_grounding.model.encoder import Scene
from cvae_grounding.model.grounding import BY_PHRASE
from cvae_grounding.model.network import evaluating
from cvae_grounding.model.posterior import PhraseScores
from cvae_grounding.outputs.exporting.categories import Categories
from cvae_grounding.outputs.plotting.frames import Frames
from cvae_grounding.outputs.result import Result, SampleInfo
from cvae_grounding.text.tokens import tokenize

LEAST_CONFIDENCE = 0.0001
"""Less sure instances are never given. Leaving them out costs AP next to nothing."""

_SHORTLIST = 192  # regions of each frame, for each class
_SEPARATOR = ", "


class _Class(NamedTuple):
    """q's view of one class in one picture or segment, whose regions `placer` has."""

    name: str
    placer: Placer
    scores: np.ndarray  # (M,)
    rivals: np.ndarray  # (M,) the best score of any class, this one included


def detect(
    pipeline: Pipeline,
    scene: Scene,
    names: Mapping[str, str],
    min_confidence: float = 0.0,
    timings: Sequence[Timing | None] | None = None,
    untrained: bool = False,
) -> list[GroundedSentence]:
    """For each picture or segment, the classes that it shows, with a word for each instance.

    Args:
        names: By each name to look for, its class. A class may have several.
        untrained: Go by the detector alone.
    """
    schema, visual, count = pipeline.schema, scene.visual, len(scene.mask)
    found = class_scores(pipeline, scene, names, untrained)
    weights = (FITTED if untrained else pipeline.calibration).instance
    totals = found.total.unflatten(0, (count, -1)).double().cpu().numpy()
    shifts = np.zeros((*totals.shape, 4), np.float32)
    if found.shifts is not None:
        shifts = found.shifts.unflatten(0, (count, -1)).float().cpu().numpy()
    classes, pictures = np.array(list(names.values())), []
    for b, real in enumerate(visual.mask.cpu().numpy()):
        boxes, frames = (part[b].cpu().numpy()[real] for part in (visual.boxes, visual.frames))
        timing = timings[b] if timings else None
        video = schema.layout.video or timing is not None or bool(frames.any())
        placer, words = Placer(boxes, frames, BY_PHRASE, video, timing), []
        scores, regions = totals[b][:, real], np.flatnonzero(real)
        for name in dict.fromkeys(names.values()):
            rows = np.flatnonzero(classes == name)
            best = rows[scores[rows].argmax(0)]  # each region answers to the name that suits it
            moved = placer.moved(shifts[b, best, regions], visual.sizes[b].tolist())
            view = _Class(name, moved, scores[rows].max(0), scores.max(0))
            words += _words(view, weights, max(min_confidence, LEAST_CONFIDENCE))
        pictures.append(_listed(words))
    return pictures


def class_scores(
    pipeline: Pipeline, scene: Scene, names: Iterable[str], untrained: bool = False
) -> PhraseScores:
    """Those of each name in the first picture, then in the second, and so on."""
    phrases, count = [[pipeline.lexicon.class_phrase(name)] for name in names], len(scene.mask)
    sentences = [Sentence(phrase.words) for (phrase,) in phrases]
    aligned = pipeline.read(scene.visual, scene, [sentences] * count, None, [phrases] * count)
    # Only a q that reads phrases has scores that can be compared between pictures.
    by_q = pipeline.network.posterior.reads_phrases and not untrained
    rule = BY_PHRASE if by_q else replace(BY_PHRASE, by="detector")
    return pipeline.scores(aligned.alignments, rule)


def require_open_vocabulary(pipeline: Pipeline) -> None:
    if not (layout := pipeline.schema.layout).extractor:
        raise InputError(
            f"This model cannot look for classes, as its features ({layout.provenance}) were not "
            "made by `cvae-ground extract`. Extract the pictures, and train on those."
        )


def _words(view: _Class, weights: Sequence[float], min_confidence: float) -> list[GroundedWord]:
    """The instances of a class, surest first. In a video each is a track."""
    name, placer, scores, rivals = view
    confidences = logistic(weights, instance_cues(placer, scores, rivals))
    if confidences.max() < min_confidence:
        return []
    # The same regions whatever the threshold, so that a box does not depend on it.
    kept = np.flatnonzero(confidences >= LEAST_CONFIDENCE)
    kept = kept[shortlist(scores[None, kept], placer.frames[kept], _SHORTLIST)]
    few = placer.over(placer.boxes[kept], placer.frames[kept])
    singles = single_scores(few, scores[kept])
    boxes = {
        kept[region]: box
        for regions in few.by_frame.values()
        for region, box in instances(few, regions, singles, len(regions)).items()
        if confidences[kept[region]] >= min_confidence
    }
    if not (heads := list(boxes)):
        return []
    things = placer.over(as_array(list(boxes.values())), placer.frames[heads])
    paths = [{0: n} for n in range(len(heads))]
    if placer.video:
        paths = Linker(things, scores[heads], scores[heads]).partition()
    words, chances, timing = [], np.exp(log_softmax(scores))[heads], placer.timing
    for path in paths:
        track = tuple(
            TrackPoint(f, as_box(things.boxes[n]), timing and timing.seconds[f], sure)
            for f, n in path.items()
            for sure in [float(confidences[heads[n]])]
        )
        best = max(track, key=lambda point: point.confidence)
        word = GroundedWord(0, name, best.box, best.frame, float(chances[path[best.frame]]))
        words.append(replace(word, track=track if placer.video else (), confidence=best.confidence))
    return sorted(words, key=lambda word: -word.confidence)


def _listed(words: Sequence[GroundedWord]) -> GroundedSentence:
    """The caption is the list of the words' classes."""
    tokens, listed, start = list[str](), list[GroundedWord](), 0
    for name, group in groupby(words, lambda word: word.label):
        extent = len(tokens), len(tokens) + len(tokenize(name))
        place = {"position": extent[1] - 1, "extent": extent, "span": (start, start + len(name))}
        listed += [replace(word, phrase=name, **place) for word in group]  # type: ignore[arg-type]
        tokens += tokenize(name)
        start += len(name) + len(_SEPARATOR)
    return GroundedSentence(tuple(tokens), tuple(listed))


def detections(
    pipeline: Pipeline,
    visual: Visual,
    pictures: Sequence[Frames],
    classes: Categories,
    min_confidence: float,
) -> list[Result]:
    """What `detect` finds in a batch, as users get it."""
    with evaluating(pipeline.network):
        timings = [frames.timing for frames in pictures]
        found = detect(pipeline, pipeline.encode(visual), classes.names, min_confidence, timings)
    return [
        Result(
            sentence.tokens,
            sentence.words,
            size=tuple(visual.sizes[b].int().tolist()),
            boxes=visual.boxes[b, visual.mask[b]].numpy(),
            frames=visual.frames[b, visual.mask[b]].numpy(),
            pictures=pictures[b],
            written=_SEPARATOR.join(dict.fromkeys(word.label for word in sentence.words)),
            sample=SampleInfo(classes=classes.ids),
        )
        for b, sentence in enumerate(found)
    ]
