"""Scoring YouCook2-BB: box and query accuracy, by the rules of NAFAE's evaluator."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Self

import numpy as np

from cvae_grounding.core.predictions import GroundedSentence, GroundedWord, Predictions
from cvae_grounding.core.samples import Sample
from cvae_grounding.metrics.boxes import as_array, as_box, iou
from cvae_grounding.metrics.outcomes import Counts, Outcome, count, is_plural, micro_mean, ratio
from cvae_grounding.metrics.scorer import Scorer
from cvae_grounding.metrics.youcook2_files import Annotations

_HIT_FROM = 0.5  # unlike in the other benchmarks, this IoU itself is a hit
_EPSILON = 1e-6  # NAFAE adds it to the count of each class


class YouCook2Scorer(Scorer):
    """Every box of a word's track is a detection of the word's class on that frame.

    Captions are scored against the samples' own, as one corpus. Make one with `from_root`.

    Attributes:
        true: By segment id, the frame, class and box of each visible object.
    """

    def __init__(self, samples: Iterable[Sample], annotations: Annotations) -> None:
        super().__init__(samples)
        self.annotations, self.true = annotations, annotations.read_boxes()

    @classmethod
    def from_root(
        cls,
        root: Path,
        split: str,
        samples: Iterable[Sample],
        lemmas: Mapping[str, str] | None = None,
    ) -> Self:
        """Frame numbers and true boxes come from `root`, so `samples` may lack some segments."""
        return cls(samples, Annotations(root, split, lemmas))

    @property
    def has_boxes(self) -> bool:
        return any(self.true.values())

    def restricted(self, ids: Collection[str]) -> Self:
        part = super().restricted(ids)
        part.true = {name: true for name, true in self.true.items() if name in ids}
        return part

    def score_given(self, given: Predictions) -> dict[str, float]:
        scores = {}
        for unit, counts in self.counts(given).items():
            accuracies = sum(hits / (total + _EPSILON) for hits, total in counts.values())
            scores[f"{unit}_macro"] = ratio(accuracies, len(self.annotations.classes))
            scores[f"{unit}_micro"] = micro_mean(counts)
        return scores

    def per_class(self, given: Predictions) -> Counts:
        return self.counts(given)["box"]

    def counts(self, given: Predictions) -> dict[str, Counts]:
        """Of true boxes, and of queries: a class in a frame, with a true box and a detection."""
        detections, overlaps = self._overlaps(given)
        # NAFAE stops at the last detection, and never sees the true boxes after it.
        last = max(detections, default=-1)
        boxes, queries = [], defaultdict[tuple[int, str], bool](bool)
        for _, number, label, overlap in overlaps:
            if number <= last:
                boxes.append((label, (overlap or 0) >= _HIT_FROM))
            if overlap is not None:
                queries[number, label] |= overlap >= _HIT_FROM
        return {"box": count(boxes), "query": count((key[1], hit) for key, hit in queries.items())}

    def outcomes(self, given: Predictions) -> Iterator[Outcome]:
        plurals = {
            (name, mention.label)
            for name, sample in self.samples.items()
            for sentence in sample.sentences
            for mention in sentence.mentions
            if is_plural(sentence.tokens, mention.position)
        }
        for name, _, label, overlap in self._overlaps(given)[1]:
            if name in self.samples:
                yield Outcome((overlap or 0) >= _HIT_FROM, overlap, (name, label) in plurals)

    def _overlaps(
        self, given: Predictions
    ) -> tuple[list[int], list[tuple[str, int, str, float | None]]]:
        """The numbers of the frames with a detection, and a row for each true box.

        A row is its segment, frame number and class, and its best IoU with a detection of those.
        """
        detected = defaultdict(list)
        for number, label, box, _ in self.annotations.detections(given):
            detected[number, label].append(box)
        rows = []
        for name, true in self.true.items():
            numbers = self.annotations.frames[name]
            rivals = [detected.get((numbers[frame], label), []) for frame, label, _ in true]
            repeated = as_array([box for *_, box in true]).repeat([len(r) for r in rivals], axis=0)
            overlaps = iter(_iou(as_array([box for r in rivals for box in r]), repeated).tolist())
            rows += [
                (name, numbers[frame], label, max(islice(overlaps, len(boxes)), default=None))
                for (frame, label, _), boxes in zip(true, rivals, strict=True)
            ]
        return [number for number, _ in detected], rows

    def best_proposals(
        self, sample_id: str, boxes: np.ndarray, frames: np.ndarray
    ) -> list[GroundedSentence]:
        """A few proposals that give the same score as submitting all of them for every word."""
        inside = np.flatnonzero(frames < len(self.annotations.frames[sample_id]))
        sentences = []
        for sentence in self.samples[sample_id].sentences:
            words = []
            for mention in sentence.mentions if len(inside) else ():
                rows = [inside[frames[inside].argmax()]]  # so that scoring reaches the last frame
                for frame, label, box in self.true.get(sample_id, ()):
                    if label == mention.label and len(here := np.flatnonzero(frames == frame)):
                        rows.append(here[_iou(boxes[here], np.array(box)).argmax()])
                track = tuple((int(frames[row]), as_box(boxes[row])) for row in rows)
                frame, box = track[-1]
                words.append(GroundedWord(mention.position, mention.label, box, frame, track=track))
            sentences.append(GroundedSentence(sentence.tokens, tuple(words)))
        return sentences

    def _write_boxes(self, folder: Path, given: Predictions, generated: Predictions) -> list[Path]:
        if not given:
            return []
        paths = self.annotations.write_detections(folder / "grounding-gt", given)
        return paths + self.annotations.write_for_server(folder / "submission_yc2_bb.json", given)


def _iou(detected: np.ndarray, true: np.ndarray) -> np.ndarray:
    """NAFAE stores its detections as float32, and computes with them in float64."""
    return iou(detected.astype(np.float32).astype(np.float64), true)
