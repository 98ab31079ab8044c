"""A user's true boxes, from a COCO file or a YOLO folder, matched to a store's pictures."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cvae_grounding.core.errors import InputError, counted, listed
from cvae_grounding.core.io.files import require_file
from cvae_grounding.core.samples import Instances, Sentence
from cvae_grounding.data.formats.coco import Entry, read_coco
from cvae_grounding.data.formats.own.agreement import require_same_folder
from cvae_grounding.data.formats.own.ids import IdMatcher, safe_stem, without_suffix
from cvae_grounding.data.formats.own.samples import CaptionsFile
from cvae_grounding.data.formats.own.splits import split_by_hash
from cvae_grounding.data.formats.yolo import read_yolo
from cvae_grounding.features.source import FeatureSource
from cvae_grounding.metrics.fractions import refuse_fractions
from cvae_grounding.text.tokens import plain_name, tokenize

log = logging.getLogger(__name__)

# What Label Studio puts before a file's stem, and Roboflow after it.
_ADDED = re.compile(r"^[0-9a-f]{8}(?:-|__)|(?:_[a-zA-Z]{3,4})?\.rf\.\w+$")


class TrueBoxes(NamedTuple):
    """Pictures in which every instance of the `classes` has a box.

    Attributes:
        pictures: By sample id.
        splits: Of those pictures for which the file states one.
    """

    path: Path
    classes: tuple[str, ...]
    pictures: Mapping[str, Instances]
    splits: Mapping[str, str]

    def splits_beside(self, captions: CaptionsFile | None, ids: Collection[str]) -> dict[str, str]:
        """The split of each picture whose boxes are used. `ids` are all those of the store.

        A captioned picture stays in its split. If that goes by its id alone, boxes that the file
        holds out do not train, and are left out.
        """
        stated, in_use = (captions.splits, captions.splits_in_use) if captions else ({}, {})
        splits = split_by_hash(ids) | dict(self.splits) | in_use
        held_out = {name for name, split in self.splits.items() if split != "train"} - stated.keys()
        used = (name for name in self.pictures if name not in held_out or splits[name] != "train")
        return {name: splits[name] for name in used}

    def report(self, splits: Mapping[str, str]) -> None:
        boxes = counted(sum(len(picture.classes) for picture in self.pictures.values()), "instance")
        sizes = Counter(splits.values())
        log.info(f"Read {self.path}: {boxes} of {len(self.classes):,} categories.")
        log.info(
            f"  Boxed pictures: {sizes['train']:,} to train on; {sizes['val']:,} val and "
            f"{sizes['test']:,} test, which are only scored."
        )
        if left_out := len(self.pictures) - len(splits):
            log.warning(
                f"  Left out: {left_out:,} that it puts in val or test, but whose captions train. "
                "To use them, give the captions file a `split`."
            )

    def caption(self, sample_id: str) -> tuple[Sentence, ...]:
        """The classes that a picture shows, as a list of tags; nothing if it shows none."""
        shown = np.unique(self.pictures[sample_id].classes)
        text = ", ".join(plain_name(self.classes[index]) for index in shown)
        return (Sentence(tokenize(text), text=text),) if text else ()


def read_true_boxes(path: Path, source: FeatureSource) -> TrueBoxes:
    if source.layout.video or not source.layout.extractor:
        raise InputError(
            f"{path}: boxes go only with a store of pictures that `cvae-ground extract` made, "
            f"which {source.path} is not. Extract the pictures, or the frames that you labelled."
        )
    is_yolo = path.is_dir() or path.suffix.lower() in (".yaml", ".yml")
    if not is_yolo:
        require_file(path, "Name a COCO file or a YOLO folder.")
        if path.suffix.lower() == ".zip":
            raise InputError(f"{path}: is a zip file. Unpack it, and name what was in it.")
    names, entries = read_yolo(path) if is_yolo else read_coco(path)
    if not any(len(entry.instances.classes) for entry in entries):
        raise InputError(f"{path}: has no box. Check that the labels were saved and exported.")
    classes, index_of = _distinct(names, path)
    pictures, splits, edges = {}, {}, []
    for sample_id, entry in _by_id(entries, source, path, is_yolo).items():
        if entry.size not in (None, size := source.size(sample_id)):
            raise InputError(
                f"{entry.where}: its picture has the size {entry.size}, but {sample_id!r} in "
                f"{source.path} has {size}. Label the pictures that were extracted, upright and "
                "at their own size."
            )
        if not is_yolo:  # whose folders name splits, and not the pictures' own folders
            require_same_folder(entry.name, source.origin.file(sample_id), entry.where)
        kinds, boxes, is_crowd = entry.instances
        boxes = boxes.clip(0, 1)
        real = (boxes[:, 2:] > boxes[:, :2]).all(1)  # a stray click leaves a box of no area
        pictures[sample_id] = Instances(index_of[kinds[real]], boxes[real], is_crowd[real])
        edges += list(boxes * (size * 2))
        if entry.split:
            splits[sample_id] = entry.split
    refuse_fractions(edges, f"{path}: its boxes")
    return TrueBoxes(path, classes, dict(sorted(pictures.items())), splits)


def _distinct(names: Sequence[str], path: Path) -> tuple[tuple[str, ...], np.ndarray]:
    """The classes, and each name's index among them. "Dog" and "dog" are one."""
    first: dict[str, str] = {}
    for name in names:
        if not plain_name(name):
            raise InputError(f"{path}: the category {name!r} has no word. Rename it.")
        first.setdefault(plain_name(name), name)
    indices = {plain: index for index, plain in enumerate(first)}
    return tuple(first.values()), np.array([indices[plain_name(name)] for name in names])


def _by_id(
    entries: Sequence[Entry], source: FeatureSource, path: Path, is_yolo: bool
) -> dict[str, Entry]:
    """A name is a picture's own, or the one that `export` or a labelling tool gave its copy."""
    matcher, by_stem = IdMatcher(source.ids), dict[str, list[str]]()
    for sample_id in source.ids:
        by_stem.setdefault(safe_stem(sample_id), []).append(sample_id)
    found, unknown = dict[str, Entry](), []
    for entry in entries:
        stem = without_suffix(re.split(r"[/\\]", entry.name)[-1])
        bare = _ADDED.sub("", stem)
        tried = [matcher.fitting(entry.name), by_stem.get(stem, []), matcher.fitting(bare)]
        if is_yolo and entry.name == stem:  # `export` may have given one picture another's name
            tried.insert(0, tried.pop(1))
        fitting = next(filter(None, tried), by_stem.get(bare, []))
        if len(fitting) > 1:
            raise InputError(
                f"{entry.where}: {entry.name!r} could mean {fitting[0]!r} or {fitting[1]!r}. Give "
                "the pictures names that differ, or use a COCO file that has their paths."
            )
        if not fitting:
            unknown.append(repr(entry.name))
        elif (other := found.setdefault(fitting[0], entry)) is not entry:
            raise InputError(
                f"{entry.where}: is about {fitting[0]!r}, as {other.where} is. Keep one."
            )
    if unknown:
        raise InputError(
            f"{path}: {len(unknown):,} of its {len(entries):,} pictures are not in {source.path} "
            f"({listed(unknown, 3)}). Extract them, or take them out."
        )
    return found
