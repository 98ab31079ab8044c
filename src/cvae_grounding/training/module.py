"""The LightningModule."""

import logging
import sys
from dataclasses import asdict, replace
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
from cvae_grounding.features.extraction.siglip_text import siglip_text
from cvae_grounding.grounding.confidence import FITTED
from cvae_grounding.grounding.pipeline import Pipeline
from cvae_grounding.model.architecture import Architecture
from cvae_grounding.model.decoding import Decoding
from cvae_grounding.model.encoder import Encoder
from cvae_grounding.model.grounding import Grounding
from cvae_grounding.model.marginal import MarginalObjective
from cvae_grounding.model.network import Alignments, Network
from cvae_grounding.model.objective import HybridObjective, Objective
from cvae_grounding.model.posterior import LSTMPosterior, Posterior
from cvae_grounding.model.projection import ProjectionEncoder
from cvae_grounding.training import checkpoint as checkpoints
from cvae_grounding.training import internals, loading
from cvae_grounding.training.building import new_schema, reads_grid, with_phrases_of
from cvae_grounding.training.callbacks.beta import BetaSchedule, PIBeta
from cvae_grounding.training.callbacks.survey import Survey
from cvae_grounding.training.evaluation import Evaluation
from cvae_grounding.training.losses import (
    LossWatch,
    ValidationLoss,
    over_all_processes,
    stop_as_not_finite,
)
from cvae_grounding.training.optimisation import Optimisation, StepDecay
from cvae_grounding.training.processes import from_first_process
from cvae_grounding.training.recipe import describe

log = logging.getLogger(__name__)

