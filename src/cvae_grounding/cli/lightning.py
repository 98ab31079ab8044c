"""The LightningCLI that `fit` and `test` share."""

import argparse
import inspect
import logging
import warnings
from typing import Any

import torch
from jsonargparse.typing import PositiveInt
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import ProgressBar
from pytorch_lightning.cli import LightningArgumentParser, LightningCLI
from pytorch_lightning.utilities.exceptions import MisconfigurationException

import cvae_grounding
from cvae_grounding.cli.arguments import Arguments
from cvae_grounding.cli.complaints import bad_option
from cvae_grounding.data.base import GroundingDataModule
from cvae_grounding.training.callbacks.progress import Progress
from cvae_grounding.training.cpu import tune_cpu
from cvae_grounding.training.module import GroundingModule

_NOISE = (
    ".*LeafSpec.*",  # Lightning's own use of a deprecated torch class
    ".*find_unused_parameters=True was specified.*",
    ".*smaller than the logging interval.*",
    ".*Total length of `list` across ranks is zero.*",  # a dataset without a val split
    ".*instantiate_classes.*",
)


class Command(LightningCLI):
    """Parses and instantiates. A verb adds its options, and runs the trainer itself.

    Args:
        saved: The config of the run that the verb builds on.
    """

    model: GroundingModule
    datamodule: GroundingDataModule

    def __init__(self, verb: str, arguments: Arguments, saved: dict[str, Any] | None) -> None:
        logging.getLogger("pytorch_lightning").setLevel(logging.WARNING)
        logging.getLogger("lightning_fabric").setLevel(logging.WARNING)
        for message in _NOISE:
            warnings.filterwarnings("ignore", message)
        tune_cpu()
        for name in cvae_grounding.__all__:  # the parser knows only the subclasses it has seen
            getattr(cvae_grounding, name)
        self.arguments = arguments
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
                args=arguments.ordered(saved),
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
        self.config = parser.parse_args(args)

    def make_trainer(self, callbacks: list[Callback], **overrides: Any) -> Trainer:
        """The configured trainer, with the verb's own callbacks after the user's."""
        options, first = self.config_init.trainer, self.configured_callbacks()
        shown = options.enable_progress_bar is not False
        if shown and not any(isinstance(callback, ProgressBar) for callback in first):
            first.append(Progress(refresh_rate=options.log_every_n_steps))
        return super().instantiate_trainer(callbacks=[*first, *callbacks], **overrides)
