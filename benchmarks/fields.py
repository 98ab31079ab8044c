"""`make fields`: what captions teach of pictures that the detector does not know."""

import argparse
import json
import random
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

import cvae_grounding as cg
from benchmarks.commands import fitted, read_lines, run
from benchmarks.results import markdown, mean_and_spread, rewrite
from cvae_grounding.core.samples import Box
from cvae_grounding.metrics.boxes import HIT_ABOVE, as_array, iou

FIELDS = ("aerial", "surgery")
SEEDS = (0, 1, 2)
FEW = (5, 20, 100)  # training pictures
DROPPED = 1 / 3
CONFIDENT = 0.7
UNTRAINED, ALL = "None, `--untrained`", "All"
CHART = Path(__file__).parent.parent / "docs" / "fields.png"

Rows = list[dict[str, Any]]
Instances = dict[str, dict[str, list[Box]]]  # by picture, then by class


class Probe(NamedTuple):
    """The box of "a ship" in a picture that has one."""

    name: str
    is_right: bool
    confidence: float


class Outcome(NamedTuple):
    """Of one way to train: each seed's probes, and the first seed's CPU minutes."""

    val: Sequence[Sequence[Probe]]
    test: Sequence[Sequence[Probe]]
    minutes: float | None

    def cells(self) -> list[str]:
        scores = [mean_and_spread(list(map(corloc, seeds))) for seeds in (self.val, self.test)]
        minutes = "" if self.minutes is None else f"{self.minutes:.1f}"
        return [*scores, confident(self.val[0]), confident(self.test[0]), minutes]


def read_instances(path: Path) -> Instances:
    coco, found = json.loads(path.read_bytes()), defaultdict(lambda: defaultdict(list))
    pictures = {image["id"]: Path(image["file_name"]).stem for image in coco["images"]}
    names = {category["id"]: category["name"] for category in coco["categories"]}
    for box in coco["annotations"]:
        x, y, width, height = box["bbox"]
        corners = x, y, x + width - 1, y + height - 1
        found[pictures[box["image_id"]]][names[box["category_id"]]].append(corners)
    return found


def probes(
    model: cg.Grounder, store: cg.FeatureStore, instances: Instances, ids: Sequence[str]
) -> Iterator[Probe]:
    for picture in ids:
        texts = [f"{'an' if name[0] in 'aeiou' else 'a'} {name}" for name in instances[picture]]
        results = model.ground(store.read(picture), texts, spans=[[(0, len(t))] for t in texts])
        for (name, boxes), result in zip(instances[picture].items(), results, strict=True):
            (word,) = result.words
            overlap = iou(as_array(boxes), np.array(word.box)).max()
            yield Probe(name, bool(overlap >= HIT_ABOVE), word.confidence)


def by_class(found: Sequence[Probe]) -> dict[str, float]:
    names = sorted({probe.name for probe in found})
    return {n: float(np.mean([p.is_right for p in found if p.name == n])) for n in names}


def corloc(found: Sequence[Probe]) -> float:
    return float(np.mean(list(by_class(found).values())))


def confident(found: Sequence[Probe]) -> str:
    sure = [probe.is_right for probe in found if probe.confidence >= CONFIDENT]
    return f"{sum(sure)} of {len(sure)}"


def with_few(rows: Rows, count: int) -> Rows:
    kept = random.Random(0).sample([row["id"] for row in rows if row["split"] == "train"], count)
    return [row for row in rows if row["split"] != "train" or row["id"] in kept]


def with_mentions_dropped(rows: Rows) -> Rows:
    """A picture that loses all its mentions stays, with a caption that names none of its things."""
    rng, changed = random.Random(0), []
    for row in rows:
        kept = [part for part in re.split(", | and ", row["caption"]) if rng.random() >= DROPPED]
        changed.append(row | {"caption": " and ".join(kept) or "a picture"})
    return changed


def variants(rows: Rows) -> dict[str, tuple[Rows, Sequence[int]]]:
    """By name, the captions of each trained row of the table, and its seeds."""
    few = {f"{count} pictures": (with_few(rows, count), SEEDS[:1]) for count in FEW}
    dropped = {"All, a third of the mentions dropped": (with_mentions_dropped(rows), SEEDS[:1])}
    return few | dropped | {ALL: (rows, SEEDS)}


def measure(root: Path, folder: Path) -> dict[str, Outcome]:
    """By what was trained on. Only what `folder` lacks is extracted and trained."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (path := folder / "features.h5").exists():
        run("extract", root / "photos", "--output", path)
    store, rows = cg.FeatureStore(path), read_lines(root / "captions.jsonl")
    instances = read_instances(root / "boxes.json")
    splits = [[row["id"] for row in rows if row["split"] == split] for split in ("val", "test")]

    def outcome(models: Sequence[cg.Grounder], minutes: float | None) -> Outcome:
        val, test = ([list(probes(m, store, instances, ids)) for m in models] for ids in splits)
        return Outcome(val, test, minutes)

    found = {UNTRAINED: outcome([cg.untrained(path, "cpu")], None)}
    for name, (captions, seeds) in variants(rows).items():
        stem = re.sub(r"\W+", "-", name.lower())
        (folder / f"{stem}.jsonl").write_text("\n".join(map(json.dumps, captions)), "utf-8")
        flags = f"--data.root={folder}", f"--data.captions={stem}.jsonl"
        runs = [fitted(folder / f"{stem}-{n}", *flags, f"--seed_everything={n}") for n in seeds]
        found[name] = outcome([cg.load(checkpoint, "cpu") for checkpoint, _ in runs], runs[0][1])
    return found


def draw(fields: Mapping[str, Mapping[str, Outcome]]) -> None:
    """Each class on test: a line from the untrained share of right boxes to the trained."""
    figure = Figure(figsize=(9, 3), layout="constrained")
    for axes, (field, found) in zip(figure.subplots(1, len(fields)), fields.items(), strict=True):
        before, after = (by_class([*chain(*found[name].test)]) for name in (UNTRAINED, ALL))
        names = sorted(after, key=after.get)
        starts, ends = ([100 * shares[name] for name in names] for shares in (before, after))
        axes.hlines(names, starts, ends, color="lightgrey", linewidth=3)
        axes.plot(starts, names, "o", color="grey", label="The detector")
        axes.plot(ends, names, "o", color="tab:blue", label="After learning from captions")
        axes.set(title=field.capitalize(), xlim=(-3, 103), xlabel="Boxes that are right, %")
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    figure.savefig(CHART, dpi=100)


def report(fields: Mapping[str, Mapping[str, Outcome]]) -> None:
    rows = [
        [field.capitalize(), name, *outcome.cells()]
        for field, found in fields.items()
        for name, outcome in found.items()
    ]
    columns = ["Val", "Test", "Val: right from 0.7", "Test: right from 0.7", "`fit`, CPU minutes"]
    rewrite("fields", markdown(["Field", "Trained on", *columns], rows))
    draw(fields)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, required=True, help="has a folder for each field")
    parser.add_argument("--runs", type=Path, default=Path("runs/fields"))
    options = parser.parse_args()
    report({field: measure(options.root / field, options.runs / field) for field in FIELDS})


if __name__ == "__main__":
    main()
