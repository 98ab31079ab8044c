"""A user's own pictures or videos, with their captions."""

import hashlib
import logging
from bisect import bisect_left
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from cvae_grounding.core.batch import NO_CLASS
from cvae_grounding.core.errors import InputError
from cvae_grounding.core.samples import Mention, Sample, Sentence
from cvae_grounding.core.segments import video_of
from cvae_grounding.data.base import GroundingDataModule
from cvae_grounding.data.vocabulary import Vocabulary
from cvae_grounding.formats.own_captions import CaptionsFile, read_captions
from cvae_grounding.formats.own_captions_classes import frequent_nouns, read_classes
from cvae_grounding.formats.own_captions_ids import IdMatcher
from cvae_grounding.io.folders import find_files
from cvae_grounding.io.pictures import PICTURE_SUFFIXES
from cvae_grounding.metrics.activitynet import ActivityNetScorer
from cvae_grounding.metrics.flickr30k import Flickr30kScorer
from cvae_grounding.metrics.scorer import Scorer
from cvae_grounding.text.english import singular

log = logging.getLogger(__name__)

_CAPTIONS = ("captions.jsonl", "captions.csv", "captions.tsv", "captions.json", "captions.txt")
_PICTURES = ("photos", "pictures", "images")


class CaptionsDataModule(GroundingDataModule):
    """A feature store and a captions file. docs/own-data.md describes them.

    Besides `train`, `val` and `test` there is the split `all`.

    Args:
        root: The folder that holds them. The other paths are absolute or within it.
        captions: JSON Lines, CSV, TSV or COCO JSON. The default is the file named `captions`.
        classes: The words to ground, one a line. The default is those of the store's classes that
            occur in the captions, and failing that the captions' frequent nouns.
        pictures: The folder of pictures, for reports. The default is `photos`, `pictures` or
            `images`, and failing those `root`.
    """

    def __init__(
        self,
        root: str | Path,
        captions: str | Path | None = None,
        classes: str | Path | None = None,
        pictures: str | Path | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(root, **kwargs)
        self.captions = captions
        self.classes = classes
        self.pictures = pictures

    def read_split(self, split: str) -> list[Sample]:
        if split not in ("train", "val", "test", "all"):
            raise InputError(f"data: there is no split {split!r}. Choose train, val, test or all.")
        file = self._file
        return [sample for sample in file.samples if split in ("all", file.splits[sample.id])]

    def build_vocabulary(self) -> Vocabulary:
        return Vocabulary.from_samples(self.samples("train"), self._classes(), self.min_count)

    def scorer(self, split: str) -> Scorer:
        # Words get their classes only now, as a checkpoint's arrive after the splits are read.
        samples = [
            replace(sample, sentences=tuple(map(self._labelled, sample.sentences)))
            for sample in self.samples(split)
        ]
        return ActivityNetScorer(samples) if self.source.layout.video else Flickr30kScorer(samples)

    def picture(self, sample_id: str, frame: int = 0) -> Path | None:
        files, matcher = self._picture_files
        with suppress(InputError):  # several files fit
            return files.get(matcher.find(sample_id, self.root) or "")
        return None

    @cached_property
    def _path(self) -> Path:
        if self.captions is not None:
            return self.root / self.captions
        found = sorted(path for path in self.root.glob("*") if path.name.lower() in _CAPTIONS)
        if len(found) != 1:
            cause = f"both {found[0].name} and {found[1].name}" if found else f"none of {_CAPTIONS}"
            raise InputError(f"{self.root}: has {cause}. Name the file with --data.captions.")
        return found[0]

    @cached_property
    def _file(self) -> CaptionsFile:
        file = read_captions(self._path, self.source.ids, self.source.layout.video)
        if file.splits:
            return file
        splits = _split_by_hash(sample.id for sample in file.samples)
        names = list(splits.values())
        sizes = ", ".join(f"{names.count(name):,} {name}" for name in ("train", "val", "test"))
        log.info(f"{self._path}: names no splits, so they go by id: {sizes}.")
        return replace(file, splits=splits)

    @cached_property
    def _picture_files(self) -> tuple[dict[str, Path], IdMatcher]:
        folders = (self.root / name for name in ([self.pictures] if self.pictures else _PICTURES))
        files = find_files(next(filter(Path.is_dir, folders), self.root), PICTURE_SUFFIXES)
        return files, IdMatcher(files)

    def _classes(self) -> tuple[str, ...]:
        samples = self._file.samples
        words = {word for s in samples for sentence in s.sentences for word in sentence.tokens}
        if self.classes is not None:
            classes = read_classes(self.root / self.classes)
            if not _mentioned(classes, words):
                raise InputError(
                    f"{self.root / self.classes}: none of its classes occurs in {self._path}. "
                    "Write one word a line."
                )
            return classes
        classifier = self.source.classifier()
        stored = _mentioned(classifier.names, words) if classifier else ()
        return stored or frequent_nouns(samples, self._path)

    def _labelled(self, sentence: Sentence) -> Sentence:
        """Each mention with its class. Without any, every word of a class becomes one."""
        vocabulary, mentions = self.schema.vocabulary, []
        words = (Mention(position, word) for position, word in enumerate(sentence.tokens))
        for mention in sentence.mentions or words:
            index = vocabulary.class_of(mention.label)
            if index != NO_CLASS:
                mentions.append(replace(mention, label=vocabulary.classes[index]))
            elif mention.boxes:
                mentions.append(replace(mention, label=singular(mention.label)))
        return replace(sentence, mentions=tuple(mentions))


def _mentioned(names: tuple[str, ...], words: set[str]) -> tuple[str, ...]:
    found = set(map(Vocabulary((), names).class_of, words))
    return tuple(name for index, name in enumerate(names) if index in found)


def _split_by_hash(ids: Iterable[str]) -> dict[str, str]:
    """About 80, 10 and 10 per cent, with a video's segments together.

    Adding samples moves no others, except in a set so small that a split would be empty.
    """
    draws = {name: hashlib.sha256(video_of(name).encode()).digest() for name in ids}
    order = sorted(set(draws.values()))
    if len(order) < 3:
        return dict.fromkeys(draws, "train")
    test = min(max(bisect_left(order, bytes([230])), 2), len(order) - 1)  # first bytes, of 256
    val = min(max(bisect_left(order, bytes([205])), 1), test - 1)
    return {
        name: "train" if draw < order[val] else "val" if draw < order[test] else "test"
        for name, draw in draws.items()
    }
