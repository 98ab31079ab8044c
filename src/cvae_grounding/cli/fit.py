"""`cvae-ground fit`."""

import argparse
import shutil
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import yaml
from jsonargparse import Namespace
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.cli import LightningArgumentParser
from pytorch_lightning.loggers import CSVLogger, Logger, WandbLogger
from pytorch_lightning.utilities import rank_zero_only

from cvae_grounding.cli.arguments import Arguments
from cvae_grounding.cli.lightning import Command, Saved
from cvae_grounding.core.errors import InputError
from cvae_grounding.data.base import GroundingDataModule
from cvae_grounding.training import runs
from cvae_grounding.training.callbacks.best import BestCheckpoint
from cvae_grounding.training.callbacks.checkpoint import LastCheckpoint
from cvae_grounding.training.callbacks.examples import ExampleTable
from cvae_grounding.training.callbacks.preview import CaptionPreview
from cvae_grounding.training.callbacks.record import RunRecord
from cvae_grounding.training.checkpoint import saved_config
from cvae_grounding.training.plan import DATA_OPTIONS, Given, plan
from cvae_grounding.training.resuming import holding, require_same_data


def main(args: Sequence[str]) -> None:
    arguments = Arguments(args)
    checkpoint, saved = _checkpoint_to_resume(arguments), None
    if checkpoint is not None:
        saved = Saved(checkpoint, saved_config(checkpoint))
    elif (start := arguments.path("model.init_from")) is not None:
        saved = Saved(start, saved_config(start, "model", "data"))
        saved.config["data"]["init_args"].pop("classes", None)  # the new data may lack that file
    elif not arguments.files and not arguments.flags:
        raise InputError(
            "Nothing to train. Name a config, as in `cvae-ground fit --config demo.yaml`."
        )

    command = Fit(arguments, saved, checkpoint)
    first = command.trainer.is_global_zero
    try:
        if checkpoint is not None and command.in_place:
            rank_zero_only(command.datamodule.prepare_data)()
            require_same_data(checkpoint, command.datamodule)
        if checkpoint is not None:
            command.warn_of_ignored("classes", "min_count", "word_vectors")
        elif saved is not None:  # the module refuses other classes
            command.warn_of_ignored("min_count", "word_vectors")
        with holding(command.run) if first else nullcontext():
            command.trainer.fit(
                command.model,
                datamodule=command.datamodule,
                ckpt_path=checkpoint,
                weights_only=True,
            )
    except InputError:
        if command.made_run and not command.trainer.global_step:
            shutil.rmtree(command.run, ignore_errors=True)  # it was refused before its first step
        raise
    finally:
        if command.made_run and not (command.run / "config.yaml").exists():
            shutil.rmtree(command.run, ignore_errors=True)  # it never started
    for path, flags in ((runs.LAST, ""), (runs.BEST, " --ckpt_path best")):
        if first and (command.run / path).is_file():
            print(f"Saved {command.run / path}. `cvae-ground test{flags}` scores it.")


def _checkpoint_to_resume(arguments: Arguments) -> Path | None:
    checkpoint = arguments.path("ckpt_path")
    if checkpoint is None and ("--resume" in arguments.flags or arguments.in_files("resume")):
        root = arguments.path("trainer.default_root_dir")
        checkpoint = runs.latest_checkpoint(root, arguments.name)
        if checkpoint is None and not arguments.files:
            raise InputError(
                f"{root or runs.DEFAULT_ROOT}: no run to resume. Name its --ckpt_path, or its "
                "--trainer.default_root_dir."
            )
    return checkpoint


