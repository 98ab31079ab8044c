"""The record of how a run was made."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from pytorch_lightning import Callback, Trainer

from cvae_grounding.core.io.files import write_text
from cvae_grounding.training import runs
from cvae_grounding.training.checkpoint import KEY
from cvae_grounding.training.recipe import describe
from cvae_grounding.training.resuming import fingerprint

log = logging.getLogger(__name__)

RUN_OPTIONS = ("seed_everything", "trainer", "wandb", "checkpoint_minutes", "keep_best", "threads")


class RunRecord(Callback):
    """Puts a run's config into its checkpoints, its `config.yaml` and its loggers.

    Nothing is written before the data has passed its checks.

    Args:
        run: The run's folder.
        config: All options as plain data, as the command line was given them.
        resumed: The checkpoint from which the run goes on, if any.
    """

    def __init__(self, run: Path, config: Mapping[str, Any], resumed: Path | None) -> None:
        self.run = run
        self.config = config
        self.resumed = resumed

    def on_fit_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._fingerprint = fingerprint(pl_module.data)
        if not trainer.is_global_zero:
            return
        model = pl_module.config()
        if pl_module.init_from is not None:
            model["init_from"] = str(Path(pl_module.init_from).absolute())
        config = {"model": model} | self._beyond_the_model(pl_module.data)
        write_text(self.run / "config.yaml", yaml.safe_dump(config, sort_keys=False))
        runs.remember(self.run)
        for logger in trainer.loggers:
            logger.log_hyperparams(config)
        log.info(f"Resuming {self.resumed}" if self.resumed else f"Starting {self.run}")

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: Any, checkpoint: dict[str, Any]
    ) -> None:
        """The module's own hook runs next, and completes this entry."""
        checkpoint[KEY] = {
            "config": self._beyond_the_model(pl_module.data),
            "fingerprint": self._fingerprint,
        }

    def _beyond_the_model(self, data: Any) -> dict[str, Any]:
        # The arguments are read from the data module, which has made its paths absolute. Only
        # objects such as a `Dataset` are taken from the config, which names their class.
        recipe, given = describe(data), self.config["data"].get("init_args", {})
        recipe["init_args"] |= {name: given[name] for name in data.unrecorded if given.get(name)}
        run = {name: self.config[name] for name in RUN_OPTIONS if name in self.config}
        return {"data": recipe} | run
