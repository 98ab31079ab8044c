"""`cvae-ground test`."""

import signal
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from pytorch_lightning.callbacks import Checkpoint, LambdaCallback

from cvae_grounding.cli.arguments import Arguments
from cvae_grounding.cli.lightning import Command
from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.files import require_file
from cvae_grounding.core.io.outputs import ResultsFolder
from cvae_grounding.training import runs
from cvae_grounding.training.callbacks.examples import GRID, REPORT, ExampleWriter
from cvae_grounding.training.callbacks.results import RESULT_FILES, ResultWriter
from cvae_grounding.training.checkpoint import saved_config


def main(args: Sequence[str]) -> None:
    arguments = Arguments(args)
    if any(flag.partition("=")[0].endswith(("--help", ".help")) for flag in arguments.flags):
        Command("test", arguments, None, {})  # prints the help, and exits
    checkpoint = _checkpoint(arguments)
    command = Command("test", arguments, checkpoint, saved_config(checkpoint, "model", "data"))
    config, model, data = command.config, command.model, command.datamodule
    folder = Path(config.output_dir or _default_folder(checkpoint, data.test_split))
    output = ResultsFolder(folder, (*RESULT_FILES, GRID, REPORT), config.overwrite)

    # A run's config.yaml may name callbacks that only training can use.
    command.callbacks = [c for c in command.callbacks if not isinstance(c, Checkpoint)]
    # A test has nothing to save on SIGTERM, and Lightning's handler would let it run on, or hang.
    mortal = LambdaCallback(on_test_start=lambda *_: signal.signal(signal.SIGTERM, signal.SIG_DFL))
    callbacks = [ResultWriter(output), ExampleWriter(output, config.report), mortal]
    trainer = command.make_trainer(callbacks, logger=False, enable_checkpointing=False)
    if trainer.is_global_zero:
        print(f"Testing {checkpoint} on the {data.test_split} split")
    model.score_tests_with(config.java, config.spice)
    with output.writing(keep_unfinished=True) if trainer.is_global_zero else nullcontext():
        path = checkpoint.absolute()  # to Lightning, a bare `best` or `last` is not a file
        trainer.test(model, datamodule=data, ckpt_path=path, verbose=False, weights_only=True)
        if not trainer.is_global_zero:
            return
        output.publish_results()
    print(f"Results are in {output.path}")
    for name, saying in ((GRID, "Some grounded captions are in"), (REPORT, "The report is")):
        if (output.path / name).exists():
            print(saying, output.path / name)


def _checkpoint(arguments: Arguments) -> Path:
    """The one that is named, or else the latest run's last or best one."""
    named, root = arguments.path("ckpt_path"), arguments.path("trainer.default_root_dir")
    if named is not None and (named != Path("best") or named.is_file()):
        return named
    last = runs.latest_checkpoint(root, arguments.name) or runs.latest_checkpoint(root)
    if last is None:
        raise InputError(
            f"{root or runs.DEFAULT_ROOT}: no trained run to test. Run `cvae-ground fit` first, or "
            "name a checkpoint with --ckpt_path."
        )
    remedy = "`fit` keeps one if it is given --keep_best and a score."
    return require_file(last.with_name(runs.BEST.name), remedy) if named else last


def _default_folder(checkpoint: Path, split: str) -> Path:
    if (run := runs.run_of(checkpoint)) is None:
        return checkpoint.with_name(f"{checkpoint.stem}-{split}")
    return run / (f"{split}-best" if checkpoint.name == runs.BEST.name else split)
