"""The CPU seconds of `predict` on one photo, beside the shortest script on transformers."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.commands import cpu_seconds
from cvae_grounding.features.extraction.settings import DEFAULT_DETECTOR

CAPTION, REPEATS = "A brown dog chases a red ball", 3

SCRIPT = f"""
import sys, torch
from PIL import Image
from transformers import OwlViTForObjectDetection, OwlViTProcessor

processor = OwlViTProcessor.from_pretrained("{DEFAULT_DETECTOR}")
model = OwlViTForObjectDetection.from_pretrained("{DEFAULT_DETECTOR}")
texts, image = [["brown dog", "red ball"]], Image.open(sys.argv[1])
inputs = processor(text=texts, images=image, return_tensors="pt")
with torch.no_grad():
    found = model(**inputs)
print(found.pred_boxes[0, found.logits[0].argmax(0)])
"""


def seconds_of(args: list[str], settings: dict[str, str]) -> float:
    started = cpu_seconds()
    env = os.environ | settings | {"OMP_NUM_THREADS": "1"}
    subprocess.run([sys.executable, *args], env=env, check=True, capture_output=True)
    return cpu_seconds() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo")
    parser.add_argument("--ckpt_path", help="time this model too")
    parser.add_argument("--baseline", type=Path, help="and the src folder of another checkout")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        predict = ["-m", "cvae_grounding", "predict", options.photo, f"--caption={CAPTION}"]
        untrained = [*predict, "--untrained", f"--output_dir={folder}/untrained"]
        cache = {"HF_ASSETS_CACHE": f"{folder}/cache"}
        print(f"`--untrained`, the first time: {seconds_of(untrained, cache):.1f}")
        ways = {"`--untrained`": (untrained, cache), "Script": (["-c", SCRIPT, options.photo], {})}
        if options.ckpt_path:
            flags = f"--ckpt_path={options.ckpt_path}", f"--output_dir={folder}/trained"
            ways["Trained"] = [*predict, *flags], cache
        if options.baseline:
            args = [*predict, "--untrained", f"--output_dir={folder}/baseline"]
            ways["Baseline"] = args, {"PYTHONPATH": str(options.baseline)}
        rounds = [[seconds_of(*way) for way in ways.values()] for _ in range(REPEATS)]
    for name, times in zip(ways, zip(*rounds, strict=True), strict=True):
        print(f"{name}: {statistics.median(times):.1f}")


if __name__ == "__main__":
    main()
