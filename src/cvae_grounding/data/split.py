"""A split's captions joined to their features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cvae_grounding.core.batch import Batch, Captions
from cvae_grounding.core.samples import Sample
from cvae_grounding.data.boxed import BoxedReader
from cvae_grounding.data.collate import collate_captions, collate_features
from cvae_grounding.data.lexicon import Lexicon
from cvae_grounding.data.loader import Share
from cvae_grounding.data.phrase_table import PhraseTable
from cvae_grounding.data.schema import Schema
from cvae_grounding.features.sample import Features
from cvae_grounding.features.source import FeatureSource


class SplitPhrases(NamedTuple):
    """The phrases of a split, found and encoded once, so that no step or worker has to."""

    lexicon: Lexicon
    by_sample: PhraseTable
    text_rows: Mapping[str, np.ndarray]


@dataclass(frozen=True)
class SplitReader:
    """Reads batches of one split.

    Attributes:
        max_length: Words kept of each caption; None keeps all.
        min_score: Regions that score this or less are dropped.
        frames: How many frames to draw at random from each segment; None takes all.
        box_width: Boxes are moved to a picture of this width and the same shape, where a sample
            states no size of its own.
        phrases: For a q that reads phrases, those of each sample's captions.
        boxed: Draws the pictures with true boxes that go with a batch.
    """

    samples: Sequence[Sample]
    source: FeatureSource
    schema: Schema
    max_length: int | None = None
    min_score: float | None = None
    frames: int | None = None
    box_width: int | None = None
    seed: int = 0
    phrases: SplitPhrases | None = None
    boxed: BoxedReader | None = None

    def __call__(self, share: Share) -> Batch:
        samples = [self.samples[index] for index in share.indices]
        features = [self._features(index, share.epoch) for index in share.indices]
        captions = self._captions(share)
        return Batch(
            ids=tuple(sample.id for sample in samples),
            visual=collate_features(features, self.schema.layout),
            captions=replace(captions, boxed=self.boxed(share)) if self.boxed else captions,
            filler=share.filler,
        )

    def _captions(self, share: Share) -> Captions:
        sentences = [self.samples[index].sentences for index in share.indices]
        if self.phrases is None:
            tokens = [[sentence.tokens for sentence in picture] for picture in sentences]
            return collate_captions(tokens, self.schema.vocabulary, self.max_length)
        lexicon, by_sample, text_rows = self.phrases
        # Without phrases, a filler's picture takes no part in the other processes' contrast.
        phrases = [[] if share.filler else by_sample[index] for index in share.indices]
        return lexicon.collate(sentences, phrases, self.max_length, text_rows)

    def _features(self, index: int, epoch: int) -> Features:
        sample = self.samples[index]
        frames = None
        if self.frames is not None:
            generator = np.random.default_rng([self.seed, epoch, index])
            shuffled = generator.permutation(self.source.frame_count(sample.id))
            frames = shuffled[: self.frames].tolist()
        features = self.source.read(sample.id, frames).confident(self.min_score)
        if sample.size is not None:
            return features.resized(sample.size)
        if self.box_width is not None:
            width, height = features.size
            return features.resized((self.box_width, round(height * self.box_width / width)))
        return features
