"""The LightningCLI that `fit` and `test` share."""

import difflib
import inspect
import logging
import re
import warnings
from argparse import ArgumentError
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import yaml
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import ProgressBar
from pytorch_lightning.cli import LightningArgumentParser, LightningCLI
from pytorch_lightning.utilities import rank_zero_only
from pytorch_lightning.utilities.exceptions import MisconfigurationException

import cvae_grounding
from cvae_grounding.cli.arguments import Arguments
from cvae_grounding.cli.options import add_options
from cvae_grounding.cli.trust import untrusted
from cvae_grounding.core.errors import InputError
from cvae_grounding.data.base import GroundingDataModule
from cvae_grounding.training.callbacks.progress import Progress
from cvae_grounding.training.callbacks.record import RUN_OPTIONS
from cvae_grounding.training.cpu import tune_cpu
from cvae_grounding.training.module import GroundingModule
from cvae_grounding.training.recipe import describe

log = logging.getLogger(__name__)

_TRAINER_DEFAULTS = {
    "devices": 1,
    "num_sanity_val_steps": 0,
    "log_every_n_steps": 20,
    "enable_model_summary": False,
    "enable_autolog_hparams": False,
}
_IGNORED_WARNINGS = (
    ".*LeafSpec.*",  # Lightning's own use of a deprecated torch class
    ".*find_unused_parameters=True was specified.*",
    ".*smaller than the logging interval.*",
    ".*Total length of `list` across ranks is zero.*",  # a dataset without a val split
)


