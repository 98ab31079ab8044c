"""`cvae-ground compare`."""

import argparse
import logging
from collections.abc import Sequence
from pathlib import Path

import cvae_grounding
from cvae_grounding.core.io.outputs import OutputFolder

log = logging.getLogger(__name__)


def main(args: Sequence[str]) -> None:
    options = _parser().parse_args(args)
    comparison = cvae_grounding.compare(options.runs, options.split)
    table = comparison.table(options.format, options.scores)
    log.info(f"Scores on {comparison.split}, as mean ± standard deviation over seeds:")
    print(table)
    if options.plot is not None:
        output = OutputFolder(options.plot.parent, "--plot", options.overwrite)
        with output.writing() as stage:
            comparison.plot(stage / options.plot.name)
            output.publish(options.plot.name)
        log.info(f"The curves are in {options.plot}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="cvae-ground compare",
        description="Group the runs that differ only by seed, and print each group's scores.",
    )
    parser.add_argument(
        "runs", nargs="+", type=Path, metavar="RUN", help="a run's folder, or a folder of runs"
    )
    parser.add_argument(
        "--split",
        help="val is each run's last validation; test, or test-best, is what `test` wrote there "
        "(default: val)",
    )
    parser.add_argument(
        "--format",
        choices=["text", "markdown", "csv", "latex"],
        default="text",
        help="of the table",
    )
    parser.add_argument(
        "--scores", nargs="+", metavar="NAME", help="the columns (default: the usual scores)"
    )
    parser.add_argument(
        "--plot", type=Path, metavar="FILE", help="draw the loss, KL, β and accuracy by step"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace that file")
    return parser
