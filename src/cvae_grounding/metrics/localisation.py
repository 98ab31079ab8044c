"""Localisation accuracy on the given captions, for Flickr30k and ActivityNet Entities."""

from collections.abc import Iterator, Mapping

import numpy as np

from cvae_grounding.core.predictions import GroundedSentence, GroundedWord, Predictions
from cvae_grounding.core.samples import Mention, Sample
from cvae_grounding.metrics.boxes import HIT_ABOVE, as_array, as_box, entity_iou, word_overlaps
from cvae_grounding.metrics.misses import Outcome, is_plural
from cvae_grounding.metrics.rule import Counts, Rule, Verdicts, class_mean, count, pooled_mean


class Localisation(Rule):
    """Each annotated word is judged by the first prediction at its position; none is a miss.

    A verdict lists the sample's words that were hit, by their rank among its annotated words.
    """

    def __init__(self, samples: Mapping[str, Sample]) -> None:
        self.samples = samples

    def judge(self, predictions: Predictions) -> Verdicts:
        verdicts: dict[str, list[int]] = {name: [] for name in predictions if name in self.samples}
        for (name, rank), overlap in self._overlaps(predictions).items():
            if overlap > HIT_ABOVE:
                verdicts[name].append(rank)
        return verdicts

    def outcomes(self, predictions: Predictions) -> Iterator[Outcome]:
        overlaps = self._overlaps(predictions)
        for name, sample in self.samples.items():
            for rank, (index, mention) in enumerate(_annotated(sample)):
                overlap = overlaps.get((name, rank))
                plural = is_plural(sample.sentences[index].tokens, mention.position)
                yield Outcome((overlap or 0) > HIT_ABOVE, overlap, plural)

    def _overlaps(self, predictions: Predictions) -> dict[tuple[str, int], float]:
        """The IoU of each annotated word that has a prediction, by its sample and its rank."""
        pairs = {}
        for name in filter(self.samples.__contains__, predictions):
            words = {
                (index, word.position): word
                for index, sentence in enumerate(predictions[name])
                for word in reversed(sentence.words)
            }
            for rank, (index, mention) in enumerate(_annotated(self.samples[name])):
                if word := words.get((index, mention.position)):
                    pairs[name, rank] = mention, word
        return dict(zip(pairs, word_overlaps(list(pairs.values())), strict=True))

    def summarise(self, verdicts: Verdicts) -> dict[str, float]:
        counts = self.per_class(verdicts)["accuracy"]
        return {
            "accuracy": class_mean(counts, len(counts)),
            "accuracy_per_word": pooled_mean(counts),
        }

    def per_class(self, verdicts: Verdicts) -> dict[str, Counts]:
        outcomes = (
            (mention.label, rank in verdicts.get(name, ()))
            for name, sample in self.samples.items()
            for rank, (_, mention) in enumerate(_annotated(sample))
        )
        return {"accuracy": count(outcomes)}


def best_proposals(sample: Sample, boxes: np.ndarray, frames: np.ndarray) -> list[GroundedSentence]:
    """For each annotated word and each of its frames, the proposal that overlaps it most."""
    annotated = list(_annotated(sample)) if len(boxes) else []
    true = as_array([box for _, mention in annotated for box in mention.boxes])
    true_frames = np.array([frame for _, mention in annotated for frame in mention.frames])
    overlaps = np.where(true_frames[:, None] == frames, entity_iou(true[:, None], boxes), -1)
    choices = ((row.max(), int(row.argmax())) for row in overlaps)
    words: list[list[GroundedWord]] = [[] for _ in sample.sentences]
    for index, mention in annotated:
        ranked = sorted(next(choices) for _ in mention.boxes)
        track = {int(frames[row]): as_box(boxes[row]) for overlap, row in ranked if overlap >= 0}
        if track:
            frame = int(frames[ranked[-1][1]])
            words[index].append(
                GroundedWord(
                    mention.position, mention.label, track[frame], frame, track=tuple(track.items())
                )
            )
    return [
        GroundedSentence(sentence.tokens, tuple(found))
        for sentence, found in zip(sample.sentences, words, strict=True)
    ]


def _annotated(sample: Sample) -> Iterator[tuple[int, Mention]]:
    """The mentions that have boxes, each with the index of its sentence."""
    for index, sentence in enumerate(sample.sentences):
        for mention in sentence.mentions:
            if mention.boxes:
                yield index, mention
