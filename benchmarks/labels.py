"""`make labels`: how many exported labels are right, and a refit of what agreement adds, on val.

It needs the runs of `make photos`. The constant that it prints goes into `exporting/merging.py`.
"""

import argparse
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from benchmarks.calibration import CONFIDENT
from benchmarks.commands import read_lines, run
from benchmarks.results import markdown, rewrite
from cvae_grounding import tokenize
from cvae_grounding.core.samples import Box
from cvae_grounding.grounding.confidence import logistic, logit
from cvae_grounding.metrics.boxes import HIT_ABOVE, as_array, iou
from cvae_grounding.metrics.confidence import calibration_error
from cvae_grounding.outputs.exporting.categories import Categories
from cvae_grounding.outputs.exporting.merging import AGREEMENT, Thing, Vote, merge, votes_in
from cvae_grounding.outputs.jsonl import PredictionsFile

SYSTEMS = {"`--untrained`": None, "Trained on 1,500": "1500"}  # folders of `make photos`
THRESHOLDS = (0.0, 0.5, CONFIDENT, 0.9)
TRIED = [tenths / 10 for tenths in range(11)]

Truth = Mapping[Box, set[str]]
"""Each object's box, and the last words of the phrases that name it."""

Photo = tuple[list[Vote], Truth]


def read_objects(folder: Path, photo: str) -> Iterator[tuple[Box, str, set[str]]]:
    """Each box with each chain of phrases that names it, and those phrases' last words.

    Unlike the benchmark's boxes, these are one for each member of a group.
    """
    nouns = defaultdict(set)
    sentences = (folder / "Sentences" / f"{photo}.txt").read_text("utf-8")
    for chain, phrase in re.findall(r"\[/EN#(\d+)\S* (.*?)\]", sentences):
        nouns[chain].update(tokenize(phrase)[-1:])
    for item in ElementTree.parse(folder / "Annotations" / f"{photo}.xml").iter("object"):
        if (drawn := item.find("bndbox")) is not None:
            box = tuple(int(drawn.findtext(tag)) - 1 for tag in ("xmin", "ymin", "xmax", "ymax"))
            yield from ((box, name.text, nouns[name.text]) for name in item.findall("name"))


def read_truth(folder: Path, photo: str) -> Truth:
    truth = defaultdict(set)
    for box, _, nouns in read_objects(folder, photo):
        truth[box].update(nouns)
    return truth


def verdicts(things: Sequence[Thing], truth: Truth) -> np.ndarray:
    """1 for the surest label on an object that its words name, else 0. NaN if they name none."""
    free, found = dict(truth), np.full(len(things), np.nan)
    for index in np.argsort([-thing.track[0].confidence for thing in things], kind="stable"):
        words = set(tokenize(" ".join(things[index].phrases(0))))
        if any(nouns & words for nouns in truth.values()):
            named = [true for true, nouns in free.items() if nouns & words]
            overlaps = iou(as_array(named), np.array(things[index].track[0].box))
            found[index] = (overlaps >= HIT_ABOVE).any()
            if found[index]:
                del free[named[overlaps.argmax()]]
    return found


def outcomes(photos: Sequence[Photo], agreement: float) -> tuple[np.ndarray, np.ndarray]:
    """Every label's confidence and verdict. Their order does not depend on `agreement`."""
    merged = [(merge(votes, agreement), truth) for votes, truth in photos]
    confidences = np.array([thing.track[0].confidence for things, _ in merged for thing in things])
    return confidences, np.concatenate([verdicts(*photo) for photo in merged])


def fit(photos: Sequence[Photo]) -> float:
    """By the Brier score. A label's logit is linear in the constant, so two merges serve all."""
    plain, right = outcomes(photos, 0)
    cues = np.array([logit(outcomes(photos, 1)[0]) - logit(plain), logit(plain)])
    return min(TRIED, key=lambda weight: np.nanmean((logistic((weight, 1, 0), cues) - right) ** 2))


def cells(photos: Sequence[Photo]) -> list[str]:
    confidences, right = outcomes(photos, AGREEMENT)
    objects, judged = sum(len(truth) for _, truth in photos), ~np.isnan(right)
    kept = (right[judged & (confidences >= least)] for least in THRESHOLDS)
    return [
        *(f"{hits.mean():.1%} / {hits.sum() / objects:.1%}" for hits in kept),
        f"{calibration_error(confidences[judged], right[judged]):.3f}",
        f"{1 - judged[confidences >= CONFIDENT].mean():.1%}",
    ]


def predicted(runs: Path, trained: str | None, entities: Path) -> dict[str, list[Photo]]:
    """By split. The phrases are found, not given."""
    place = runs / f"labels-{trained or 'untrained'}"
    if not (place / "predictions.jsonl").exists():
        rows = (row for row in read_lines(runs / "1500.jsonl") if row["split"] != "train")
        plain = ({key: row[key] for key in ("id", "split", "caption")} for row in rows)
        (captions := runs / "plain.jsonl").write_text("\n".join(map(json.dumps, plain)), "utf-8")
        found = (runs / trained).glob("*/checkpoints/last.ckpt") if trained else ()
        model = [f"--ckpt_path={path}" for path in found] or ["--untrained"]
        run("predict", runs / "features.h5", *model, "--captions", captions, "--output_dir", place)
    photos = defaultdict(list)
    for results in PredictionsFile(place):
        sample = results[0].sample
        annotation = ElementTree.parse(entities / "Annotations" / f"{sample.id}.xml")
        size = [int(annotation.findtext(f"size/{side}")) for side in ("width", "height")]
        scale, outer = np.tile(np.divide(results[0].size, size), 2), np.array([0, 0, 1, 1])
        truth = read_truth(entities, sample.id).items()
        scaled = {tuple((box + outer) * scale - outer): nouns for box, nouns in truth}
        photos[sample.split].append((list(votes_in(results, Categories(), Counter())), scaled))
    return photos


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, required=True, help="has Sentences and Annotations")
    parser.add_argument("--runs", type=Path, default=Path("runs/photos"))
    options = parser.parse_args()
    found = {name: predicted(options.runs, run, options.root) for name, run in SYSTEMS.items()}
    rows = [
        [name, split, *cells(found[name][split])] for name in found for split in ("val", "test")
    ]
    header = ["Model", "Split", *(f"From {least:g}" for least in THRESHOLDS)]
    rewrite("labels", markdown([*header, "Calibration error", f"Unjudged from {CONFIDENT}"], rows))
    on_val = [photo for splits in found.values() for photo in splits["val"]]
    print(f"Fitted on val: {fit(on_val)}\nIn the code:   {AGREEMENT}")


if __name__ == "__main__":
    main()
