"""`make which`: of several things of one noun, does a phrase get the one that it means?

The phrases are made by rule from Flickr30k Entities' boxes. It needs the runs of `make photos`.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

import numpy as np

import cvae_grounding as cg
from benchmarks.calibration import read_splits, systems
from benchmarks.labels import read_objects
from benchmarks.results import markdown, rewrite
from cvae_grounding.metrics.boxes import HIT_ABOVE, NO_BOX, iou, shared_area
from cvae_grounding.text.languages import ENGLISH
from cvae_grounding.text.nouns import EVERYDAY_NOUNS
from cvae_grounding.text.tagging import lemma_alone

KINDS = ("Side", "Size", "Height", "Order", "Left or right of", "Above or under", "Next to")
APART = 0.1  # of the picture, between two centres that a reader would tell apart
LARGER = 1.5  # times the area
DISTINCT_BELOW = 0.3  # IoU


class Question(NamedTuple):
    """A caption whose first phrase means `box`."""

    kind: str
    noun: str
    text: str
    box: np.ndarray


def things_of(folder: Path, photo: cg.Sample) -> dict[str, np.ndarray]:
    """By noun, the boxes of the distinct things that a caption calls so."""
    words, boxes, things = {}, defaultdict(list), defaultdict(list)
    for box, chain, nouns in read_objects(folder, photo.id):
        words[chain] = nouns
        boxes[chain].append(np.array(box))
    left_out = {*ENGLISH.stand_ins, *ENGLISH.collectives, *ENGLISH.pairs, *ENGLISH.numerals}
    for chain, own in boxes.items():
        for word in sorted(words[chain]):
            noun = lemma_alone(word, "en")
            if (noun != word) != (len(own) > 1):  # a box may be around several, or around a part
                left_out.add(noun)
            things[noun] += [b for b in own if all(iou(b, a) <= HIT_ABOVE for a in things[noun])]
    return {
        noun: np.array(own)
        for noun, own in things.items()
        if noun not in left_out
        and all(iou(*pair) < DISTINCT_BELOW for pair in permutations(own, 2))
    }


def questions(things: Mapping[str, np.ndarray], size: tuple[int, int]) -> Iterator[Question]:
    for noun, boxes in things.items():
        x, y = _centres(boxes, size).T
        areas = (boxes[:, 2:] - boxes[:, :2] + 1).prod(1)
        if len(boxes) == 2:
            for kind, values, least, texts in (
                ("Side", x, APART, ("the {} on the left", "the {} on the right")),
                ("Height", y, APART, ("the upper {}", "the lower {}")),
                ("Size", np.log(areas), np.log(LARGER), ("the smaller {}", "the larger {}")),
            ):
                for text, box in zip(texts, boxes[values.argsort()], strict=True):
                    if np.ptp(values) >= least:
                        yield Question(kind, noun, text.format(noun), box)
            for other, marks in things.items():
                if len(marks) == 1:
                    yield from _relations(noun, boxes, other, marks[0], size)
        elif 2 < len(boxes) <= 5 and np.diff(np.sort(x)).min() >= APART / 2:
            for side, index in (("left", 1), ("right", -2)):
                yield Question(
                    "Order", noun, f"the second {noun} from the {side}", boxes[x.argsort()[index]]
                )


def _relations(
    noun: str, boxes: np.ndarray, other: str, mark: np.ndarray, size: tuple[int, int]
) -> Iterator[Question]:
    """Those that hold between `mark` and only one of the two things."""
    areas = np.minimum((boxes[:, 2:] - boxes[:, :2] + 1).prod(1), np.prod(mark[2:] - mark[:2] + 1))
    if (shared_area(boxes, mark) / areas).max() > HIT_ABOVE:
        return
    offsets = _centres(boxes, size) - _centres(mark, size)
    for kind, values, texts in (
        ("Left or right of", offsets[:, 0], ("to the left of", "to the right of")),
        ("Above or under", offsets[:, 1], ("above", "below")),
    ):
        if values.min() < -APART / 2 and values.max() > APART / 2:
            for text, box in zip(texts, boxes[values.argsort()], strict=True):
                yield Question(kind, noun, f"the {noun} {text} the {other}", box)
    gaps = np.maximum(boxes[:, :2] - mark[2:], mark[:2] - boxes[:, 2:]).clip(min=0) / size
    if (distances := np.hypot(*gaps.T)).min() < APART and np.ptp(distances) > APART:
        yield Question(
            "Next to", noun, f"the {noun} next to the {other}", boxes[distances.argmin()]
        )


def _centres(boxes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return (boxes[..., :2] + boxes[..., 2:]) / 2 / size


def measure(
    model: cg.Grounder, store: cg.FeatureStore, photos: Sequence[cg.Sample], entities: Path
) -> list[tuple[Question, bool]]:
    """Each question, and whether it was answered rightly."""
    answers = []
    for photo in photos:
        for question in questions(things_of(entities, photo), photo.size):
            features, box = store.read(photo.id).resized(photo.size), NO_BOX
            with suppress(cg.InputError):  # it finds no phrase in "the upper end"
                box = model.ground(features, question.text).words[0].box
            answers.append((question, iou(np.array(box), question.box) >= HIT_ABOVE))
    return answers


def rows_of(answers: Sequence[tuple[Question, bool]]) -> Iterator[list[str]]:
    for name, nouns in (("all", None), ("everyday", EVERYDAY_NOUNS)):
        kept = [(q.kind, right) for q, right in answers if nouns is None or q.noun in nouns]
        by_kind = ([right for own, right in kept if own == kind] for kind in KINDS)
        yield [name, *(f"{100 * np.mean(right):.1f} ({len(right)})" for right in by_kind)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, required=True, help="the Flickr8k-Entities folder")
    parser.add_argument("--entities", type=Path, help="has Sentences and Annotations (that folder)")
    parser.add_argument("--runs", type=Path, default=Path("runs/photos"))
    options = parser.parse_args()
    rows, entities = [], options.entities or options.root
    for split, photos in read_splits(options.runs).items():
        for name, (make, path) in systems(options.root, options.runs).items():
            if path.parent == options.runs:
                answers = measure(make(), cg.FeatureStore(path), photos, entities)
                rows += [[split, name, *row] for row in rows_of(answers)]
    rewrite("which", markdown(["Split", "Model", "Nouns", *KINDS], rows))


if __name__ == "__main__":
    main()
