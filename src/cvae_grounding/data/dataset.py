"""A user's own `torch.utils.data.Dataset`, or arrays in memory. No file is involved."""

from collections.abc import Collection, Mapping, Sequence, Sized
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from torch.utils.data import Dataset

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.layout import FeatureLayout
from cvae_grounding.core.limits import check_caption, check_text
from cvae_grounding.core.samples import Sample, Sentence
from cvae_grounding.data.base import GroundingDataModule
from cvae_grounding.data.classes import mentioned
from cvae_grounding.features.extraction.extractor import Extractor
from cvae_grounding.features.sample import Classifier, Features, require_usable
from cvae_grounding.features.source import FeatureSource
from cvae_grounding.text.tokens import tokenize

_ORIGIN = "The dataset"
_ITEM = "Make each item a pair of `Features` and a caption, or a list of captions."


class DatasetDataModule(GroundingDataModule):
    """Each split is a `Dataset` or a list of pairs: `Features`, and a caption or a list of them.

    A caption is text, or a `Sentence` with true boxes. Item 7 of `val` has the id `val-7`.
    Captions are read once, at the start. Features are read again for every batch, so a `Dataset`
    may load or augment them as it goes.

    Args:
        train: The training split.
        val: The validation split.
        test: The split for `test` and `predict`.
        classes: The nouns to ground. The default is those of the classifier's classes that occur
            in the captions, and failing that the captions' frequent nouns.
        classifier: The class layer of the detector that made the features.
        extractor: The extractor that made the features. It gives the classifier and the
            provenance, and lets the trained model read pictures and videos.
        provenance: Free text that names the detector.
    """

    unrecorded: ClassVar = ("root", "train", "val", "test", "classifier", "extractor")
    empty_split_remedy = (
        "Give it to `DatasetDataModule`; a checkpoint does not keep data that was in memory."
    )

    def __init__(
        self,
        train: Dataset | Sequence[Any] | None = None,
        val: Dataset | Sequence[Any] | None = None,
        test: Dataset | Sequence[Any] | None = None,
        classes: Sequence[str] | None = None,
        classifier: Classifier | None = None,
        extractor: Extractor | None = None,
        provenance: str = "features in memory",
        **kwargs: Any,
    ) -> None:
        super().__init__(Path(), **kwargs)
        self.train, self.val, self.test = train, val, test
        if isinstance(classes, str):
            raise InputError(f"classes: {classes!r} is one string. Give a list of words.")
        self.classes = None if classes is None else [str(name) for name in classes]
        self.classifier = classifier
        self.extractor = extractor
        self.provenance = provenance

    @property
    def origin(self) -> str:
        return _ORIGIN

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if stage == "fit":
            self._require_language()

    def read_split(self, split: str) -> list[Sample]:
        if split not in self._items.samples:
            raise InputError(f"data: there is no split {split!r}. Choose train, val or test.")
        return self._items.samples[split]

    def read_classes(self) -> Sequence[str]:
        if self.classes is None:
            return super().read_classes()
        if next(mentioned(self.classes, self.samples("train"), self._lemmas), None) is None:
            raise InputError(f"{_ORIGIN}: none of `classes` occurs in its training captions.")
        return self.classes

    def named_classes(self) -> Sequence[str] | None:
        return self.classes

    def read_classifier(self, classes: Sequence[str]) -> Classifier | None:
        if self.classifier is None and self.extractor is not None:
            return self.extractor.classifier(classes)
        return self.classifier

    def open_features(self) -> FeatureSource:
        return self._items

    @cached_property
    def _items(self) -> "_Items":
        splits = {"train": self.train, "val": self.val, "test": self.test}
        if self.extractor is None:
            return _Items(splits, self.classifier, self.provenance)
        layout = self.extractor.layout
        return _Items(splits, self.classifier, layout.provenance, layout.extractor)


