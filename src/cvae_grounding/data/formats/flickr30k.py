"""GVD's Flickr30k Entities files: the grounding reference and the split lists."""

import marshal
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from sys import intern
from typing import Any

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.files import expecting, read_json
from cvae_grounding.core.samples import Mention, Sample, Sentence
from cvae_grounding.data.collector import collector_paused


def read_reference(path: Path) -> tuple[tuple[str, ...], dict[str, Sample]]:
    """The classes, and the samples by id, of a file like `flickr30k_cleaned_class.json`."""
    with collector_paused(), expecting(path, "a Flickr30k Entities reference"):
        # Converting each image as it is parsed keeps the peak memory low.
        data = read_json(path, lambda e: _sample(e) if "captions" in e and "image_id" in e else e)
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


def _sample(image: dict[str, Any]) -> Sample:
    name, size = str(image["image_id"]), image.get("image_size")
    try:
        sentences = tuple(map(_sentence, image["captions"]))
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
    if {*map(len, boxes)} - {4}:
        raise ValueError("a box does not have four numbers")
    return Sentence(tuple(map(intern, caption["tokens"])), _Mentions(positions, labels, boxes))


class _Mentions(Sequence[Mention]):
    """A caption's mentions, packed until they are read. Training never reads them."""

    __slots__ = ("_packed",)

    def __init__(self, positions: list[int], labels: list[str], boxes: list[list[float]]) -> None:
        self._packed = marshal.dumps((positions, labels, boxes))

    def __iter__(self) -> Iterator[Mention]:
        positions, labels, boxes = marshal.loads(self._packed)
        for position, label, box in sorted(zip_longest(positions, labels, boxes)):
            yield Mention(position, label, (tuple(box),) if box else ())

    def __getitem__(self, index: Any) -> Any:
        return (*iter(self),)[index]

    def __len__(self) -> int:
        return len(marshal.loads(self._packed)[0])

    def __eq__(self, other: object) -> bool:
        return self[:] == other

    def __hash__(self) -> int:
        return hash(self[:])

    def __repr__(self) -> str:
        return repr(self[:])
