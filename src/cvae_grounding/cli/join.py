"""`cvae-ground join`: several feature stores to one."""

import argparse
from collections.abc import Sequence
from pathlib import Path


def main(args: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="cvae-ground join",
        description="Join stores that `extract` made with the same options, such as its shards.",
    )
    add = parser.add_argument
    add("parts", type=Path, nargs="+", metavar="STORE", help="the stores, which stay as they are")
    add("--output", type=Path, required=True, metavar="STORE", help="the file to write")
    add("--overwrite", action="store_true", help="replace a store that has other samples")
    options = parser.parse_args(args)

    from cvae_grounding.features.extraction import planning  # only now, as it imports torch

    job = planning.join(options.parts, options.output, options.overwrite)
    print(f"Wrote {job.written:,} samples to {options.output}.")
