"""`cvae-ground predict`: captions and boxes for pictures, videos or a feature store."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from cvae_grounding.core.errors import InputError
from cvae_grounding.io.signals import exiting_on_sigterm
from cvae_grounding.training import runs


def main(args: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="cvae-ground predict",
        description="Caption and ground pictures or videos, or ground a given sentence in them.",
    )
    add = parser.add_argument
    add(
        "inputs",
        type=Path,
        nargs="+",
        metavar="INPUT",
        help="a picture, a video, a folder of them, or a feature store (.h5)",
    )
    add("--ckpt_path", type=Path, metavar="FILE", help="the model (the latest run's)")
    add("--caption", metavar="TEXT", help="ground this sentence instead of writing a caption")
    add(
        "--output_dir",
        type=Path,
        default=Path("predictions"),
        metavar="DIR",
        help="for predictions.jsonl, overlays/ and report.html (%(default)s)",
    )
    add("--pictures", type=Path, metavar="DIR", help="the pictures or videos behind a store")
    add("--device", help="a torch device (the GPU if there is one)")
    options = parser.parse_args(args)

    checkpoint = options.ckpt_path or runs.latest_checkpoint(None)
    if checkpoint is None:
        raise InputError(
            f"{runs.DEFAULT_ROOT}: no trained run. Run `cvae-ground fit` first, or name a "
            "checkpoint with --ckpt_path."
        )

    # Only now, as these import torch.
    from cvae_grounding.predict.grounder import load
    from cvae_grounding.predict.job import PredictionJob

    job = PredictionJob(load(checkpoint, options.device), options.output_dir, options.caption)
    print(f"Predicting with {checkpoint}")
    with exiting_on_sigterm():
        job.run(options.inputs, options.pictures)
    left_out = f" Left out: {len(job.failures):,}, listed above." if job.failures else ""
    noun = "prediction" if job.written == 1 else "predictions"
    print(f"Wrote {job.written:,} {noun} to {options.output_dir}.{left_out}")
    print(f"The report is {options.output_dir / 'report.html'}")
