"""A user's own pictures or videos, with their captions."""

import hashlib
import logging
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.samples import Sample
from cvae_grounding.core.segments import video_of
from cvae_grounding.data.base import GroundingDataModule
from cvae_grounding.data.classes import choose_classes, mentioned
from cvae_grounding.formats.own_captions import CaptionsFile, read_captions
from cvae_grounding.formats.own_captions_classes import read_classes
from cvae_grounding.formats.own_captions_ids import IdMatcher
from cvae_grounding.io.folders import find_files
from cvae_grounding.io.pictures import PICTURE_SUFFIXES

log = logging.getLogger(__name__)

_CAPTIONS = ("captions.jsonl", "captions.csv", "captions.tsv", "captions.json", "captions.txt")
_PICTURES = ("photos", "pictures", "images")
_FIRST_VAL_HASH, _FIRST_TEST_HASH = bytes([205]), bytes([230])  # 80% and 90% of 256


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

    def read_classes(self) -> Sequence[str]:
        samples = self._file.samples
        if self.classes is None:
            return choose_classes(samples, self.source.classifier(), self._path)
        classes = read_classes(self.root / self.classes)
        if not mentioned(classes, samples):
            raise InputError(
                f"{self.root / self.classes}: none of its classes occurs in {self._path}. "
                "Write one word a line."
            )
        return classes

    def named_classes(self) -> Sequence[str] | None:
        return None if self.classes is None else read_classes(self.root / self.classes)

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


def _split_by_hash(ids: Iterable[str]) -> dict[str, str]:
    """About 80, 10 and 10 per cent, with a video's segments together.

    Adding samples moves no others, except in a set so small that a split would be empty.
    """
    draws = {name: hashlib.sha256(video_of(name).encode()).digest() for name in ids}
    order = sorted(set(draws.values()))
    if len(order) < 3:
        return dict.fromkeys(draws, "train")
    test = min(max(bisect_left(order, _FIRST_TEST_HASH), 2), len(order) - 1)
    val = min(max(bisect_left(order, _FIRST_VAL_HASH), 1), test - 1)
    return {
        name: "train" if draw < order[val] else "val" if draw < order[test] else "test"
        for name, draw in draws.items()
    }
