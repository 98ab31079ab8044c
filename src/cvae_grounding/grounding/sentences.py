"""From distributions over regions to words with boxes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from cvae_grounding.core.batch import NO_CLASS, Visual
from cvae_grounding.core.predictions import GroundedSentence
from cvae_grounding.core.samples import Mention, Sentence
from cvae_grounding.core.timing import Timing
from cvae_grounding.data.vocabulary import Vocabulary
from cvae_grounding.grounding.confidence import (
    EVERYDAY_LOGIT,
    FEWEST_EVERYDAY_CLASSES,
    Logits,
    Rater,
    is_calibrated,
)
from cvae_grounding.grounding.placer import Placer
from cvae_grounding.grounding.tracks import Tracker
from cvae_grounding.model.decoding import Decoding
from cvae_grounding.model.detector import own_class_logit
from cvae_grounding.model.encoder import Scene
from cvae_grounding.model.grounding import Grounding
from cvae_grounding.model.network import Alignments, Network
from cvae_grounding.text.english import group_size
from cvae_grounding.text.languages import ENGLISH
from cvae_grounding.text.phrases import Phrase


def with_class_words(tokens: Sequence[str], vocabulary: Vocabulary) -> Sentence:
    """The sentence, with a mention for each word that names a class."""
    classes = vocabulary.classes_of(tokens)
    mentions = (Mention(at, vocabulary.classes[c]) for at, c in enumerate(classes) if c != NO_CLASS)
    return Sentence(tuple(tokens), tuple(mentions))


def write_captions(
    network: Network, scene: Scene, decoding: Decoding, vocabulary: Vocabulary
) -> tuple[Alignments, list[list[Sentence]]]:
    """Generate a caption for each picture, ready for `place_words`."""
    written = decoding.search(network, scene)
    sentences = [
        [with_class_words(vocabulary.decode(words), vocabulary)]
        for words in written.words[:, 0].tolist()
    ]
    # Decoding knows each word's class on its own, and so not the classes of several words.
    classes = torch.full(written.classes.shape, NO_CLASS)
    for b, (sentence,) in enumerate(sentences):
        own = vocabulary.classes_of(sentence.tokens)
        classes[b, 0, : len(own)] = torch.tensor(own)
    return network(scene, replace(written, classes=classes.to(written.classes))), sentences


def word_scores(alignments: Alignments, rule: Grounding) -> np.ndarray:
    """(B, N, T, M) log-probabilities."""
    return alignments.captions.unpack(rule(alignments)).float().cpu().numpy()


def place_words(
    alignments: Alignments,
    sentences: Sequence[Sequence[Sentence]],
    rule: Grounding,
    visual: Visual,
    timings: Sequence[Timing | None] | None = None,
) -> list[list[GroundedSentence]]:
    """Give each mention of each picture's sentences its box.

    A mention past the point where its caption was cut gets none.

    Args:
        timings: Each segment's, if words are to follow one thing. Without them, each frame is
            taken apart, as the paper does.
    """
    captions, layout = alignments.captions, alignments.network.encoder.layout
    scores, sizes = word_scores(alignments, rule), visual.sizes.tolist()
    detected = _detected(alignments) if is_calibrated(layout) and any(sentences) else None
    boxes, frames = visual.boxes.cpu().numpy(), visual.frames.cpu().numpy()
    counts, lengths = visual.mask.sum(1).tolist(), captions.lengths.tolist()
    pictures = []
    for b, count in enumerate(counts):
        timing = timings[b] if timings else None
        video = layout.video or timing is not None or bool(frames[b].any())
        place = Placer(boxes[b, :count], frames[b, :count], rule, video)
        rate = Rater(place, sizes[b], calibrated=detected is not None)
        grounded = []
        for n, sentence in enumerate(sentences[b]):
            tokens = sentence.tokens
            mentions = [m for m in sentence.mentions if m.position < lengths[b][n] - 1]
            rows = scores[b, n, [mention.position for mention in mentions], :count]
            words = [place(tokens, *pair) for pair in zip(mentions, rows, strict=True)]
            if timings and video:
                phrases = [_as_phrase(tokens, mention) for mention in mentions]
                words, rows = Tracker(place, timing)(words, phrases, rows)
            for k, (word, own) in enumerate(zip(words, rows, strict=True)):
                logits = detected and detected.of_word(b, n, word.position)
                words[k] = rate(word, own, logits, ENGLISH.is_tangible(word.label))
            grounded.append(GroundedSentence(tokens, tuple(words)))
        pictures.append(grounded)
    return pictures


def _as_phrase(tokens: tuple[str, ...], mention: Mention) -> Phrase:
    at, count = mention.position, group_size(tokens, mention.position)
    return Phrase(at, at + 1, at, mention.label, (tokens[at],), (), "", count=count)


class _Detected(NamedTuple):
    """The untrained detector's logits."""

    words: np.ndarray  # (B, N, T, M) for each word's class; 0 if it has none
    everyday: np.ndarray  # (B, M)

    def of_word(self, b: int, n: int, position: int) -> Logits | None:
        own = self.words[b, n, position]
        return Logits(own, own, self.everyday[b], np.zeros_like(own)) if own.any() else None


def _detected(alignments: Alignments) -> _Detected | None:
    if (detector := alignments.network.detector) is None:
        return None
    logits, captions = detector(alignments.scene.features)[1].float(), alignments.captions
    known = detector.classes.weight.any(1)  # a row of zeros stands for a class that it lacks
    everyday = logits[..., known].mean(-1)
    if known.sum() < FEWEST_EVERYDAY_CLASSES:
        everyday = torch.full_like(everyday, EVERYDAY_LOGIT)
    words = captions.unpack(own_class_logit(logits * known, captions))
    return _Detected(words.cpu().numpy(), everyday.cpu().numpy())
