"""Moving true boxes that are given by time onto the frames that were extracted."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.samples import GivenPhrase, Mention, Sample, Sentence
from cvae_grounding.core.timing import UNSTATED, Instant
from cvae_grounding.features.source import FeatureSource

Boxed = TypeVar("Boxed", Mention, GivenPhrase)

_FAR_SECONDS = 0.5  # in which a thing may well have moved away
_SLACK_SECONDS = 0.1  # by which a box may lie outside its segment

_FAR = f"lie over {_FAR_SECONDS} s from any extracted frame. Extract with a higher --fps."
_BEYOND = "have a `frame` past those extracted. For the video's own number, write `video_frame`."
_TIMELESS = "do not say when they are. Give each its `seconds` or `video_frame`."


def on_extracted_frames(
    samples: Sequence[Sample], source: FeatureSource, file: Path
) -> list[Sample]:
    """A box goes to the nearest frame. Of a word's boxes on one frame, only the nearest stays."""

    def moved(sentence: Sentence, sample: Sample) -> Sentence:
        mentions = tuple(_moved(mention, sample, source, file) for mention in sentence.mentions)
        phrases = sentence.phrases and tuple(
            _moved(p, sample, source, file) for p in sentence.phrases
        )
        return replace(sentence, mentions=mentions, phrases=phrases)

    return [
        replace(sample, sentences=tuple(moved(sentence, sample) for sentence in sample.sentences))
        if sample.id in source.ids
        else sample
        for sample in samples
    ]


def _moved(word: Boxed, sample: Sample, source: FeatureSource, file: Path) -> Boxed:
    if not word.boxes:
        return word
    times = zip(word.frames, word.instants, strict=True)
    places = [_nearest_frame(frame, instant, sample, source, file) for frame, instant in times]
    least = dict(sorted(places, reverse=True))  # by frame, the smallest distance
    if min(least.values()) > _FAR_SECONDS:
        raise InputError(f"{file}: true boxes of {sample.id!r} {_FAR}")
    kept = [n for n, (frame, distance) in enumerate(places) if distance == least[frame]]
    boxes, frames = tuple(word.boxes[n] for n in kept), tuple(places[n][0] for n in kept)
    return replace(word, boxes=boxes, frames=frames, instants=())


def _nearest_frame(
    frame: int, instant: Instant | None, sample: Sample, source: FeatureSource, file: Path
) -> tuple[int, float]:
    """A box's extracted frame, and how many seconds away that is."""
    if instant is None or instant is UNSTATED:
        count = source.frame_count(sample.id)
        if frame >= count or (instant is UNSTATED and count > 1):
            raise InputError(
                f"{file}: true boxes of {sample.id!r} {_BEYOND if frame else _TIMELESS}"
            )
        return frame, 0.0
    if (timing := source.timing(sample.id)) is None:
        raise InputError(
            f"{source.path}: does not say when its frames are shown, which the boxes of {file} "
            "need. Run `cvae-ground extract` again, or give each box its extracted `frame`."
        )
    seconds, time = np.array(timing.seconds), instant.time(timing.frame_rate)
    # Without a span the segment is a whole video, and its frames are the midpoints of equal parts.
    start, end = sample.span or (0, seconds[-1] + seconds[0])
    if not start - _SLACK_SECONDS <= time <= end + _SLACK_SECONDS:
        raise InputError(
            f"{file}: a box of {sample.id!r} is at {time:g} s, outside its {start:g} to {end:g} s. "
            "Count seconds and frames from the start of the video."
        )
    distances = np.abs(seconds - time)
    return int(distances.argmin()), float(distances.min())
