"""`make instances`: every instance of some classes, from captions alone and with true boxes.

It also tries `--untrained --classes` and `--masks` on everyday photos.
"""

import argparse
import json
import random
from collections.abc import Collection, Iterator, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pycocotools import mask as masks
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torchvision.ops import nms

import cvae_grounding as cg
from benchmarks.commands import fitted, read_lines, run
from benchmarks.fields import FIELDS
from benchmarks.results import markdown, mean_and_spread, rewrite

SPLITS = ("val", "test")
SEEDS = (0, 1, 2)
FEW = 20  # boxed pictures
PLAIN_OVERLAP = 0.5  # at which the plain detector's boxes are suppressed; the best on val
PLAIN_LEAST = 0.02
MASKED = 25  # photos of each split

Coco = dict[str, Any]


def subset(coco: Coco, stems: Collection[str]) -> Coco:
    images = [image for image in coco["images"] if Path(image["file_name"]).stem in stems]
    ids = {image["id"] for image in images}
    annotations = [each for each in coco["annotations"] if each["image_id"] in ids]
    return coco | {"images": images, "annotations": annotations}


def extracted(root: Path, folder: Path) -> Path:
    if not (store := folder / "features.h5").exists():
        run("extract", root / "photos", "--output", store)
    return store


def tested(checkpoint: Path, boxes: Path, split: str) -> dict[str, float]:
    if not (path := checkpoint.parent.parent / split / "metrics.json").exists():
        flags = f"--data.boxes={boxes}", f"--data.test_split={split}", "--java=false"
        run("test", f"--ckpt_path={checkpoint}", *flags)
    return json.loads(path.read_bytes())


def trained(root: Path, folder: Path, count: int | None, seed: int) -> tuple[Path, float]:
    """With the boxes of `count` training pictures, which the seed draws; with None, of all."""
    extracted(root, folder)
    flags = [f"--data.root={folder}", f"--data.captions={root / 'captions.jsonl'}"]
    name = f"boxes-{'all' if count is None else count}-{seed}"
    if count != 0:
        ids = [row["id"] for row in read_lines(root / "captions.jsonl") if row["split"] == "train"]
        chosen = random.Random(seed).sample(ids, count or len(ids))
        coco = subset(json.loads((root / "boxes.json").read_bytes()), chosen)
        (boxes := folder / f"{name}.json").write_text(json.dumps(coco))
        flags.append(f"--data.boxes={boxes}")
    return fitted(folder / name, *flags, f"--seed_everything={seed}")


def field_rows(root: Path, folder: Path) -> Iterator[list[str]]:
    variants = {"Captions alone": 0, f"With {FEW} boxed pictures": FEW, "With all boxed": None}
    for name, count in variants.items():
        runs = [
            trained(root, folder, count, seed) for seed in (SEEDS[:1] if count is None else SEEDS)
        ]
        scores = [[tested(path, root / "boxes.json", s) for path, _ in runs] for s in SPLITS]
        for label, prefix in (("`--untrained`", "untrained_"), (name, ""))[count != 0 :]:
            cells = [
                mean_and_spread([found[prefix + score] for found in seeds[: 1 if prefix else None]])
                for score in ("ap50", "ap")
                for seeds in scores
            ]
            yield [root.name.capitalize(), label, *cells, "" if prefix else f"{runs[0][1]:.1f}"]


def matches(truth: Coco, found: Sequence[dict[str, Any]]) -> list[tuple[dict, dict | None]]:
    """Each box, surest first, with the true one that it finds at an IoU of 0.5, by COCO's rules."""
    with redirect_stdout(None):
        true = COCO()
        true.dataset = truth
        true.createIndex()
        scorer = COCOeval(true, predicted := true.loadRes(list(found)), "bbox")
        scorer.params.areaRng, scorer.params.iouThrs = scorer.params.areaRng[:1], [0.5]
        scorer.evaluate()
    pairs = [
        (predicted.anns[box], true.anns.get(match))
        for cell in filter(None, scorer.evalImgs)
        for box, match in zip(cell["dtIds"], cell["dtMatches"][0], strict=True)
    ]
    return sorted(pairs, key=lambda pair: -pair[0]["score"])


def curve(truth: Coco, found: Sequence[dict[str, Any]]) -> np.ndarray:
    """Precision, recall and F1, for the surest box, the two surest, and so on."""
    right = np.cumsum([true is not None for _, true in matches(truth, found)])
    kept, objects = np.arange(1, len(right) + 1), len(truth["annotations"])
    return np.column_stack([right / kept, right / objects, 2 * right / (kept + objects)])


