"""`cvae-ground fit`."""

import shutil
from argparse import ArgumentError
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import yaml
from jsonargparse import Namespace
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.loggers import CSVLogger, Logger, WandbLogger
from pytorch_lightning.utilities import rank_zero_only

from cvae_grounding.cli.arguments import Arguments
from cvae_grounding.cli.lightning import Command
from cvae_grounding.core.errors import InputError
from cvae_grounding.data.base import GroundingDataModule
from cvae_grounding.features.extraction.siglip_text import has_text_tower
from cvae_grounding.training import runs
from cvae_grounding.training.callbacks.checkpoint import BestCheckpoint, LastCheckpoint
from cvae_grounding.training.callbacks.examples import ExampleTable
from cvae_grounding.training.callbacks.nouns import NounReport
from cvae_grounding.training.callbacks.preview import CaptionPreview
from cvae_grounding.training.callbacks.record import RunRecord, require_same_data
from cvae_grounding.training.checkpoint import saved_config
from cvae_grounding.training.plan import DATA_OPTIONS, Given, plan


def main(args: Sequence[str]) -> None:
    arguments = Arguments(args)
    root = arguments.path("trainer.default_root_dir")
    resumed = _checkpoint_to_resume(arguments, root)
    command = _command(arguments, resumed)
    made = None
    if resumed and (run := runs.run_to_continue(resumed, root)):
        rank_zero_only(command.datamodule.prepare_data)()
        require_same_data(resumed, command.datamodule)
    else:
        root = Path(command.config.trainer.default_root_dir or runs.DEFAULT_ROOT)
        made = rank_zero_only(runs.new_run)(root, arguments.name or "run")
        run = made or root / (arguments.name or "run")  # the other processes never write there
    try:
        trainer = _trainer(command, run, resumed)
        first = trainer.is_global_zero
        with runs.holding(run) if first else nullcontext():
            trainer.fit(
                command.model, datamodule=command.datamodule, ckpt_path=resumed, weights_only=True
            )
    except BaseException as error:
        refused = isinstance(error, InputError) and not command.model.global_step
        if made and (refused or not (made / runs.CONFIG).exists()):  # it never trained
            shutil.rmtree(made, ignore_errors=True)
        raise
    for path, flags in ((runs.LAST, ""), (runs.BEST, " --ckpt_path best")):
        if first and (run / path).is_file():
            print(f"Saved {run / path}. `cvae-ground test{flags}` scores it.")


def _checkpoint_to_resume(arguments: Arguments, root: Path | None) -> Path | None:
    checkpoint = arguments.path("ckpt_path")
    if checkpoint is None and ("--resume" in arguments.flags or arguments.in_files("resume")):
        checkpoint = runs.latest_checkpoint(root, arguments.name)
        if checkpoint is None and not arguments.files:
            raise InputError(
                f"{root or runs.DEFAULT_ROOT}: no run to resume. Name its --ckpt_path, or its "
                "--trainer.default_root_dir."
            )
    return checkpoint


def _command(arguments: Arguments, resumed: Path | None) -> Command:
    if resumed is not None:  # its config holds what `--follow_data` chose at the start
        return Command("fit", arguments, resumed, saved_config(resumed))
    if not arguments.files and not arguments.flags:
        raise InputError(
            "Nothing to train. Name a config, as in `cvae-ground fit --config demo.yaml`."
        )
    saved = {}
    if start := arguments.path("model.init_from"):
        saved = saved_config(start, "model", "data")
        saved["data"]["init_args"].pop("classes", None)  # the new data may lack that file
        saved["data"]["init_args"].pop("boxes", None)  # they train only where they are asked for
    kind = _FollowingData if arguments.value("follow_data") else Command
    return kind("fit", arguments, start, saved)


class _FollowingData(Command):
    """Parses twice: to find and measure the data, and then with the options that suit it."""

    _measured: GroundingDataModule | None = None

    def planned(self) -> dict[str, Any]:
        args = [a for a in self.arguments.ordered(self.saved) if not a.startswith("--print_config")]
        try:
            config = self.parser.parse_args(args)
        except ArgumentError:  # the second parse says why, or prints what it has
            return {}
        if not config.follow_data:
            return {}
        data = self._measured = self.parser.instantiate(Namespace(data=config.data)).data
        rank_zero_only(data.prepare_data)()
        marginal = _is(config.model.objective, "MarginalObjective")
        by_phrase = _is(config.model.posterior, "PhrasePosterior")
        is_new, val_samples = self.checkpoint is None, len(data.usable("val"))
        architecture = config.model.architecture
        described = architecture.use_appearance and has_text_tower(data.source.layout)
        given = Given(
            config.trainer.max_epochs,
            marginal,
            is_new,
            val_samples,
            by_phrase,
            language_model=bool(architecture.language_model),
            described=described and data.language == "en",
        )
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


def _is(part: Namespace | None, name: str) -> bool:
    return part is not None and part.class_path.endswith(f".{name}")


def _trainer(command: Command, run: Path, resumed: Path | None) -> Trainer:
    config, chosen = command.config, command.config_init.trainer.logger
    record = RunRecord(run, yaml.safe_load(command.parser.dump(config)), resumed)
    callbacks: list[Callback] = [record, CaptionPreview(), NounReport(run / runs.NOUNS)]
    if config.trainer.enable_checkpointing is not False:
        callbacks.append(LastCheckpoint(run / runs.LAST.parent, config.checkpoint_minutes))
    if config.keep_best is not None:
        callbacks.append(BestCheckpoint(run / runs.BEST, config.keep_best))
    if chosen is None or chosen is True:
        chosen = CSVLogger(run, name="logs")
    loggers = [chosen] if isinstance(chosen, Logger) else list(chosen or [])
    if config.wandb:
        identity = rank_zero_only(runs.wandb_id)(run)
        loggers.append(WandbLogger(run.name, run, id=identity, project="cvae-grounding"))
    callbacks += [ExampleTable(logger) for logger in loggers if isinstance(logger, WandbLogger)]
    return command.make_trainer(callbacks, default_root_dir=run, logger=loggers)
