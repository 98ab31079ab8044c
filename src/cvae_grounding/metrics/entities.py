"""What Flickr30k Entities and ActivityNet Entities share: accuracy, and the submission format."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import numpy as np

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.files import expecting, read_json, write_json
from cvae_grounding.core.predictions import GroundedSentence, GroundedWord, Predictions
from cvae_grounding.core.samples import Mention
from cvae_grounding.metrics.boxes import HIT_ABOVE, as_array, as_box, entity_iou
from cvae_grounding.metrics.caption_files import EXTERNAL_DATA
from cvae_grounding.metrics.generation import GenerationF1
from cvae_grounding.metrics.outcomes import (
    Counts,
    Match,
    Outcome,
    count,
    is_plural,
    macro_mean,
    match,
    micro_mean,
)
from cvae_grounding.metrics.scorer import Scorer

Mode = Literal["GT", "gen"]
"""Whether the captions were given or generated, as a submission's `eval_mode` spells it."""


class EntitiesScorer(Scorer):
    """Each annotated word is judged by the first prediction at its position; none is a miss."""

    scores_generated = True
    video = False

    def score_given(self, given: Predictions) -> dict[str, float]:
        counts = self.per_class(given)
        return {
            "accuracy": macro_mean(counts, len(counts)),
            "accuracy_per_word": micro_mean(counts),
        }

    def score_generated(self, generated: Predictions) -> dict[str, float]:
        return self.f1(generated).scores()

    def f1(self, generated: Predictions) -> GenerationF1:
        return GenerationF1(self.samples, generated, self.lemmas, self.video)

    def per_class(self, given: Predictions) -> Counts:
        return count((m.true.label, (m.overlap or 0) > HIT_ABOVE) for m in self._matches(given))

    def outcomes(self, given: Predictions) -> Iterator[Outcome]:
        for sentence, true, _, iou in self._matches(given):
            yield Outcome((iou or 0) > HIT_ABOVE, iou, is_plural(sentence.tokens, true.position))

    def _matches(self, given: Predictions) -> Iterator[Match]:
        def first_at(true: Mention, words: Sequence[GroundedWord]) -> GroundedWord | None:
            return next((word for word in words if word.position == true.position), None)

        return chain(*match(self.samples.values(), given, lambda s: s.mentions, first_at))

    def best_proposals(
        self, sample_id: str, boxes: np.ndarray, frames: np.ndarray
    ) -> list[GroundedSentence]:
        sentences = self.samples[sample_id].sentences
        mentions = [mention for sentence in sentences for mention in sentence.mentions]
        true = as_array([box for mention in mentions for box in mention.boxes])
        true_frames = np.array([frame for mention in mentions for frame in mention.frames])
        rows = iter(np.where(true_frames[:, None] == frames, entity_iou(true[:, None], boxes), -1))

        def best(mention: Mention) -> GroundedWord:
            at = np.max([next(rows) for _ in mention.boxes], axis=0).argmax()
            return GroundedWord(mention.position, mention.label, as_box(boxes[at]), int(frames[at]))

        return [
            GroundedSentence(s.tokens, tuple(best(m) for m in s.mentions if m.boxes and len(boxes)))
            for s in sentences
        ]

    def _write_boxes(self, folder: Path, given: Predictions, generated: Predictions) -> list[Path]:
        paths = []
        for mode, predictions in (("GT", given), ("gen", generated)):
            if results := self._results({name: s for name, s in predictions.items() if s}):
                paths.append(folder / f"grounding-{mode.lower()}.json")
                submission = {"results": results, "eval_mode": mode, "external_data": EXTERNAL_DATA}
                write_json(paths[-1], submission)
        return paths

    @abstractmethod
    def read(self, path: Path) -> tuple[Mode, Predictions]:
        """The predictions in a submission file."""

    @abstractmethod
    def _results(self, predictions: Predictions) -> dict[str, Any]:
        """The `results` of a submission file."""


def read_submission(path: Path, kind: str) -> tuple[Mode, dict[str, Any]]:
    """Its `eval_mode` and its `results`. `kind` says what the file should be, for messages."""
    with expecting(path, kind):
        data = read_json(path)
        results, mode = dict(data["results"]), str(data.get("eval_mode")).lower()
    if mode not in ("gt", "gen"):
        raise InputError(
            f"{path}: eval_mode is {data.get('eval_mode', 'missing')}. "
            'Set it to "GT" if the captions were given, or "gen" if they were generated.'
        )
    return "GT" if mode == "gt" else "gen", results


def read_entry(mode: Mode, entry: dict[str, Any], tracks: Sequence[Any]) -> GroundedSentence:
    """One sentence of a submission, given each word's boxes by frame.

    Only what scoring needs is read: positions in a given caption, classes in a generated one.
    """
    key = "idx_in_sent" if mode == "GT" else "clss"
    if len(entry[key]) != len(tracks):
        raise ValueError(f"{key} and the boxes differ in length")
    words = []
    for value, boxes in zip(entry[key], tracks, strict=True):
        position, label = (int(value), "") if mode == "GT" else (0, str(value))
        track = tuple(enumerate(map(as_box, boxes)))
        words.append(GroundedWord(position, label, track[0][1], track=track))
    return GroundedSentence((), tuple(words))


def entry_of(sentence: GroundedSentence) -> dict[str, Any]:
    """One sentence of a submission, without its boxes."""
    return {
        "clss": [word.label for word in sentence.words],
        "idx_in_sent": [int(word.position) for word in sentence.words],
    }
