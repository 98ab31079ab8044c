"""The LightningCLI that `fit` and `test` share."""

import argparse
import inspect
import logging
import warnings
from typing import Any

from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import ProgressBar
from pytorch_lightning.cli import LightningArgumentParser, LightningCLI
from pytorch_lightning.utilities.exceptions import MisconfigurationException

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
            known = [action.dest.rpartition(".")[2] for action in self.parser._actions]
            known += inspect.signature(GroundingDataModule.__init__).parameters
            raise bad_option(error, verb, arguments, known) from None

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        self.config = parser.parse_args(args)

    def make_trainer(self, callbacks: list[Callback], **overrides: Any) -> Trainer:
        """The configured trainer, with the verb's own callbacks after the user's."""
        options = self.config_init.trainer
        own = options.callbacks or []
        first = [*own] if isinstance(own, list) else [own]
        shown = options.enable_progress_bar is not False
        if shown and not any(isinstance(callback, ProgressBar) for callback in first):
            first.append(Progress(refresh_rate=options.log_every_n_steps))
        return super().instantiate_trainer(callbacks=[*first, *callbacks], **overrides)
