"""The LightningCLI that `fit` and `test` share."""

import argparse
import inspect
import logging
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import torch
import yaml
from jsonargparse.typing import PositiveInt
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import ProgressBar
from pytorch_lightning.cli import LightningArgumentParser, LightningCLI
from pytorch_lightning.utilities.exceptions import MisconfigurationException

import cvae_grounding
from cvae_grounding.cli.arguments import Arguments
from cvae_grounding.cli.complaints import bad_option, cause_of
from cvae_grounding.cli.trust import untrusted
from cvae_grounding.core.errors import InputError
from cvae_grounding.data.base import GroundingDataModule
from cvae_grounding.training.callbacks.progress import Progress
from cvae_grounding.training.callbacks.record import RUN_OPTIONS
from cvae_grounding.training.cpu import tune_cpu
from cvae_grounding.training.module import GroundingModule
from cvae_grounding.training.recipe import describe

log = logging.getLogger(__name__)

_SECTIONS = ("model", "data", *RUN_OPTIONS)

_NOISE = (
    ".*LeafSpec.*",  # Lightning's own use of a deprecated torch class
    ".*find_unused_parameters=True was specified.*",
    ".*smaller than the logging interval.*",
    ".*Total length of `list` across ranks is zero.*",  # a dataset without a val split
    ".*instantiate_classes.*",
    ".*args parameter is intended to run from within Python.*",
)


class Saved(NamedTuple):
    """A checkpoint, and the part of its config that a verb starts from."""

    checkpoint: Path
    config: dict[str, Any]


class Command(LightningCLI):
    """Parses and instantiates. A verb adds its options, and runs the trainer itself.

    Args:
        saved: The run that the verb builds on.
    """

    model: GroundingModule
    datamodule: GroundingDataModule

    def __init__(self, verb: str, arguments: Arguments, saved: Saved | None) -> None:
        logging.getLogger("pytorch_lightning").setLevel(logging.WARNING)
        logging.getLogger("lightning_fabric").setLevel(logging.WARNING)
        for message in _NOISE:
            warnings.filterwarnings("ignore", message)
        tune_cpu()
        for name in cvae_grounding.__all__:  # the parser knows only the subclasses it has seen
            getattr(cvae_grounding, name)
        self.arguments, self.saved = arguments, saved
        try:
            super().__init__(
                GroundingModule,
                GroundingDataModule,
                subclass_mode_data=True,
                save_config_callback=None,
                seed_everything_default=0,
                trainer_defaults={
                    "devices": 1,
                    "num_sanity_val_steps": 0,
                    "log_every_n_steps": 20,
                    "enable_model_summary": False,
                    "enable_autolog_hparams": False,
                },
                parser_kwargs={
                    "prog": f"cvae-ground {verb}",
                    "description": type(self).__doc__,
                    "exit_on_error": False,
                    "allow_abbrev": False,
                    "dump_header": None,
                },
                args=[],  # `parse_arguments` has them
                run=False,
                auto_configure_optimizers=False,
                load_from_checkpoint_support=False,
            )
        except (argparse.ArgumentError, ValueError, MisconfigurationException) as error:
            keys = self.parser.get_defaults(skip_validation=True).keys(branches=True)
            known = [key.rpartition(".")[2] for key in keys]
            known += inspect.signature(GroundingDataModule.__init__).parameters
            raise bad_option(error, verb, arguments, known) from None

    def add_default_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        super().add_default_arguments_to_parser(parser)
        parser.add_argument(
            "--threads",
            type=PositiveInt | None,
            help="CPU threads for each process. The default is torch's: one for each core.",
        )

    def before_instantiate_classes(self) -> None:
        if self.config.threads is not None:
            torch.set_num_threads(int(self.config.threads))

    def configured_callbacks(self) -> list[Callback]:
        """Those that the user has named."""
        named = self.config_init.trainer.callbacks or []
        return [*named] if isinstance(named, list) else [named]

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        trusted = self.saved and self._trusted_config(parser, self.saved)
        self.config = parser.parse_args(self.arguments.ordered(trusted))

    def _trusted_config(self, parser: LightningArgumentParser, saved: Saved) -> dict[str, Any]:
        """The saved config, refused if it names other code than it may. Parsing builds nothing.

        A section that the user's own files give again is theirs to trust, and is left to them.
        """
        config = {name: saved.config[name] for name in _SECTIONS if name in saved.config}
        try:
            parsed = parser.parse_args([f"--config={yaml.safe_dump(config)}"])
        except argparse.ArgumentError as error:
            raise InputError(
                f"{saved.checkpoint}: its config cannot be used ({cause_of(error)}). If it names a "
                "class of your own, make that importable, as with PYTHONPATH."
            ) from None
        for place in untrusted({name: parsed[name] for name in config}):
            section, _, rest = place.partition(".")
            option = "" if section == "data" else rest.partition(".")[0]
            if self.arguments.in_files(f"{section}.{option}".rstrip(".")) is None:
                raise InputError(
                    f"{saved.checkpoint}: its config names a class or function at `{place}`, where "
                    "a checkpoint may hold only plain values. If you trust it, give that option in "
                    "a --config of your own, such as the run's config.yaml."
                )
            if option:
                config[section] = {k: v for k, v in config[section].items() if k != option}
            else:
                config.pop(section, None)
        return config

    def warn_of_ignored(self, *options: str) -> None:
        """A checkpoint brings its vocabulary, so the data options that build one do nothing."""
        assert self.saved is not None
        before = self.saved.config["data"]["init_args"]
        for name, value in describe(self.datamodule)["init_args"].items():
            ignored = name in options and value not in (None, before.get(name))
            if ignored and self.trainer.is_global_zero:
                log.warning(
                    f"--data.{name} has no effect, as the words and classes come from "
                    f"{self.saved.checkpoint}."
                )

    def make_trainer(self, callbacks: list[Callback], **overrides: Any) -> Trainer:
        """The configured trainer, with the verb's own callbacks after the user's."""
        options, first = self.config_init.trainer, self.configured_callbacks()
        if options.accelerator == "auto" and torch.backends.mps.is_available():
            overrides["accelerator"] = "cpu"  # MPS has no float64
        shown = options.enable_progress_bar is not False
        if shown and not any(isinstance(callback, ProgressBar) for callback in first):
            first.append(Progress(refresh_rate=options.log_every_n_steps))
        return super().instantiate_trainer(callbacks=[*first, *callbacks], **overrides)
