"""YouCook2's box and query accuracy, by the rules of NAFAE's scorer."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self

import numpy as np

from cvae_grounding.core.predictions import GroundedSentence, GroundedWord, Predictions
from cvae_grounding.core.samples import Box, Sample
from cvae_grounding.data.formats import youcook2
from cvae_grounding.metrics.boxes import as_array, as_box, iou, track_of
from cvae_grounding.metrics.misses import Outcome, is_plural
from cvae_grounding.metrics.rule import Counts, Rule, Verdicts, count, pooled_mean, ratio

_HIT_FROM = 0.5  # unlike the other benchmarks, this IoU itself is a hit


class BoxAccuracy(Rule):
    """Every box of a word's track is a detection of the word's class on that frame.

    A verdict is the segment's last frame with a detection, and for each of its true boxes whether
    it was hit, or None if its frame has no detection of its class.

    Args:
        samples: The whole split, in the order that numbers its frames.
        objects: The annotated objects by segment id.
        classes: All classes. The macro scores divide by their number.

    Attributes:
        frames: The numbers of each segment's frames, one a second, counted through the split.
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        objects: Mapping[str, Sequence[youcook2.TrueObject]],
        classes: Sequence[str],
    ) -> None:
        self.objects = objects
        self.classes = classes
        self.frames: dict[str, range] = {}
        self.true: dict[str, list[tuple[int, str, Box]]] = {}
        first = 0
        for sample in samples:
            length = round(sample.span[1] - sample.span[0]) if sample.span else 0
            self.frames[sample.id] = range(first, first + length)
            self.true[sample.id] = [
                (frame, item.label, box)
                for item in objects.get(sample.id, ())
                for frame, box in item.boxes.items()
                if frame < length
            ]
            first += length

    @classmethod
    def from_root(cls, root: Path, split: str, lemmas: Mapping[str, str] | None = None) -> Self:
        return cls(
            youcook2.read_split(root, split, lemmas),
            youcook2.read_boxes(root, split, lemmas),
            youcook2.read_classes(root),
        )

    @property
    def has_boxes(self) -> bool:
        return any(self.true.values())

    def judge(self, predictions: Predictions) -> Verdicts:
        return {
            name: self._judge(name, sentences)
            for name, sentences in predictions.items()
            if name in self.frames
        }

    def summarise(self, verdicts: Verdicts) -> dict[str, float]:
        scores = {}
        for unit, counts in self.per_class(verdicts).items():
            accuracies = sum(hits / (total + 1e-6) for hits, total in counts.values())
            scores[f"{unit}_macro"] = ratio(accuracies, len(self.classes))
            scores[f"{unit}_micro"] = pooled_mean(counts)
        return scores

    def per_class(self, verdicts: Verdicts) -> dict[str, Counts]:
        # The official scorer stops at the last detection, and never sees the true boxes after it.
        end = max(
            (self.frames[name][last] for name, (last, _) in verdicts.items() if last is not None),
            default=-1,
        )
        boxes = []
        queries: dict[tuple[int, str], bool] = {}
        for name, true in self.true.items():
            hits = verdicts[name][1] if name in verdicts else [None] * len(true)
            for (frame, label, _), hit in zip(true, hits, strict=True):
                number = self.frames[name][frame]
                if number <= end:
                    boxes.append((label, bool(hit)))
                if hit is not None:
                    queries[number, label] = hit or queries.get((number, label), False)
        return {
            "box": count(boxes),
            "query": count((label, hit) for (_, label), hit in queries.items()),
        }

    def outcomes(self, sample: Sample, sentences: Sequence[GroundedSentence]) -> Iterator[Outcome]:
        """One for each of the segment's true boxes."""
        plurals = {
            mention.label
            for sentence in sample.sentences
            for mention in sentence.mentions
            if is_plural(sentence.tokens, mention.position)
        }
        _, overlaps = self._overlaps(sample.id, sentences)
        for (_, label, _), overlap in zip(self.true[sample.id], overlaps, strict=True):
            yield Outcome((overlap or 0) >= _HIT_FROM, overlap, label in plurals)

    def best_proposals(
        self, sample: Sample, boxes: np.ndarray, frames: np.ndarray
    ) -> list[GroundedSentence]:
        """A few proposals that give the same score as submitting all of them for every word."""
        inside = np.flatnonzero(frames < len(self.frames[sample.id]))
        true = self.true[sample.id]
        sentences = []
        for sentence in sample.sentences:
            words = []
            for mention in sentence.mentions if len(inside) else ():
                rows = [inside[frames[inside].argmax()]]  # so that scoring reaches the last frame
                for frame, label, box in true:
                    if label == mention.label and len(here := np.flatnonzero(frames == frame)):
                        rows.append(here[_iou(boxes[here], np.array(box)).argmax()])
                track = tuple((int(frames[row]), as_box(boxes[row])) for row in rows)
                frame, box = track[-1]
                words.append(GroundedWord(mention.position, mention.label, box, frame, track=track))
            sentences.append(GroundedSentence(sentence.tokens, tuple(words)))
        return sentences

    def _judge(
        self, name: str, sentences: Sequence[GroundedSentence]
    ) -> tuple[int | None, list[bool | None]]:
        last, overlaps = self._overlaps(name, sentences)
        return last, [None if overlap is None else overlap >= _HIT_FROM for overlap in overlaps]

    def _overlaps(
        self, name: str, sentences: Sequence[GroundedSentence]
    ) -> tuple[int | None, list[float | None]]:
        """The last frame with a detection, and each true box's best IoU with one of its class."""
        true, length = self.true[name], len(self.frames[name])
        detections: dict[tuple[int, str], list[Box]] = {}
        for word in (word for sentence in sentences for word in sentence.words):
            for frame, box in track_of(word):
                if frame < length:
                    detections.setdefault((frame, word.label), []).append(box)
        owners, detected = [], []
        for index, (frame, label, _) in enumerate(true):
            for box in detections.get((frame, label), ()):
                owners.append(index)
                detected.append(box)
        overlaps = _iou(as_array(detected), as_array([true[index][2] for index in owners]))
        best: list[float | None] = [None] * len(true)
        for index, overlap in zip(owners, overlaps.tolist(), strict=True):
            best[index] = max(best[index] or 0, overlap)
        return max((int(frame) for frame, _ in detections), default=None), best


def _iou(detected: np.ndarray, true: np.ndarray) -> np.ndarray:
    """NAFAE stores its detections as float32, and computes with them in float64."""
    return iou(detected.astype(np.float32).astype(np.float64), true)
