"""YouCook2-BB in NAFAE's layout: sentences, query words, and both schemas of the box file."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.files import expecting, read_json, read_lines, require_file
from cvae_grounding.core.io.pickles import read_pickle
from cvae_grounding.core.samples import Box, Mention, Sample, Sentence
from cvae_grounding.core.segments import segment_id
from cvae_grounding.text.english import singular
from cvae_grounding.text.tokens import tokenize

SIDE = 224
"""Frames are squashed to this width and height, and all boxes refer to that."""

_LAYOUT = "Point to the folder that holds NAFAE's annotations/ and split/."
_ENTITIES = "NAFAE's entity pickle"


@dataclass(frozen=True, slots=True)
class TrueObject:
    """One annotated object of a segment.

    Attributes:
        label: Its class.
        boxes: Its box in each frame where it is visible. Empty where they are withheld.
    """

    label: str
    boxes: Mapping[int, Box]


def read_classes(root: Path) -> tuple[str, ...]:
    return tuple(read_lines(require_file(root / "annotations" / "youcook_cls.txt", _LAYOUT)))


def read_split(root: Path, split: str, lemmas: Mapping[str, str] | None = None) -> list[Sample]:
    """Every segment of the listed videos, in the order that defines NAFAE's frame numbers.

    Tokens and query words come from the entity pickle. Without it, they are the sentence's words
    and those whose lemma is a class. Mentions carry no boxes; `read_boxes` gives those.

    Args:
        lemmas: Word to lemma, for sentences that the pickle gives no aligned lemmas for.
    """
    videos, classes = _read_videos(root, split), set(read_classes(root))
    entities = _read_entities(root, split)
    path = require_file(root / "annotations" / "youcookii_annotations.json", _LAYOUT)
    with expecting(path, "the YouCook2 annotations of the listed videos"):
        database = read_json(path)["database"]
        segments = [
            (video, index, str(entry["sentence"]), float(start), float(end))
            for video in videos
            for index, entry in enumerate(database[video]["annotations"])
            for start, end in [entry["segment"]]
        ]
    samples = []
    with expecting(_entity_path(root, split), f"{_ENTITIES} of the listed videos"):
        for video, index, text, start, end in segments:
            if entities:
                tokens, stems, queries = (
                    entities[video][key][index] for key in ("sentence_raw", "sentence", "category")
                )
            else:
                tokens, stems, queries = tokenize(text), (), None
            if len(stems) != len(tokens):
                stems = [_lemma(token, lemmas, classes) for token in tokens]
            if queries is None:
                queries = [stem for stem in stems if stem in classes]
            sentence = Sentence(tuple(tokens), _locate(queries, stems))
            samples.append(
                Sample(segment_id(video, index), (sentence,), (SIDE, SIDE), (start, end))
            )
    return samples


def read_lemmas(root: Path, split: str) -> dict[str, str]:
    """Word to lemma, from the entity pickle; empty without one.

    The pickle's lemmas depend on context ("leaves"), so a class wins, and then the commonest.
    """
    classes = set(read_classes(root))
    with expecting(_entity_path(root, split), _ENTITIES):
        counts = Counter(
            pair
            for video in _read_entities(root, split).values()
            for tokens, stems in zip(video["sentence_raw"], video["sentence"], strict=True)
            if len(tokens) == len(stems)
            for pair in zip(tokens, stems, strict=True)
        )
    return dict(sorted(counts, key=lambda pair: (pair[1] in classes, counts[pair])))


def box_path(root: Path, split: str) -> Path:
    return root / "annotations" / f"yc2_bb_{split}_annotations.json"


def read_boxes(
    root: Path, split: str, lemmas: Mapping[str, str] | None = None
) -> dict[str, list[TrueObject]]:
    """The objects of each annotated segment, from either schema; empty without a box file."""
    path = box_path(root, split)
    if not path.exists():
        return {}
    videos, classes = set(_read_videos(root, split)), set(read_classes(root))
    objects: dict[str, list[TrueObject]] = {}
    with expecting(path, "a YouCook2-BB box file"):
        for video, entry in read_json(path)["database"].items():
            if video not in videos:
                continue
            release = "segments" in entry
            sides = ("rwidth", "rheight") if release else ("width", "height")
            width, height = (int(entry[side]) for side in sides)
            if min(width, height) <= 0:
                raise ValueError(f"video {video} is {width} × {height} pixels")
            for index, segment in _numbered(entry["segments" if release else "annotations"]):
                found = objects[segment_id(video, index)] = []
                for _, item in _numbered(segment["objects"] if release else segment):
                    label = _lemma(item["label"], lemmas, classes)
                    boxes = _visible(item.get("boxes", ()), width, height)
                    if boxes and label not in classes:
                        raise InputError(
                            f"{path}: the label {item['label']!r} in video {video} is no class. "
                            "Add it to youcook_cls.txt, or map it to a class in a lemma table."
                        )
                    found.append(TrueObject(label, boxes))
    return objects


def _read_videos(root: Path, split: str) -> list[str]:
    lists = sorted((root / "split").glob("*_list.txt"))
    known = ", ".join(path.name.removesuffix("_list.txt") for path in lists)
    remedy = f"Choose a split among {known}." if known else _LAYOUT
    lines = read_lines(require_file(root / "split" / f"{split}_list.txt", remedy))
    return [line.rpartition("/")[2] for line in lines]


def _entity_path(root: Path, split: str) -> Path:
    return root / "sampled_entities" / f"{split}_entities.pkl"


def _read_entities(root: Path, split: str) -> Any:
    path = _entity_path(root, split)
    return read_pickle(path) if path.exists() else {}


def _lemma(word: str, lemmas: Mapping[str, str] | None, classes: Container[str]) -> str:
    if lemmas and word in lemmas:
        return lemmas[word]
    return word if word in classes else singular(word.lower(), classes)


def _locate(queries: Iterable[str], stems: Sequence[str]) -> tuple[Mention, ...]:
    """Each query word takes the first free position that has its lemma."""
    wanted, mentions = Counter(queries), []
    for position, stem in enumerate(stems):
        if wanted[stem]:
            wanted[stem] -= 1
            mentions.append(Mention(position, stem))
    return tuple(mentions)


def _numbered(items: Any) -> Iterable[tuple[int, Any]]:
    """A list's items, or those of a dict keyed "0", "1", ..., with their numbers."""
    if isinstance(items, dict):
        return [(int(key), items[key]) for key in sorted(items, key=int)]
    return enumerate(items)


def _visible(boxes: Any, width: int, height: int) -> dict[int, Box]:
    # Dividing first, then truncating, moves some edges by a pixel, as in the official scorer.
    x, y = SIDE / width, SIDE / height
    return {
        frame: (int(box["xtl"] * x), int(box["ytl"] * y), int(box["xbr"] * x), int(box["ybr"] * y))
        for frame, box in _numbered(boxes)
        if box and not box["outside"] and not box["occluded"]
    }