class Command(LightningCLI):
    """Parses the options, and builds the model and the data. The verb then calls `make_trainer`.

    Args:
        checkpoint: The one that the verb starts from, if any.
        saved: Its config, which every file and flag beats.
    """

    model: GroundingModule
    datamodule: GroundingDataModule

    def __init__(
        self, verb: str, arguments: Arguments, checkpoint: Path | None, saved: dict[str, Any]
    ) -> None:
        logging.getLogger("pytorch_lightning").setLevel(logging.WARNING)
        logging.getLogger("lightning_fabric").setLevel(logging.WARNING)
        for message in _IGNORED_WARNINGS:
            warnings.filterwarnings("ignore", message)
        tune_cpu()
        for name in cvae_grounding.__all__:  # the parser knows only the subclasses it has seen
            getattr(cvae_grounding, name)
        self.verb, self.arguments, self.checkpoint = verb, arguments, checkpoint
        self.saved = {key: saved[key] for key in ("model", "data", *RUN_OPTIONS) if key in saved}
        with self._explaining_errors():
            super().__init__(
                GroundingModule,
                GroundingDataModule,
                subclass_mode_data=True,
                save_config_callback=None,
                seed_everything_default=0,
                trainer_defaults=_TRAINER_DEFAULTS,
                parser_kwargs={
                    "prog": f"cvae-ground {verb}",
                    "exit_on_error": False,
                    "allow_abbrev": False,
                    "dump_header": None,
                },
                run=False,
                auto_configure_optimizers=False,
                load_from_checkpoint_support=False,
            )
        self._warn_of_vocabulary_options()

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        add_options(parser, self.verb)

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        if self.saved:
            self._drop_untrusted()
        self.config = parser.parse_args(self.arguments.ordered(self.saved, self.planned()))

    def planned(self) -> dict[str, Any]:
        """Options that beat the saved ones, and that every file and flag beats."""
        return {}

    def instantiate_classes(self) -> None:
        if self.config.threads is not None:
            torch.set_num_threads(int(self.config.threads))
        self.config_init = self.parser.instantiate(self.config)
        self.model, self.datamodule = self.config_init.model, self.config_init.data
        named = self.config_init.trainer.callbacks or []
        self.callbacks: list[Callback] = named if isinstance(named, list) else [named]

    def make_trainer(self, callbacks: list[Callback], **overrides: Any) -> Trainer:
        """The configured trainer, with `callbacks` after the user's."""
        options, callbacks = self.config_init.trainer, [*self.callbacks, *callbacks]
        if options.accelerator == "auto" and torch.backends.mps.is_available():
            overrides["accelerator"] = "cpu"  # MPS has no float64
        has_bar = any(isinstance(callback, ProgressBar) for callback in callbacks)
        if options.enable_progress_bar is not False and not has_bar:
            callbacks.insert(len(self.callbacks), Progress(refresh_rate=options.log_every_n_steps))
        with self._explaining_errors():
            return self.instantiate_trainer(callbacks=callbacks, **overrides)

    def _drop_untrusted(self) -> None:
        """Refuse a saved option that would run code, unless the user's own file replaces it."""
        try:  # parsing builds nothing
            parsed = self.parser.parse_args([f"--config={yaml.safe_dump(self.saved)}"])
        except ArgumentError as error:
            raise InputError(
                f"{self.checkpoint}: its config cannot be used ({_cause(error)}). If it names a "
                "class of your own, make that importable, as with PYTHONPATH."
            ) from None
        for place in untrusted({section: parsed[section] for section in self.saved}):
            section, _, rest = place.partition(".")
            option = "" if section == "data" else rest.partition(".")[0]
            if self.arguments.in_files(f"{section}.{option}".rstrip(".")) is None:
                raise InputError(
                    f"{self.checkpoint}: its config names a class or function at `{place}`, where "
                    "a checkpoint may hold only plain values. If you trust it, give that option in "
                    "a --config of your own, such as the run's config.yaml."
                )
            if option:
                self.saved[section] = {k: v for k, v in self.saved[section].items() if k != option}
            else:
                self.saved.pop(section, None)

    @rank_zero_only
    def _warn_of_vocabulary_options(self) -> None:
        """A checkpoint brings its vocabulary, so the data options that build one do nothing."""
        saved = self.saved.get("data", {}).get("init_args", {})
        given = describe(self.datamodule)["init_args"] if saved else {}
        for name in ("classes", "min_count", "word_vectors"):
            if name in saved and given.get(name) not in (None, saved[name]):
                log.warning(
                    f"--data.{name} has no effect, as the words and classes come from "
                    f"{self.checkpoint}."
                )

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        """The parser's errors nest, and quote whole configs. This gives one line instead."""
        try:
            yield
        except (ArgumentError, ValueError, MisconfigurationException) as error:
            cause = _cause(error)
            if "required: root" in cause:
                raise InputError("No dataset folder is named. Give one with --data.root.") from None
            if "required: data" in cause or "GroundingDataModule is abstract" in cause:
                raise InputError(
                    "No dataset is chosen. Name a config, as in --config own-data.yaml."
                ) from None
            sources = [
                *map(str, self.arguments.files),
                *(["the flags"] if self.arguments.flags else []),
            ]
            raise InputError(
                f"{', '.join(sources)}: {cause}.{self._suggestion(cause)} "
                f"`cvae-ground {self.verb} --help_all` lists the options."
            ) from None

    def _suggestion(self, cause: str) -> str:
        """The known option nearest to one that the parser did not accept."""
        unknown = re.search(r"(?:[Oo]ption '|arguments: --)(?:\w+\.)*(\w+)", cause)
        keys = self.parser.get_defaults(skip_validation=True).keys(branches=True)
        known = {key.rpartition(".")[2] for key in keys}
        known.update(inspect.signature(GroundingDataModule.__init__).parameters)
        nearest = unknown and difflib.get_close_matches(unknown[1], known - {unknown[1]}, 1, 0.75)
        return f" Did you mean `{nearest[0]}`?" if nearest else ""


def _cause(error: Exception) -> str:
    """A bad optional value gets two complaints: that it is not None, and the real one."""
    noise = r"Does not validate .*? Errors: - | - Expected a <class 'NoneType'>.*"
    return re.sub(noise, "", " ".join(str(error).split())).rstrip(".!")
