"""`cvae-ground export`: predictions to a labelled dataset."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from cvae_grounding.core.io.signals import exiting_on_sigterm
from cvae_grounding.core.limits import check_confidence
from cvae_grounding.outputs.exporting.job import MIN_CONFIDENCE, Format, export


def main(args: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="cvae-ground export",
        description="Write one label for each object that the captions name.",
    )
    add = parser.add_argument
    add("predictions", type=Path, metavar="PREDICTIONS_DIR", help="what `predict` wrote")
    add("--format", required=True, choices=get_args(Format))
    add("--output", type=Path, required=True, metavar="PATH", help="a file, or for yolo a folder")
    add(
        "--min_confidence",
        type=float,
        default=MIN_CONFIDENCE,
        metavar="X",
        help="drop labels whose chance of being right is less (%(default)s)",
    )
    add(
        "--categories",
        type=Path,
        metavar="FILE",
        help="keep only these: one a line, alone or as in `dog: puppy`; a COCO file; a data.yaml",
    )
    add("--pictures", type=Path, metavar="DIR", help="their folder, if they have moved")
    add("--split", help="only the pictures that the captions file gave this split")
    add("--overwrite", action="store_true", help="replace what is at --output")
    options = parser.parse_args(args)
    check_confidence(options.min_confidence, "--min_confidence")
    with exiting_on_sigterm():
        print(export(**vars(options)))
    print(f"Wrote {options.output}")
