"""From distributions over regions to words with boxes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from cvae_grounding.core.batch import NO_CLASS, Visual
from cvae_grounding.core.predictions import GroundedSentence
from cvae_grounding.core.samples import Mention, Sentence
from cvae_grounding.data.vocabulary import Vocabulary
from cvae_grounding.model.decoding import Decoding
from cvae_grounding.model.encoder import Scene
from cvae_grounding.model.grounding import Grounding
from cvae_grounding.model.network import Alignments, Network
from cvae_grounding.placing.placer import Placer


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
    alignments: Alignments, sentences: Sequence[Sequence[Sentence]], rule: Grounding, visual: Visual
) -> list[list[GroundedSentence]]:
    """Give each mention of each picture's sentences its box.

    A mention past the point where its caption was cut gets none.
    """
    captions, video = alignments.captions, alignments.network.encoder.layout.video
    scores = word_scores(alignments, rule)
    boxes, frames = visual.boxes.cpu().numpy(), visual.frames.cpu().numpy()
    counts, lengths = visual.mask.sum(1).tolist(), captions.lengths.tolist()
    pictures = []
    for b, count in enumerate(counts):
        place = Placer(boxes[b, :count], frames[b, :count], rule, video)
        grounded = []
        for n, sentence in enumerate(sentences[b]):
            mentions = (m for m in sentence.mentions if m.position < lengths[b][n] - 1)
            words = tuple(
                place(sentence.tokens, m, scores[b, n, m.position, :count]) for m in mentions
            )
            grounded.append(GroundedSentence(sentence.tokens, words))
        pictures.append(grounded)
    return pictures
