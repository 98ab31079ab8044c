"""The boxed pictures that go with each training batch."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from cvae_grounding.core.batch import Boxed
from cvae_grounding.core.samples import Instances, Sentence
from cvae_grounding.data.collate import collate_features
from cvae_grounding.data.lexicon import Lexicon
from cvae_grounding.data.loader import Share
from cvae_grounding.features.source import FeatureSource
from cvae_grounding.text.phrases import Phrase

# Boxed pictures for each captioned one. If they are few, they come round more often, and weigh less
# each time: counted more than once an epoch, they are learnt by heart.
_LEAST_RATE = 1 / 3
# Fewer boxed pictures than this teach mostly their own classes. What all phrases share would learn
# their quirks, such as that every box is small, and spoil the classes that they hardly show.
_ENOUGH = 250
_MOST_ABSENT = 24  # classes that a picture is asked for in one step, beside those that it shows


@dataclass(frozen=True)
class BoxedReader:
    """Draws from the boxed training pictures, by the seed and the batch alone.

    Attributes:
        classes: The phrase of each class, whose row is among `text_rows`.
        captioned: The number of training samples.
    """

    pictures: Sequence[tuple[str, Instances]]
    classes: Sequence[Phrase]
    text_rows: Mapping[str, np.ndarray]
    lexicon: Lexicon
    source: FeatureSource
    captioned: int
    seed: int

    def __call__(self, share: Share) -> Boxed:
        generator = np.random.default_rng([self.seed, share.epoch, *share.indices])
        rate, size = min(len(self.pictures) / self.captioned, 1), len(share.indices)
        count = min(math.ceil(max(rate, _LEAST_RATE) * size), len(self.pictures))
        features, phrases, edges, crowds = [], [], [], []
        for index in generator.choice(len(self.pictures), count, replace=False):
            sample_id, (classes, boxes, is_crowd) = self.pictures[index]
            absent = generator.permutation(np.setdiff1d(range(len(self.classes)), classes))
            asked = np.union1d(classes, absent[:_MOST_ABSENT]).astype(int)
            features.append(self.source.read(sample_id))
            phrases.append([[self.classes[kind]] for kind in asked])
            edges += [boxes[classes == kind].astype(np.float32) for kind in asked]
            crowds += [is_crowd[classes == kind] for kind in asked]
        sentences = [[Sentence(phrase.words) for (phrase,) in asked] for asked in phrases]
        captions = self.lexicon.collate(sentences, phrases, None, self.text_rows)
        assert captions.queries is not None
        queries = replace(captions.queries, reach=min(len(self.pictures) / _ENOUGH, 1))
        return Boxed(
            visual=collate_features(features, self.lexicon.schema.layout),
            captions=replace(captions, queries=queries),
            edges=_padded(edges),
            is_crowd=_padded(crowds),
            weight=rate * size / count,
        )


def _padded(rows: Sequence[np.ndarray]) -> Tensor:
    """With zeros, to a length of at least 1."""
    blank = np.zeros((1, *rows[0].shape[1:]), rows[0].dtype)
    tensors = list(map(torch.from_numpy, [blank, *rows]))
    return nn.utils.rnn.pad_sequence(tensors, batch_first=True)[1:]