_BEAMS_IN_FIT = 3
_SETTINGS = {
    "architecture": Architecture,
    "optimisation": Optimisation,
    "grounding": Grounding,
    "decoding": Decoding,
}
SWAPPABLE: dict[str, type] = {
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
        self.seed, self.calibration, self.survey = 0, FITTED, Survey()
        self._min_score: float | None = None  # of the data that it was last run with
        self._saved_in_warm_up: object = None  # the checkpoint loaded, if its q is untrained
        self._watch = LossWatch()
        self.score_tests_with()

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls, checkpoint_path: str | Path, map_location: str | torch.device = "cpu", **options: Any
    ) -> Self:
        """The trained module. `options` take the place of saved constructor arguments."""
        checkpoint = checkpoints.read_checkpoint(checkpoint_path)
        entry, kinds = checkpoint[checkpoints.KEY], _SETTINGS | SWAPPABLE
        module = cls(**loading.saved_arguments(entry, kinds, options, checkpoint_path))
        module._load_weights(checkpoint, checkpoint_path)
        module._min_score = loading.saved_min_score(entry)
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
        return settings | {name: describe(getattr(self, name)) for name in SWAPPABLE}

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

    def pipeline(self) -> Pipeline:
        """The road from captions to boxes, with this network and the present settings."""
        schema, settings = self._require_schema(), (self._min_score, self.calibration)
        return Pipeline(self.network, schema, self.grounding, self.decoding, *settings)

    @property
    def warming_up(self) -> bool:
        """Whether the objective is to train q, but has not yet taken a step that does."""
        trains_q = isinstance(self.objective, HybridObjective) and self.objective.weight > 0
        return trains_q and not self.beta.steps

    def require_trained_q(self) -> None:
        """Refuse to ground by the q of a checkpoint that was saved within the warm-up."""
        if self._saved_in_warm_up and not self.beta.steps:
            loading.require_trained_q(self.grounding, self._saved_in_warm_up)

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
            self._require_learning_from_boxes()
            if self.schema is None:
                self._start()
            elif self.data.boxed_classes:  # a module that is fitted again, now with boxes
                self._extend()
        if self.schema is not None:
            self.data.schema = self.schema
        self._min_score = self.data.min_score

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        assert self.schema is not None
        if not torch.stack([p.detach().sum() for p in self.parameters()]).isfinite().all():
            stop_as_not_finite(self.trainer, "a weight")
        of_run = checkpoint.get(checkpoints.KEY, {})  # from `RunRecord`, if any
        config = {"model": self.config(), "data": describe(self.data)} | of_run.get("config", {})
        checkpoint[checkpoints.KEY] = of_run | {
            "version": checkpoints.VERSION,
            "schema": self.schema.state(),
            "config": config,
            "seed": self.seed,
            "warming_up": self.warming_up,
            "calibration": None if self.calibration == FITTED else self.calibration._asdict(),
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        path = self.trainer.ckpt_path or ""
        if Path(path).is_file():  # and not a URL
            checkpoints.require_intact(Path(path))
        self._load_weights(checkpoint, path)
        entry = checkpoint[checkpoints.KEY]
        self.data.schema, self.seed = self._require_schema(), entry["seed"]
        if self.trainer.state.fn == "fit":
            self.optimisation = checkpoints.as_trained(
                self.optimisation, "optimisation", entry, path
            )
            self.data.schema = self.schema = self._for_training(self.data.schema, False)

    def _start(self) -> None:
        """Build the network for the data: a new one, or that of `init_from`."""
        data, add_terms = self.data, self.posterior.reads_phrases
        if self.init_from is not None:
            self._load_weights(checkpoints.read_checkpoint(self.init_from), self.init_from)
            data.require_classes_of(self._require_schema(), self.init_from)
            self._extend()
            return
        data.schema = self._for_training(
            new_schema(data, self.architecture, self.encoder), add_terms
        )
        self._build(schema := data.schema)
        vectors = None
        if self.architecture.match_words:
            read = siglip_text(schema.layout.extractor, self.trainer.strategy.root_device)
            vectors = read(schema.vocabulary.words[1:-1])
        if add_terms or schema.layout.appearance_width or schema.gpt2:
            self.network.measure(data.training_sample(), vectors)

    def _extend(self) -> None:
        """Make room in a trained network for the words of the present data."""
        self.schema = self._for_training(self._require_schema(), self.posterior.reads_phrases)
        self.posterior.grow(len(self.schema.terms))

    def _require_learning_from_boxes(self) -> None:
        can = isinstance(self.objective, MarginalObjective) and self.posterior.reads_phrases
        if self.data.boxed_classes and not (can and self.grounding.by == "phrase"):
            raise InputError(
                "--data.boxes: only `PhrasePosterior` learns from boxes, under `MarginalObjective` "
                "and `grounding.by: phrase`. Use own-data.yaml, or give the boxes only to `test`."
            )

    def _for_training(self, schema: Schema, add_terms: bool) -> Schema:
        return with_phrases_of(self.data, schema, self.grounding.by == "phrase", add_terms)

    def _build(self, schema: Schema) -> None:
        parts = self.architecture, self.posterior, self.encoder, self.grounding
        self.network, self.schema = loading.built(schema, *parts), schema

    def _load_weights(self, checkpoint: dict[str, Any], path: object) -> None:
        entry = checkpoints.own_entry(checkpoint, path)
        self.architecture = checkpoints.as_trained(self.architecture, "architecture", entry, path)
        self._build(Schema.from_state(entry["schema"]))
        self._saved_in_warm_up = path if entry.get("warming_up") else None
        self.calibration = loading.saved_calibration(entry)
        loading.load_weights(self, checkpoint["state_dict"], path)

    # Training

    def configure_callbacks(self) -> list[Callback]:
        internals.agree_on_tf32()  # this is the only hook before Lightning looks at the GPU
        return [self.beta, self.survey]

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        # With float16, a fused optimiser would unscale the gradients only after our clipping.
        fused = self.device.type in ("cpu", "cuda") and self.trainer.precision != "16-mixed"
        groups = self.optimisation.groups(self, self.network)
        optimizer = torch.optim.Adam(groups, self.optimisation.learning_rate, fused=fused)
        return {"optimizer": optimizer, "lr_scheduler": StepDecay(optimizer, self.optimisation)}

    def on_fit_start(self) -> None:
        self.data.order_by(self.seed, partial(internals.batches_done, self.trainer))

    def on_train_start(self) -> None:
        self._set_learning_rate()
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
        if self.schema.boxed and self.trainer.is_global_zero:
            log.info(
                f"This model learns from the true boxes of {len(self.schema.boxed):,} pictures."
            )
        self.objective.prepare(
            [
                [*encode(sentence.tokens[: self.data.max_length]), END]
                for sentence in sample.sentences
            ]
            for sample in self.data.usable("train")
        )

    def on_train_epoch_start(self) -> None:
        """After resuming from a validation's end, Lightning skips one step of the scheduler."""
        self._set_learning_rate()

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        """Seed each step by its number, so that resuming needs no saved random state."""
        step = [self.seed, self.current_epoch, batch_idx, self.global_rank]
        torch.manual_seed(np.random.SeedSequence(step).generate_state(1).item())

    def training_step(self, batch: Batch, batch_idx: int) -> dict[str, Tensor]:
        beta = self.beta.value
        loss = self.objective(self.network, batch.visual, batch.captions, self.current_epoch, beta)
        share, means = over_all_processes(self.trainer, loss, 0 if batch.filler else loss.count)
        self._watch.check(self.trainer, means["loss"])
        logged = means | {"beta": means["loss"].new_full((), beta)}
        self.log_dict({f"train/{name}": value for name, value in logged.items()}, batch_size=1)
        return means | {"loss": loss.total * share}

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        if self.optimisation.clip_norm is not None:
            torch.nn.utils.clip_grad_norm_(self.parameters(), self.optimisation.clip_norm)

    def _set_learning_rate(self) -> None:
        if isinstance(scheduler := self.lr_schedulers(), StepDecay):
            scheduler.start_at(self.current_epoch)

    def _notice(self, missing: str) -> None:
        if self.trainer.is_global_zero:
            log.warning(f"{missing} This is a different model from the paper's.")

    # Validation, testing and prediction

    def on_validation_epoch_start(self) -> None:
        self.evaluation = self.start_evaluation("val")
        self._validation_loss = ValidationLoss()

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        self.evaluation.update(batch, aligned := self.evaluation.read(batch))
        if len(batch.captions.owner) and not batch.filler:
            # Outside `fit` the model counts as fully trained, and so as past any warm-up.
            epoch = self.current_epoch if self.trainer.state.fn == "fit" else sys.maxsize
            loss = self.objective.validation_loss(aligned.alignments, epoch, self.beta.value)
            self._validation_loss.update(loss, aligned.alignments)

    def on_validation_epoch_end(self) -> None:
        if not self.trainer.sanity_checking:
            self._log_scores("val")
            self._log_shared("val", self._validation_loss.compute(self.trainer))

    def on_test_epoch_start(self) -> None:
        self.require_trained_q()
        self.evaluation = self.start_evaluation(self.data.test_split)

    def test_step(self, batch: Batch, batch_idx: int) -> None:
        self.evaluation.update(batch, self.evaluation.read(batch))

    def on_test_epoch_end(self) -> None:
        self._log_scores("test", **self._test_scoring)

    def on_predict_epoch_start(self) -> None:
        self.require_trained_q()
        self.evaluation = self.start_evaluation(self.data.test_split)

    def predict_step(self, batch: Batch, batch_idx: int) -> BatchPredictions:
        """Ground the batch's own captions, and write and ground a new one for each sample."""
        return self.evaluation.predict(batch, self.evaluation.read(batch))

    def start_evaluation(self, split: str) -> Evaluation:
        """An empty evaluation of a split of the trainer's data."""
        pipeline = self.pipeline()
        if self.trainer.state.fn == "fit" and self.network.head.match:
            # Reading every beam with the image-text model would take longer than the training.
            beams = min(self.decoding.beam_size, _BEAMS_IN_FIT)
            decoding = replace(self.decoding, beam_size=beams, match_weight=0)
            pipeline = replace(pipeline, decoding=decoding)
        return Evaluation(pipeline, self.data, split)

    def _require_schema(self) -> Schema:
        if self.schema is None:
            raise InputError("There is no trained model yet. Call `fit`, or give `ckpt_path`.")
        return self.schema

    def _log_scores(self, prefix: str, **options: bool) -> None:
        self.evaluation.gather()
        self.scores = from_first_process(partial(self.evaluation.scores, **options))
        self._log_shared(prefix, self.scores)

    def _log_shared(self, prefix: str, values: dict[str, float]) -> None:
        self.log_dict({f"{prefix}/{name}": value for name, value in values.items()}, sync_dist=True)