def plain(store: cg.FeatureStore, truth: Coco) -> Iterator[dict[str, Any]]:
    """The detector's own boxes and scores for "a photo of a ...", after suppression."""
    categories = truth["categories"]
    rows = cg.Extractor.from_json(store.layout.extractor).classifier(
        [c["name"] for c in categories]
    )
    for image in truth["images"]:
        features = store.read(Path(image["file_name"]).stem)
        boxes = torch.tensor(features.boxes) + torch.tensor([0, 0, 1, 1])
        chances = torch.tensor(rows.weight @ features.regions.T).sigmoid()
        for category, scores in zip(categories, chances, strict=True):
            kept = nms(boxes, scores, PLAIN_OVERLAP)
            for index in kept[scores[kept] >= PLAIN_LEAST]:
                x, y, right, bottom = boxes[index].tolist()
                box = {"bbox": [x, y, right - x, bottom - y], "score": float(scores[index])}
                yield {"image_id": image["id"], "category_id": category["id"]} | box


def exported(lines: Sequence[dict], truth: Coco, folder: Path, **options: Any) -> list[dict]:
    """The labels that `export` makes of those lines whose photos `truth` has."""
    ids = {Path(image["file_name"]).stem: image["id"] for image in truth["images"]}
    own = (line | {"coco_id": ids[line["id"]]} for line in lines if line["id"] in ids)
    (path := folder / "chosen.jsonl").write_text("\n".join(map(json.dumps, own)))
    cg.export(path, "coco", folder / "labels.json", overwrite=True, **options)
    return json.loads((folder / "labels.json").read_bytes())["annotations"]


def mask_overlap(lines: Sequence[dict], truth: Coco, folder: Path) -> str:
    """The mean IoU of the masks on right boxes, in photos whose true objects have outlines."""
    outlined = {each["image_id"] for each in truth["annotations"] if each.get("segmentation")}
    images = {image["id"]: image for image in truth["images"] if image["id"] in outlined}
    truth = subset(truth, [Path(image["file_name"]).stem for image in images.values()][:MASKED])
    overlaps = []
    for ours, true in matches(truth, labels := exported(lines, truth, folder, masks=True)):
        if true:
            size = images[true["image_id"]]["height"], images[true["image_id"]]["width"]
            a, b = (masks.merge(masks.frPyObjects(x["segmentation"], *size)) for x in (ours, true))
            overlaps.append(masks.iou([a], [b], [0])[0, 0])
    return f"{np.mean(overlaps):.2f}, on {len(overlaps)} of {len(labels)}"


def everyday_rows(root: Path, folder: Path) -> Iterator[list[str]]:
    store, predictions = extracted(root, folder), folder / "predictions" / "predictions.jsonl"
    if not predictions.exists():
        flags = "--untrained", f"--classes={root / 'boxes.json'}", "--min_confidence=0.1"
        run("predict", store, *flags, f"--output_dir={predictions.parent}")
    coco, lines = json.loads((root / "boxes.json").read_bytes()), read_lines(predictions)
    for split in SPLITS:
        stems = {Path(i["file_name"]).stem for i in coco["images"] if i["split"] == split}
        truth = subset(coco, stems)
        theirs = curve(truth, list(plain(cg.FeatureStore(store), truth)))
        ours = curve(truth, exported(lines, truth, folder, min_confidence=0))
        default = curve(truth, exported(lines, truth, folder))[-1]
        for name, point, whole, masked in (
            ("The detector, at its best threshold", theirs[theirs[:, 2].argmax()], theirs, ""),
            ("`export`, by default", default, ours, mask_overlap(lines, truth, folder)),
        ):
            at_80 = whole[whole[:, 0] >= 0.8, 1].max()
            yield [split, name, *(f"{100 * value:.1f}" for value in (*point, at_80)), masked]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, required=True, help="has a folder for each field")
    parser.add_argument("--runs", type=Path, default=Path("runs/fields"))
    options = parser.parse_args()
    root, runs = options.root.absolute(), options.runs.absolute()
    rows = [row for field in FIELDS for row in field_rows(root / field, runs / field)]
    scores = [f"{score}, {split}" for score in ("AP50", "AP") for split in SPLITS]
    rewrite("instances", markdown(["Field", "Trained on", *scores, "`fit`, CPU minutes"], rows))
    rows = list(everyday_rows(root / "everyday", runs / "everyday"))
    scores = ["Precision", "Recall", "F1", "Recall at 80% precision", "IoU of masks"]
    rewrite("everyday", markdown(["Split", "Labels", *scores], rows))


if __name__ == "__main__":
    main()
