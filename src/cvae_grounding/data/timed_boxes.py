"""Moving true boxes that are given by time onto the frames that were extracted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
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
    """A box goes to the nearest frame. Of a word's that go to the same, only the nearest stays."""
    mover = _Mover(source, file)
    return [mover.sample(sample) if sample.id in source.ids else sample for sample in samples]


@dataclass
class _Mover:
    source: FeatureSource
    file: Path

    def sample(self, sample: Sample) -> Sample:
        def moved(sentence: Sentence) -> Sentence:
            mentions = tuple(self._moved(mention, sample) for mention in sentence.mentions)
            phrases = sentence.phrases and tuple(self._moved(p, sample) for p in sentence.phrases)
            return replace(sentence, mentions=mentions, phrases=phrases)

        return replace(sample, sentences=tuple(map(moved, sample.sentences)))

    def _error(self, sample: Sample, cause: str) -> InputError:
        return InputError(f"{self.file}: true boxes of {sample.id!r} {cause}")

    def _moved(self, word: Boxed, sample: Sample) -> Boxed:
        if not word.boxes:
            return word
        places = [self._place(*own, sample) for own in zip(word.frames, word.instants, strict=True)]
        least = dict(sorted(places, reverse=True))  # by frame, the smallest distance
        if min(least.values()) > _FAR_SECONDS:
            raise self._error(sample, _FAR)
        kept = [n for n, (frame, distance) in enumerate(places) if distance == least[frame]]
        boxes, frames = tuple(word.boxes[n] for n in kept), tuple(places[n][0] for n in kept)
        return replace(word, boxes=boxes, frames=frames, instants=())

    def _place(self, frame: int, instant: Instant | None, sample: Sample) -> tuple[int, float]:
        """A box's extracted frame, and how many seconds away that is."""
        if instant is None or instant is UNSTATED:
            count = self.source.frame_count(sample.id)
            if frame >= count or (instant is UNSTATED and count > 1):
                raise self._error(sample, _BEYOND if frame else _TIMELESS)
            return frame, 0.0
        if (timing := self.source.timing(sample.id)) is None:
            raise InputError(
                f"{self.source.path}: does not say when its frames are shown, which the boxes of "
                f"{self.file} need. Run `cvae-ground extract` again, or give each box its `frame` "
                "among those extracted."
            )
        seconds, time = np.array(timing.seconds), instant.time(timing.frame_rate)
        # Without a span the segment is a whole video, and its frames the middles of equal parts.
        start, end = sample.span or (0, seconds[-1] + seconds[0])
        if not start - _SLACK_SECONDS <= time <= end + _SLACK_SECONDS:
            raise InputError(
                f"{self.file}: a box of {sample.id!r} is at {time:g} s, outside its {start:g} to "
                f"{end:g} s. Count seconds and frames from the start of the video."
            )
        distances = np.abs(seconds - time)
        return int(distances.argmin()), float(distances.min())
