"""CPU seconds and peak memory through a `fit` of own-data.yaml on 1,000 and on 10,000 pictures.

They repeat the pictures of a store from `extract`, and their captions. A few steps stand for the
epoch's training. All of val is scored, and then the rest of the epoch is read.
"""

import argparse
import json
import mmap
import tempfile
import time
from collections import defaultdict
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from pytorch_lightning import Callback, Trainer

import cvae_grounding as cg
from benchmarks.commands import read_lines, run
from benchmarks.search import repeated
from benchmarks.steps import peak_megabytes

SIZES = (1_000, 10_000)
STEPS = 12
_VAL_EVERY = 20  # pictures
# Left to follow the data, these would give the two runs different models.
_SAME_MODEL = "--model.architecture.width=256", "--data.batch_size=16", "--data.min_count=1"


class Stages(Callback):
    """Prints the CPU seconds of each stage, and the resident and peak memory at its end."""

    _since = 0.0

    def on_train_start(self, *_: Any) -> None:
        self._report("Start-up")

    def on_validation_start(self, *_: Any) -> None:
        self._report(f"{STEPS} steps")

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        self._report("Validation")
        pictures = sum(len(batch.ids) for batch in pl_module.data.train_dataloader())
        self._report(f"Reading {pictures:,} pictures")
        raise SystemExit

    def _report(self, stage: str) -> None:
        seconds, self._since = time.process_time() - self._since, time.process_time()
        resident = int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE / 2**20
        memory = f"{resident:,.0f} MB, peak {peak_megabytes():,.0f} MB"
        print(f"  {stage}: {seconds:.1f} s, {memory}", flush=True)


def write_dataset(root: Path, store: cg.FeatureStore, captions: Path, size: int) -> None:
    root.mkdir()
    repeated(store, size, root / "features.h5")
    rows = defaultdict(list)
    for row in read_lines(captions):
        rows[row["id"]].append(row)
    with (root / "captions.jsonl").open("w") as file:
        for number, name in enumerate(islice(cycle(store.ids), size)):
            place = {"id": str(number), "split": "train" if number % _VAL_EVERY else "val"}
            file.writelines(f"{json.dumps(row | place)}\n" for row in rows[name])


def fit(root: Path) -> None:
    trainer = f"default_root_dir={root}/runs", f"limit_train_batches={STEPS}", "max_epochs=1"
    trainer += "enable_progress_bar=false", "callbacks=benchmarks.streaming.Stages"
    flags = f"--data.root={root}", *_SAME_MODEL, *(f"--trainer.{flag}" for flag in trainer)
    run("fit", "--config=own-data.yaml", *flags)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("captions", type=Path, help="JSON Lines, with the store's ids as `id`")
    options = parser.parse_args()
    for size in SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            root = Path(scratch, "data")
            write_dataset(root, cg.FeatureStore(options.store), options.captions, size)
            print(f"{size:,} pictures", flush=True)
            fit(root)


if __name__ == "__main__":
    main()