class _Items(FeatureSource):
    """The splits' features by id. Its constructor checks every item, and keeps the captions.

    Attributes:
        samples: By split.
    """

    path = _ORIGIN

    def __init__(
        self,
        splits: Mapping[str, Any],
        classifier: Classifier | None,
        provenance: str,
        extractor: str = "",
    ) -> None:
        self._splits, self._classifier = splits, classifier
        self._places: dict[str, tuple[str, int]] = {}
        self._frame_counts: dict[str, int] = {}
        self._first_layout: FeatureLayout | None = None
        self.samples: dict[str, list[Sample]] = {split: [] for split in splits}
        for split, items in splits.items():
            for index in range(_length(items, split)):
                features, captions = self._item(split, index)
                sample = Sample(f"{split}-{index}", _sentences(captions, _where(split, index)))
                self.samples[split].append(sample)
                self._places[sample.id] = split, index
                self._frame_counts[sample.id] = features.frame_count
        self.layout = replace(
            self._first_layout or FeatureLayout(0), provenance=provenance, extractor=extractor
        )
        if classifier is not None and self._first_layout is not None:
            _check_classifier(classifier, self._first_layout.region_width)

    @property
    def ids(self) -> Collection[str]:
        return self._places.keys()

    def read(self, sample_id: str, frames: Sequence[int] | None = None) -> Features:
        features, _ = self._item(*self._places[sample_id])
        if frames is None or features.frames is None:
            return features
        wanted = np.isin(features.frames, frames)
        return features.select(wanted) if wanted.any() else features

    def frame_count(self, sample_id: str) -> int:
        return self._frame_counts[sample_id]

    def classifier(self) -> Classifier | None:
        return self._classifier

    def check(self, sample_ids: Sequence[str]) -> None:
        """Every item has been checked already."""

    def _item(self, split: str, index: int) -> tuple[Features, Any]:
        item, where = self._splits[split][index], _where(split, index)
        if not (isinstance(item, tuple | list) and len(item) == 2):
            raise InputError(f"{where}: is a {type(item).__name__}, not a pair. {_ITEM}")
        features, captions = item
        if not isinstance(features, Features):
            raise InputError(f"{where}: starts with a {type(features).__name__}. {_ITEM}")
        require_usable(features, where)
        self._first_layout = self._first_layout or features.layout
        for name, first in vars(self._first_layout).items():
            if (value := getattr(features.layout, name)) != first:
                raise InputError(
                    f"{where}: its {name} is {value}, but the first item's is {first}. "
                    "Make all features alike."
                )
        if features.frames is not None and features.frames.max() >= features.frame_count:
            raise InputError(
                f"{where}: has a region on frame {features.frames.max()}, but its frame_count is "
                f"{features.frame_count}. Count frames from 0, and set frame_count."
            )
        return features, captions


def _where(split: str, index: int) -> str:
    return f"{_ORIGIN}'s {split}[{index}]"


def _length(items: Any, split: str) -> int:
    if items is None:
        return 0
    if not (isinstance(items, Sized) and hasattr(items, "__getitem__")):
        raise InputError(
            f"{_ORIGIN}'s {split} split: a {type(items).__name__} has no length or no index. "
            "Give a list, or a `Dataset` with `__len__` and `__getitem__`."
        )
    return len(items)


def _sentences(captions: Any, where: str) -> tuple[Sentence, ...]:
    sentences = []
    for caption in captions if isinstance(captions, list | tuple | np.ndarray) else [captions]:
        if not isinstance(caption, str | Sentence):
            raise InputError(f"{where}: a caption is a {type(caption).__name__}. {_ITEM}")
        if isinstance(sentence := caption, str):
            check_text(sentence, where)
            sentence = Sentence(tokenize(sentence), text=sentence)
        check_caption(sentence.tokens, where)
        for mention in sentence.mentions:
            if not 0 <= mention.position < len(sentence.tokens):
                raise InputError(
                    f"{where}: {mention.label!r} has position {mention.position}, but its caption "
                    f"has {len(sentence.tokens)} tokens. Count them from 0."
                )
        if sentence.tokens:
            sentences.append(sentence)
    return tuple(sentences)


def _check_classifier(classifier: Classifier, region_width: int) -> None:
    first_layer = classifier.weight if classifier.fc7 is None else classifier.fc7[0]
    counts = {len(classifier.names), len(classifier.weight), len(classifier.bias)}
    if first_layer.shape[1:] != (region_width,) or len(counts) > 1:
        raise InputError(
            f"classifier: does not fit. Give it one name, one bias and one row of weights for each "
            f"class, and let it read regions of width {region_width}."
        )
