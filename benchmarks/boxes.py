"""`make boxes`: how closely untrained boxes fit, on photos at their original size."""

import argparse
import json
from pathlib import Path

import numpy as np

from benchmarks.commands import read_lines, run
from benchmarks.photos import write_captions
from benchmarks.results import markdown, rewrite
from cvae_grounding.data.formats.flickr30k_raw import read_release
from cvae_grounding.metrics.boxes import iou

SETTINGS = {
    "768, the default": [],
    "512": ["--size=512"],
    "512, `--box_bias plain`": ["--size=512", "--box_bias=plain"],
}
OVERLAPS = (0.5, 0.75)


def shares_right(rows: list[dict], predictions: Path) -> list[str]:
    """For val, test and both, the share of boxed phrases that reach each of `OVERLAPS`."""
    found: dict[str, list[float]] = {"val": [], "test": []}
    for row, line in zip(rows, read_lines(predictions), strict=True):
        for phrase, word in zip(row["phrases"], line["words"], strict=True):
            if "box" in phrase:
                found[row["split"]].append(iou(np.array(phrase["box"]), np.array(word["box"])))
    groups = *found.values(), found["val"] + found["test"]
    return [" / ".join(f"{100 * np.mean(np.array(g) >= o):.1f}" for o in OVERLAPS) for g in groups]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, required=True, help="the Flickr8k-Entities folder")
    parser.add_argument("--entities", type=Path, help="has Sentences and Annotations (that folder)")
    parser.add_argument("--runs", type=Path, default=Path("runs/boxes"))
    options = parser.parse_args()
    photos, captions = options.root / "originals", options.runs / "captions.jsonl"
    options.runs.mkdir(parents=True, exist_ok=True)
    write_captions(options.root, read_release(options.entities or options.root)[1], 0, captions)
    names = {path.stem for path in photos.iterdir()}
    rows = [row for row in read_lines(captions) if row["id"] in names]
    captions.write_text("\n".join(map(json.dumps, rows)), "utf-8")
    table = []
    for number, (name, flags) in enumerate(SETTINGS.items()):
        store, folder = options.runs / f"{number}.h5", options.runs / str(number)
        run("extract", photos, *flags, "--output", store)
        flags = ["--captions", captions, "--output_dir", folder, "--overwrite"]
        run("predict", store, "--untrained", *flags)
        table.append([name, *shares_right(rows, folder / "predictions.jsonl")])
    rewrite("boxes", markdown(["`--size`", "Val", "Test", "Both"], table))


if __name__ == "__main__":
    main()