class Fit(Command):
    """Train a model. Later configs beat earlier ones, and flags beat them all."""

    def __init__(self, arguments: Arguments, saved: Saved | None, checkpoint: Path | None) -> None:
        self.checkpoint = checkpoint
        self.made_run = self.in_place = False
        self._measured: GroundingDataModule | None = None
        super().__init__("fit", arguments, saved)

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument(
            "--resume",
            action="store_true",
            help="Continue the latest run. With --config: the latest of that name, or a new one.",
        )
        parser.add_argument("--ckpt_path", type=str | None, help="Continue from this checkpoint.")
        parser.add_argument("--wandb", action="store_true", help="Log to Weights & Biases too.")
        parser.add_argument(
            "--checkpoint_minutes", type=float, default=10.0, help="Save at least this often."
        )
        parser.add_argument(
            "--keep_best", type=str | None, help="Keep best.ckpt too, by this validation score."
        )
        parser.add_argument(
            "--follow_data",
            type=bool,
            default=False,
            help="Choose the schedule, size and regularisation that no config or flag gives, by "
            "the amount of training data.",
        )

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        saved = self.saved and self._trusted_config(parser, self.saved)
        planned = self._plan(parser, saved) if self._may_follow_data() else None
        self.config = parser.parse_args(self.arguments.ordered(saved, planned))

    def _may_follow_data(self) -> bool:
        """A resumed run has its plan in its checkpoint."""
        flagged = any(flag.startswith("--follow_data") for flag in self.arguments.flags)
        return self.checkpoint is None and bool(flagged or self.arguments.in_files("follow_data"))

    def _plan(
        self, parser: LightningArgumentParser, saved: dict[str, Any] | None
    ) -> dict[str, Any] | None:
        """The options that suit the data, which a first parse finds."""
        args = self.arguments.ordered(saved)
        quiet = [arg for arg in args if not arg.startswith("--print_config")]
        try:
            config = parser.parse_args(quiet)
        except argparse.ArgumentError:  # the second parse says why, or prints what it has
            return None
        if not config.follow_data:
            return None
        data = self._measured = parser.instantiate(Namespace(data=config.data)).data
        rank_zero_only(data.prepare_data)()
        objective = config.model.objective
        marginal = objective is not None and objective.class_path.endswith(".MarginalObjective")
        given = Given(config.trainer.max_epochs, marginal, new_model=saved is None)
        planned = plan(data.usable("train"), given)
        if planned:  # the parser takes arguments only beside their class
            planned["data"]["class_path"] = config.data.class_path
        return planned

    def after_instantiate_classes(self) -> None:
        """Go on with the data module that has read the captions already."""
        if self._measured is not None:
            for name in DATA_OPTIONS:
                setattr(self._measured, name, getattr(self.datamodule, name))
            self.datamodule = self._measured

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        options = self.config_init.trainer
        self.run = self._run_folder(Path(options.default_root_dir or runs.DEFAULT_ROOT))
        config = yaml.safe_load(self.parser.dump(self.config))
        callbacks: list[Callback] = [RunRecord(self.run, config, self.checkpoint), CaptionPreview()]
        if options.enable_checkpointing is not False:
            folder = self.run / runs.LAST.parent
            callbacks.append(LastCheckpoint(folder, self.config.checkpoint_minutes))
        if self.config.keep_best is not None:
            callbacks.append(BestCheckpoint(self.run / runs.BEST, self.config.keep_best))
        loggers = self._loggers()
        callbacks += [ExampleTable(logger) for logger in loggers if isinstance(logger, WandbLogger)]
        return self.make_trainer(callbacks, default_root_dir=self.run, logger=loggers)

    def _run_folder(self, root: Path) -> Path:
        """A resumed run goes on in its folder, unless that would overwrite later work."""
        if self.checkpoint is not None and (run := runs.run_of(self.checkpoint)) is not None:
            asked = self.arguments.path("trainer.default_root_dir")
            stays = asked is None or run.resolve().is_relative_to(asked.resolve())
            if stays and self.checkpoint.name == runs.LAST.name and runs.is_recorded(run):
                self.in_place = True
                return run
        name = self.arguments.name or "run"
        made = rank_zero_only(runs.new_run)(root, name)
        self.made_run = made is not None
        return made or root / name  # the other processes never write there

    def _loggers(self) -> list[Logger]:
        chosen = self.config_init.trainer.logger
        if chosen is None or chosen is True:
            chosen = CSVLogger(self.run, name="logs")
        loggers = [chosen] if isinstance(chosen, Logger) else list(chosen or [])
        if self.config.wandb:
            identity = rank_zero_only(runs.wandb_id)(self.run)
            loggers.append(
                WandbLogger(self.run.name, self.run, id=identity, project="cvae-grounding")
            )
        return loggers
