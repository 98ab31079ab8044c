"""`cvae-ground test`."""

import signal
from argparse import SUPPRESS
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.cli import LightningArgumentParser

from cvae_grounding.cli.arguments import Arguments
from cvae_grounding.cli.lightning import Command, Saved
from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.files import require_file
from cvae_grounding.core.io.outputs import ResultsFolder
from cvae_grounding.training import runs
from cvae_grounding.training.callbacks.examples import GRID, REPORT, ExampleWriter
from cvae_grounding.training.callbacks.results import RESULT_FILES, ResultWriter
from cvae_grounding.training.checkpoint import saved_config


def main(args: Sequence[str]) -> None:
    arguments = Arguments(args)
    if arguments.wants_help:
        Test(arguments, None, Path())  # prints it, and exits
    checkpoint = arguments.path("ckpt_path") or _latest(arguments)
    if checkpoint == Path("best") and not checkpoint.is_file():
        checkpoint = _latest(arguments).with_name(runs.BEST.name)
        require_file(checkpoint, "`fit` keeps one if it is given --keep_best and a score.")
    saved = Saved(checkpoint, saved_config(checkpoint, "model", "data"))
    command = Test(arguments, saved, checkpoint)
    command.warn_of_ignored("classes", "min_count", "word_vectors")
    if command.trainer.is_global_zero:
        print(f"Testing {checkpoint} on the {command.datamodule.test_split} split")
    command.model.score_tests_with(command.config.java, command.config.spice)
    output, is_first = command.output, command.trainer.is_global_zero
    with output.writing(keep_unfinished=True) if is_first else nullcontext():
        command.trainer.test(
            command.model,
            datamodule=command.datamodule,
            ckpt_path=checkpoint.absolute(),
            verbose=False,
            weights_only=True,
        )
        if is_first:
            output.publish_results()
    if is_first:
        print(f"Results are in {output.path}")
        for name, saying in ((GRID, "Some grounded captions are in"), (REPORT, "The report is")):
            if (output.path / name).exists():
                print(saying, output.path / name)


def _latest(arguments: Arguments) -> Path:
    root = arguments.path("trainer.default_root_dir")
    checkpoint = runs.latest_checkpoint(root, arguments.name) or runs.latest_checkpoint(root)
    if checkpoint is None:
        raise InputError(
            f"{root or runs.DEFAULT_ROOT}: no trained run to test. Run `cvae-ground fit` first, or "
            "name a checkpoint with --ckpt_path."
        )
    return checkpoint


class Test(Command):
    """Score a checkpoint. Its own model and data options apply, then --config, then flags."""

    def __init__(self, arguments: Arguments, saved: Saved | None, checkpoint: Path) -> None:
        self.checkpoint = checkpoint
        super().__init__("test", arguments, saved)

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument(
            "--ckpt_path",
            type=str | None,
            help="The default is the latest run's last one; `best` is its best one.",
        )
        parser.add_argument(
            "--output_dir",
            type=str | None,
            help="The default is named after the split, in the run.",
        )
        parser.add_argument(
            "--overwrite", action="store_true", help="Delete earlier results in that folder."
        )
        parser.add_argument(
            "--java",
            type=bool,
            default=True,
            help="Add PTB tokenising and METEOR if Java is there.",
        )
        parser.add_argument("--spice", action="store_true", help="Add SPICE; see docs/scoring.md.")
        parser.add_argument(
            "--report", action="store_true", help="Write report.html, with the misses first."
        )
        # So that a run's own config.yaml can be given as --config.
        parser.add_argument("--wandb", action="store_true", help=SUPPRESS)
        parser.add_argument("--checkpoint_minutes", type=float, help=SUPPRESS)
        parser.add_argument("--keep_best", type=str | None, help=SUPPRESS)

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        split, run = self.datamodule.test_split, runs.run_of(self.checkpoint)
        beside = (
            run / split if run else self.checkpoint.with_name(f"{self.checkpoint.stem}-{split}")
        )
        if run and self.checkpoint.name == runs.BEST.name:
            beside = run / f"{split}-best"
        folder, names = Path(self.config.output_dir or beside), (*RESULT_FILES, GRID, REPORT)
        self.output = ResultsFolder(folder, names, self.config.overwrite)
        callbacks = [
            ResultWriter(self.output),
            ExampleWriter(self.output, self.config.report),
            _DieOnSigterm(),
        ]
        return self.make_trainer(callbacks, logger=False, enable_checkpointing=False)

    def configured_callbacks(self) -> list[Callback]:
        """Leave out those that only training can use, which a run's `config.yaml` may name."""
        configured = super().configured_callbacks()
        return [callback for callback in configured if not isinstance(callback, Checkpoint)]


class _DieOnSigterm(Callback):
    """A test has nothing to save, and Lightning's handler would let it run on, or hang it."""

    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
