"""The LightningModule."""

import logging
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from pytorch_lightning import Callback, LightningModule
from pytorch_lightning.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor

from cvae_grounding.core.batch import END, Batch
from cvae_grounding.core.errors import InputError
from cvae_grounding.core.predictions import BatchPredictions
from cvae_grounding.data.base import GroundingDataModule
from cvae_grounding.data.schema import Schema
from cvae_grounding.data.vocabulary import END_WORD, UNKNOWN_WORD
from cvae_grounding.model.architecture import Architecture
from cvae_grounding.model.decoding import Decoding
from cvae_grounding.model.encoder import Encoder
from cvae_grounding.model.grounding import Grounding
from cvae_grounding.model.network import Alignments, Network
from cvae_grounding.model.objective import HybridObjective, Loss, Objective
from cvae_grounding.model.posterior import LSTMPosterior, Posterior
from cvae_grounding.model.projection import ProjectionEncoder
from cvae_grounding.training import checkpoint as checkpoints
from cvae_grounding.training import internals
from cvae_grounding.training.assembly import assemble, reads_grid, without_unused_features
from cvae_grounding.training.callbacks.beta import BetaSchedule, PIBeta
from cvae_grounding.training.evaluation import Evaluation
from cvae_grounding.training.optimisation import Optimisation, StepDecay
from cvae_grounding.training.recipe import describe, rebuild

log = logging.getLogger(__name__)

_SETTINGS = {
    "architecture": Architecture,
    "optimisation": Optimisation,
    "grounding": Grounding,
    "decoding": Decoding,
}
_SWAPPABLE: dict[str, type] = {
    "posterior": Posterior,
    "objective": Objective,
    "beta": BetaSchedule,
    "encoder": Encoder,
}


