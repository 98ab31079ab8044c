"""From distributions over regions to words with boxes."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from cvae_grounding.annotations import Box, Mention, Sentence
from cvae_grounding.batch import NO_CLASS, Captions, Visual
from cvae_grounding.data.vocabulary import Vocabulary
from cvae_grounding.predictions import GroundedSentence, GroundedWord


def with_class_words(tokens: Sequence[str], vocabulary: Vocabulary) -> Sentence:
    """The sentence, with a mention for each word that names a class."""
    classes = map(vocabulary.class_of, tokens)
    mentions = (Mention(at, vocabulary.classes[c]) for at, c in enumerate(classes) if c != NO_CLASS)
    return Sentence(tuple(tokens), tuple(mentions))


def place_words(
    alignment: Tensor,
    sentences: Sequence[Sequence[Sentence]],
    captions: Captions,
    visual: Visual,
    video: bool,
) -> list[list[GroundedSentence]]:
    """Give each mention of each picture's sentences its box, by (K, M) log-probabilities.

    A mention past the point where its caption was cut gets none.
    """
    scores = captions.unpack(alignment).float().cpu().numpy()  # (B, N, T, M)
    boxes, frames = visual.boxes.cpu().numpy(), visual.frames.cpu().numpy()
    counts, lengths = visual.mask.sum(1).tolist(), captions.lengths.tolist()
    pictures = []
    for b, count in enumerate(counts):
        regions = _Regions(boxes[b, :count], frames[b, :count], video)
        grounded = []
        for n, sentence in enumerate(sentences[b]):
            mentions = (m for m in sentence.mentions if m.position < lengths[b][n] - 1)
            words = tuple(regions.place(m, scores[b, n, m.position, :count]) for m in mentions)
            grounded.append(GroundedSentence(sentence.tokens, words))
        pictures.append(grounded)
    return pictures


class _Regions:
    """One picture's or segment's regions."""

    def __init__(self, boxes: np.ndarray, frames: np.ndarray, video: bool) -> None:
        self.boxes: list[Box] = list(map(tuple, boxes.tolist()))
        self.frames = frames
        self.by_frame = {int(f): np.flatnonzero(frames == f) for f in np.unique(frames) if video}

    def place(self, mention: Mention, scores: np.ndarray) -> GroundedWord:
        best = scores.argmax()
        return GroundedWord(
            mention.position,
            mention.label,
            box=self.boxes[best],
            frame=int(self.frames[best]),
            probability=float(np.exp(scores[best])),
            track=tuple(
                (frame, self.boxes[own[scores[own].argmax()]])
                for frame, own in self.by_frame.items()
            ),
        )
