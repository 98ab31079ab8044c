"""`cvae-ground compare`."""

import logging
from pathlib import Path

from cvae_grounding.core.io.outputs import OutputFolder
from cvae_grounding.outputs.plotting.tables import Format

log = logging.getLogger(__name__)


def compare(
    runs: list[Path],
    *,
    split: str | None = None,
    format: Format = "text",
    scores: list[str] | None = None,
    plot: Path | None = None,
    overwrite: bool = False,
) -> None:
    """Group the runs that differ only by seed, and print each group's scores.

    Args:
        runs: The folders of runs, or folders that hold such.
        split: val, the default, is each run's last validation; test or test-best is what `test`
            wrote there.
        format: The format of the table.
        scores: Its columns. The default is the usual scores.
        plot: Draw the loss, KL, β and accuracy by step into this file.
        overwrite: Replace that file.
    """
    from cvae_grounding.training.comparing.comparison import compare  # imports torch

    comparison = compare(runs, split)
    table = comparison.table(format, scores)
    log.info(f"Scores on {comparison.split}, as mean ± standard deviation over seeds:")
    print(table)
    if plot is not None:
        output = OutputFolder(plot.parent, "--plot", overwrite)
        with output.writing() as stage:
            comparison.plot(stage / plot.name)
            output.publish(plot.name)
        log.info(f"The curves are in {plot}")
