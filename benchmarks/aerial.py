"""`make aerial`: whether captions of aerial photos name the right things, and count them."""

import argparse
import json
from pathlib import Path

from benchmarks.commands import fitted, run
from benchmarks.results import markdown, rewrite

STORES = {"`extract`": "plain", "`extract --appearance`": "appearance"}
COLUMNS = {
    "absent_phrases": "Named but absent",
    "classes_named": "Of those there, named",
    "right_counts": "Counts right",
}


def scores(root: Path, folder: Path, stem: str, split: str) -> dict[str, float]:
    """Only what `folder` lacks is extracted, trained and tested."""
    place, store = folder / stem, folder / f"{stem}.h5"
    if not store.exists():
        run("extract", root / "photos", "--output", store, *["--appearance"] * (stem != "plain"))
    checkpoint, _ = fitted(place, f"--data.root={root}", f"--data.features={store.resolve()}")
    if not (metrics := place / split / "metrics.json").exists():
        flags = "--data.boxes=boxes.json", f"--data.test_split={split}", "--java=false"
        run("test", f"--ckpt_path={checkpoint}", *flags, f"--output_dir={metrics.parent}")
    return json.loads(metrics.read_bytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, required=True, help="has the folder `aerial`")
    parser.add_argument("--runs", type=Path, default=Path("runs/aerial"))
    options = parser.parse_args()
    options.runs.mkdir(parents=True, exist_ok=True)
    rows = []
    for name, stem in STORES.items():
        for split in ("val", "test"):
            found = scores(options.root / "aerial", options.runs, stem, split)
            rows.append([name, split, *(f"{100 * found[key]:.1f}" for key in COLUMNS)])
    rewrite("aerial", markdown(["Store", "Split", *COLUMNS.values()], rows))


if __name__ == "__main__":
    main()
