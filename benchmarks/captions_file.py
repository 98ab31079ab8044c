"""How long `predict --captions` takes for 5,000 captions on a store, from start to finish."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

_CAPTIONS = 5_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    parser.add_argument("store")
    parser.add_argument("captions", type=Path, help="JSON Lines with `id` and `caption`")
    parser.add_argument("--baseline", help="the src folder of another checkout, to time untrained")
    options = parser.parse_args()
    rows = map(json.loads, options.captions.read_text("utf-8").splitlines()[:_CAPTIONS])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "captions.json")
        path.write_text(json.dumps([{key: row[key] for key in ("id", "caption")} for row in rows]))
        command = [sys.executable, "-m", "cvae_grounding", "predict", options.store]
        command += [f"--captions={path}", f"--output_dir={folder}/out"]
        ways = [("--untrained", {}), (f"--ckpt_path={options.checkpoint}", {})]
        ways += [("--untrained", {"PYTHONPATH": options.baseline})] if options.baseline else []
        for model, settings in ways:
            started = time.perf_counter()
            subprocess.run(
                [*command, model], env=os.environ | settings, check=True, capture_output=True
            )
            seconds = time.perf_counter() - started
            lines = Path(folder, "out/predictions.jsonl").read_text().count("\n")
            print(f"{model} {settings or ''}: {lines:,} captions in {seconds:.0f} s")


if __name__ == "__main__":
    main()
