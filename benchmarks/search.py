"""The time and memory of `predict --top` on stores of 1,000 and 10,000 pictures.

They are made by repeating the pictures of a store from `extract`.
"""

import argparse
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import cvae_grounding as cg
from benchmarks.commands import run

SIZES = (1, 1_000, 10_000)  # the first shows what start-up takes
CAPTION = "a black dog"


def repeated(store: cg.FeatureStore, count: int, path: Path) -> Path:
    layout = store.layout
    with cg.StoreWriter(path, layout.provenance, "int8", layout.extractor) as writer:
        writer.add_classifier(store.classifier())
        for number, name in enumerate(islice(cycle(store.ids), count)):
            writer.add(str(number), store.read(name))
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("--ckpt_path", type=Path, help="the default is --untrained")
    options = parser.parse_args()
    model = f"--ckpt_path={options.ckpt_path}" if options.ckpt_path else "--untrained"
    with tempfile.TemporaryDirectory() as folder:
        for size in SIZES:
            path = repeated(cg.FeatureStore(options.store), size, Path(folder, f"{size}.h5"))
            flags = f"--caption={CAPTION}", "--top=20", f"--output_dir={path.with_suffix('')}"
            started = time.perf_counter()
            peak = run("predict", path, model, *flags)
            print(f"{size:,} pictures: {time.perf_counter() - started:.1f} s, {peak:,.0f} MB")


if __name__ == "__main__":
    main()
