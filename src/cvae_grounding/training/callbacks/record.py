"""The record of how a run was made, and of its data."""

import hashlib
import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pytorch_lightning import Callback, Trainer

from cvae_grounding.core.errors import InputError
from cvae_grounding.data.base import GroundingDataModule
from cvae_grounding.data.schema import Schema
from cvae_grounding.training import runs
from cvae_grounding.training.checkpoint import KEY, read_checkpoint
from cvae_grounding.training.recipe import describe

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
        data = pl_module.data
        # The arguments are read from the data module, which has made its paths absolute. Only
        # objects such as a `Dataset` are taken from the config, which names their class.
        recipe, given = describe(data), self.config["data"].get("init_args", {})
        recipe["init_args"] |= {name: given[name] for name in data.unrecorded if given.get(name)}
        options = {name: self.config[name] for name in RUN_OPTIONS if name in self.config}
        self._run_config, self._fingerprint = {"data": recipe} | options, _fingerprint(data)
        if not trainer.is_global_zero:
            return
        model = pl_module.config()
        if pl_module.init_from is not None:
            model["init_from"] = str(Path(pl_module.init_from).absolute())
        config = {"model": model} | self._run_config
        runs.record(self.run, config)
        for logger in trainer.loggers:
            logger.log_hyperparams(config)
        log.info(f"Resuming {self.resumed}" if self.resumed else f"Starting {self.run}")

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: Any, checkpoint: dict[str, Any]
    ) -> None:
        """The module's own hook runs next, and completes this entry."""
        checkpoint[KEY] = {"config": self._run_config, "fingerprint": self._fingerprint}


def require_same_data(checkpoint: Path, data: GroundingDataModule) -> None:
    """Refuse to go on in a run's own folder with other data than it was trained on."""
    entry = read_checkpoint(checkpoint)[KEY]
    schema = Schema.from_state(entry["schema"])
    if "fingerprint" in entry:
        same = entry["fingerprint"] == _fingerprint(data)
    else:  # saved by an earlier release, or from Python
        root = entry["config"]["data"]["init_args"].get("root")
        same = root == str(data.root) or schema.vocabulary.words == data.build_vocabulary().words
    if same and schema.layout.provenance == data.source.layout.provenance:
        return
    other = (
        "features"
        if same
        else "captions or boxes"
        if schema.boxed or data.boxed("train")
        else "captions"
    )
    raise InputError(
        f"{checkpoint}: was trained on other {other} than those in "
        f"{data.origin}, and resuming would overwrite it. Give this data a "
        "--trainer.default_root_dir of its own, or leave out --resume. To build on that model, "
        "name it as --model.init_from."
    )


def _fingerprint(data: GroundingDataModule) -> str:
    """A hash of the training split's ids, captions and boxes, wherever its folder lies.

    Checkpoints store it, so a change to how captions are tokenised keeps old runs from resuming.
    """
    samples = sorted((s.id, [one.tokens for one in s.sentences]) for s in data.samples("train"))
    boxes = [(name, [part.tolist() for part in own]) for name, own in data.boxed("train").items()]
    return hashlib.sha256(json.dumps([*samples, *boxes]).encode()).hexdigest()
