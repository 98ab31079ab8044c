"""COCO's average precision, by pycocotools."""

import io
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from cvae_grounding.core.predictions import GroundedSentence
from cvae_grounding.core.samples import Instances


def average_precision(
    classes: Sequence[str],
    truth: Mapping[str, Instances],
    found: Mapping[str, Sequence[GroundedSentence]],
    sizes: Mapping[str, tuple[int, int]],
) -> dict[str, float]:
    """`ap50` and `ap` over the pictures of `truth`, as means over the classes that those show.

    Args:
        found: By picture, a word for each instance, labelled with its class.
        sizes: Of the pictures that those words' boxes refer to.
    """
    true, predicted, index_of = [], [], {name: index for index, name in enumerate(classes)}
    for image, (name, instances) in enumerate(truth.items()):
        for kind, edges, is_crowd in zip(*instances, strict=True):
            true.append(_annotation(image, kind, edges * (sizes[name] * 2), iscrowd=int(is_crowd)))
        for word in (word for sentence in found.get(name, ()) for word in sentence.words):
            edges = np.add(word.box, (0, 0, 1, 1))
            predicted.append(_annotation(image, index_of[word.label], edges, score=word.confidence))
    with redirect_stdout(io.StringIO()):  # it prints its progress
        datasets = (_dataset(found, len(truth), len(classes)) for found in (true, predicted))
        scorer = COCOeval(*datasets, "bbox")
        options = scorer.params
        options.areaRng, options.maxDets = options.areaRng[:1], options.maxDets[-1:]  # all of each
        scorer.evaluate()
        scorer.accumulate()
    precision = scorer.eval["precision"]  # by IoU first, and -1 for a class that no picture shows
    parts = {"ap50": precision[0], "ap": precision}
    return {name: float(p[p >= 0].sum() / max((p >= 0).sum(), 1)) for name, p in parts.items()}


def _annotation(image: int, kind: int, edges: np.ndarray, **more: float) -> dict[str, Any]:
    sides = edges[2:] - edges[:2]
    box = {"bbox": [*edges[:2].tolist(), *sides.tolist()], "area": float(sides.prod())}
    return {"image_id": image, "category_id": int(kind)} | box | more


def _dataset(annotations: list[dict[str, Any]], images: int, classes: int) -> COCO:
    coco = COCO()
    coco.dataset = {
        "images": [{"id": number} for number in range(images)],
        "categories": [{"id": number} for number in range(classes)],
        "annotations": [each | {"id": number} for number, each in enumerate(annotations, 1)],
    }
    coco.createIndex()
    return coco