class GroundingModule(LightningModule):
    """Trains and evaluates GVD-CVAE.

    The network is built once its vocabulary and feature widths are known: from the data module at
    the first `fit`, or from a checkpoint. Any later data module is given that vocabulary.

    Args:
        architecture: Sizes and switches of encoder and decoder.
        posterior: The inference network q; the paper's by default.
        objective: The loss; the paper's hybrid one by default.
        beta: The schedule of the KL weight; the paper's PI controller by default.
        optimisation: Adam's settings.
        grounding: How words get their boxes.
        decoding: How captions are generated.
        init_from: Start from this checkpoint's weights and vocabulary, but with a new optimiser
            and at epoch 0.
        encoder: Encodes the regions; the paper's by default.

    Attributes:
        scores: Those of the latest validation or test, by name.
    """

    network: Network
    posterior: Posterior
    encoder: Encoder
    scores: dict[str, float]
    evaluation: Evaluation

    def __init__(
        self,
        architecture: Architecture = Architecture(),
        posterior: Posterior | None = None,
        objective: Objective | None = None,
        beta: BetaSchedule | None = None,
        optimisation: Optimisation = Optimisation(),
        grounding: Grounding = Grounding(),
        decoding: Decoding = Decoding(),
        init_from: str | Path | None = None,
        encoder: Encoder | None = None,
    ) -> None:
        super().__init__()
        self.architecture = architecture
        # These two become parts of the network. Assigned in the usual way, they would be submodules
        # of this module too, and their weights would be saved twice.
        vars(self)["posterior"] = posterior or LSTMPosterior()
        vars(self)["encoder"] = encoder or ProjectionEncoder()
        self.objective = objective or HybridObjective()
        self.beta = beta or PIBeta()
        self.optimisation = optimisation
        self.grounding = grounding
        self.decoding = decoding
        self.init_from = init_from
        self.schema: Schema | None = None
        self.seed = 0
        self.score_tests_with()

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls, checkpoint_path: str | Path, map_location: str | torch.device = "cpu", **options: Any
    ) -> Self:
        """The trained module. `options` take the place of saved constructor arguments."""
        checkpoint = checkpoints.read_checkpoint(checkpoint_path)
        saved = checkpoint[checkpoints.KEY]["config"]["model"]
        for name in saved.keys() - options.keys():
            try:
                recipe = saved[name]
                options[name] = (
                    _SETTINGS[name](**recipe)
                    if name in _SETTINGS
                    else rebuild(recipe, _SWAPPABLE[name])
                )
            except (ImportError, AttributeError) as error:
                raise InputError(
                    f"{checkpoint_path}: its {name} cannot be imported ({error}). Make that class "
                    f"importable, or pass an instance as `{name}=`."
                ) from None
        module = cls(**options)
        module._load_weights(checkpoint, checkpoint_path)
        return module.to(map_location)

    @property
    def data(self) -> GroundingDataModule:
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        if not isinstance(data, GroundingDataModule):
            raise InputError("The trainer has no data module of ours. Pass one as `datamodule=`.")
        return data

    def config(self) -> dict[str, Any]:
        """The `model` section of a config that makes this module again."""
        settings = {name: asdict(getattr(self, name)) for name in _SETTINGS}
        return settings | {name: describe(getattr(self, name)) for name in _SWAPPABLE}

    def score_tests_with(self, java: bool = True, spice: bool = False) -> None:
        """Choose the caption scores of `Trainer.test`.

        Args:
            java: Add PTB tokenising and METEOR, if Java is there.
            spice: Add SPICE.
        """
        self._test_scoring = {"official": java, "spice": spice}

    def forward(self, batch: Batch) -> Alignments:
        """The distributions over regions, and the likelihoods, of the words of a batch."""
        self._require_schema()
        return self.network(self.network.encoder(batch.visual), batch.captions)

    # Making the network

    def setup(self, stage: str) -> None:
        if self.trainer.precision not in ("32-true", "bf16-mixed", "16-mixed"):
            raise InputError(
                f"trainer.precision: {self.trainer.precision} is not supported, as weights and "
                "boxes must stay in float32. Choose 32, bf16-mixed or 16-mixed."
            )
        if stage == "fit":
            self.config()  # whatever cannot be recorded should fail now, not at the first save
            self.seed = self.trainer.strategy.broadcast(torch.initial_seed())
            internals.find_unused_parameters(self.trainer)
            if self.schema is None and self.init_from is not None:
                self._load_weights(checkpoints.read_checkpoint(self.init_from), self.init_from)
            elif self.schema is None:
                self._build_for(self.data)
        if self.schema is not None:
            self.data.schema = self.schema

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        assert self.schema is not None
        self._require_finite("a weight", torch.stack([p.detach().sum() for p in self.parameters()]))
        of_run = checkpoint.get(checkpoints.KEY, {}).get("config", {})  # from `RunRecord`, if any
        checkpoint[checkpoints.KEY] = {
            "version": checkpoints.VERSION,
            "schema": self.schema.state(),
            "config": {"model": self.config(), "data": describe(self.data)} | of_run,
            "seed": self.seed,
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self._load_weights(checkpoint, self.trainer.ckpt_path)
        assert self.schema is not None
        self.data.schema = self.schema
        self.seed = checkpoint[checkpoints.KEY]["seed"]

    def _build_for(self, data: GroundingDataModule) -> None:
        if data.schema.vocabulary.words == (END_WORD, UNKNOWN_WORD):
            raise InputError(
                f"{data.origin}: no word occurs {data.min_count} times in the training captions. "
                "Add captions, or lower --data.min_count."
            )
        self._build(without_unused_features(data.schema, self.architecture, self.encoder))

    def _build(self, schema: Schema) -> None:
        rule = self.grounding
        if schema.classifier is None and (rule.by == "detector" or rule.class_weight):
            raise InputError(
                f"features {schema.layout.provenance!r}: come without the detector's classifier, "
                "which this `grounding` needs. Ground by q or p, with `class_weight` 0."
            )
        self.schema = schema
        self.network = assemble(schema, self.architecture, self.posterior, self.encoder)

    def _load_weights(self, checkpoint: dict[str, Any], path: object) -> None:
        self._build(Schema.from_state(checkpoints.own_entry(checkpoint, path)["schema"]))
        try:
            self.load_state_dict(checkpoint["state_dict"])
        except RuntimeError as error:
            cause = str(error).split("\n")[1].strip()[:200]
            raise InputError(
                f"{path}: its weights do not fit these options ({cause}). Keep the `architecture`, "
                "`encoder` and `posterior` with which it was trained."
            ) from None

    # Training

    def configure_callbacks(self) -> Callback:
        return self.beta

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        # With float16, a fused optimiser would unscale the gradients only after our clipping.
        fused = self.device.type in ("cpu", "cuda") and self.trainer.precision != "16-mixed"
        learning = [parameter for parameter in self.parameters() if parameter.requires_grad]
        optimizer = torch.optim.Adam(learning, self.optimisation.learning_rate, fused=fused)
        return {"optimizer": optimizer, "lr_scheduler": StepDecay(optimizer, self.optimisation)}

    def on_fit_start(self) -> None:
        self.data.order_by(self.seed, partial(internals.batches_done, self.trainer))

    def on_train_start(self) -> None:
        if isinstance(scheduler := self.lr_schedulers(), StepDecay):
            scheduler.start_at(self.current_epoch)
        assert self.schema is not None
        architecture, layout, encode = (
            self.architecture,
            self.schema.layout,
            self.schema.vocabulary.encode,
        )
        if architecture.use_global and not layout.global_width:
            self._notice("The data has no global feature, so the mean region stands in for it.")
        if reads_grid(architecture, self.encoder) and not layout.grid_width:
            self._notice("The data has no grid features, so the decoder attends to regions alone.")
        self.objective.prepare(
            [
                [*encode(sentence.tokens[: self.data.max_length]), END]
                for sentence in sample.sentences
            ]
            for sample in self.data.usable("train")
        )

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        """Seed each step by its number, so that resuming needs no saved random state."""
        step = [self.seed, self.current_epoch, batch_idx, self.global_rank]
        torch.manual_seed(np.random.SeedSequence(step).generate_state(1).item())

    def training_step(self, batch: Batch, batch_idx: int) -> dict[str, Tensor]:
        beta = self.beta.value
        loss = self.objective(self.network, batch.visual, batch.captions, self.current_epoch, beta)
        share, means = self._over_all_processes(loss, 0 if batch.filler else loss.count)
        # Reading a value stalls a GPU, so there it is read only when the logger is about to.
        every = self.trainer.log_every_n_steps  # type: ignore[attr-defined]
        if self.device.type == "cpu" or (every and (self.global_step + 1) % every == 0):
            self._require_finite("the loss", means["loss"])
        logged = means | {"beta": means["loss"].new_full((), beta)}
        self.log_dict({f"train/{name}": value for name, value in logged.items()}, batch_size=1)
        return means | {"loss": loss.total * share}

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        if self.optimisation.clip_norm is not None:
            torch.nn.utils.clip_grad_norm_(self.parameters(), self.optimisation.clip_norm)

    def _over_all_processes(self, loss: Loss, count: int) -> tuple[Tensor, dict[str, Tensor]]:
        """Average over the words of all processes, of which this one has `count`.

        Returns:
            The weight of this process's loss, as DDP alone would weight the processes equally
            whatever their numbers of words; and the mean of each term, for logging.
        """
        terms = {"loss": loss.total} | loss.terms
        values = [torch.ones_like(loss.total), *terms.values()]
        sums = torch.stack([value.detach().float() for value in values]) * count
        sums = self.trainer.strategy.reduce(sums, reduce_op="sum")
        share = count * self.trainer.world_size / sums[0]
        return share, dict(zip(terms, sums[1:] / sums[0], strict=True))

    def _require_finite(self, name: str, values: Tensor) -> None:
        if not values.isfinite().all():
            raise InputError(
                f"Training stopped at epoch {self.current_epoch}, step {self.global_step}: {name} "
                "is not finite. Any earlier checkpoint is intact. Lower "
                "--model.optimisation.learning_rate, or check the scale of the features."
            )

    def _notice(self, missing: str) -> None:
        if self.trainer.is_global_zero:
            log.warning(f"{missing} This is a different model from the paper's.")

    # Validation, testing and prediction

    def on_validation_epoch_start(self) -> None:
        self._start_evaluation("val")

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        self.evaluation.update(batch)

    def on_validation_epoch_end(self) -> None:
        if not self.trainer.sanity_checking:
            self._log_scores("val")

    def on_test_epoch_start(self) -> None:
        self._start_evaluation(self.data.test_split)

    def test_step(self, batch: Batch, batch_idx: int) -> None:
        self.evaluation.update(batch)

    def on_test_epoch_end(self) -> None:
        self._log_scores("test", **self._test_scoring)

    def on_predict_epoch_start(self) -> None:
        self._start_evaluation(self.data.test_split)

    def predict_step(self, batch: Batch, batch_idx: int) -> BatchPredictions:
        """Ground the batch's own captions, and write and ground a new one for each sample."""
        return self.evaluation.predict(batch)

    def _require_schema(self) -> Schema:
        if self.schema is None:
            raise InputError("There is no trained model yet. Call `fit`, or give `ckpt_path`.")
        return self.schema

    def _start_evaluation(self, split: str) -> None:
        schema, scorer = self._require_schema(), self.data.scorer(split)
        self.evaluation = Evaluation(self.network, schema, self.grounding, self.decoding, scorer)

    def _log_scores(self, prefix: str, **options: bool) -> None:
        self.evaluation.gather()
        scores = self.evaluation.scores(**options) if self.trainer.is_global_zero else {}
        self.scores = self.trainer.strategy.broadcast(scores)
        self.log_dict({f"{prefix}/{k}": value for k, value in self.scores.items()}, sync_dist=True)
