"""GVD's Flickr30k Entities files: the grounding reference and the split lists."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from sys import intern
from typing import Any

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.files import expecting, read_json
from cvae_grounding.core.samples import Mention, Sample, Sentence


def read_reference(path: Path) -> tuple[tuple[str, ...], dict[str, Sample]]:
    """The classes, and the samples by id, of a file like `flickr30k_cleaned_class.json`."""
    with _collector_paused(), expecting(path, "a Flickr30k Entities reference"):
        # Converting each image as it is parsed keeps the peak memory low.
        data = read_json(
            path,
            lambda entry: _sample(entry) if {"image_id", "captions"} <= entry.keys() else entry,
        )
        samples = data["annotations"]
        if not isinstance(samples, list) or not all(isinstance(s, Sample) for s in samples):
            raise ValueError("its annotations are not a list of images")
        return tuple(data["vocab"]), {sample.id: sample for sample in samples}


def read_split_ids(path: Path, split: str) -> list[str]:
    """The image or video ids that a `split_ids_*.json` file lists under `split`."""
    with expecting(path, "a file of ids by split"):
        splits = read_json(path)
        if not all(isinstance(ids, list) for ids in splits.values()):
            raise ValueError("each split must be a list of ids")
        if split not in splits:
            raise InputError(f"{path}: no split {split!r}. Choose among {', '.join(splits)}.")
        return [str(name) for name in splits[split]]


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Pause garbage collection, which would scan the millions of new objects again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _sample(image: dict[str, Any]) -> Sample:
    name, size = str(image["image_id"]), image.get("image_size")
    try:
        sentences = tuple(_sentence(caption) for caption in image["captions"])
    except ValueError as error:
        raise ValueError(f"image {name}: {error}") from None
    return Sample(name, sentences, (int(size[0]), int(size[1])) if size else None)


def _sentence(caption: dict[str, Any]) -> Sentence:
    positions, labels = caption["process_idx"], [*map(intern, caption["process_clss"])]
    boxes = caption["process_bnd_box"]
    if len(labels) != len(positions) or len(boxes) not in (0, len(positions)):
        raise ValueError("a caption's positions, classes and boxes differ in number")
    if len(set(positions)) != len(positions):
        raise ValueError("a caption lists one position twice")
    if boxes:
        mentions = [
            Mention(position, label, ((x1, y1, x2, y2),), (0,))
            for position, label, (x1, y1, x2, y2) in sorted(
                zip(positions, labels, boxes, strict=True)
            )
        ]
    else:
        mentions = [Mention(*word) for word in sorted(zip(positions, labels, strict=True))]
    return Sentence(tuple(map(intern, caption["tokens"])), tuple(mentions))
