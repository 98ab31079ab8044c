"""One pass over a split: predictions first, scores once they are all there."""

import logging
from collections import defaultdict
from collections.abc import Mapping

import torch.distributed
from torchmetrics import Metric

from cvae_grounding.core.batch import Batch
from cvae_grounding.core.predictions import BatchPredictions, GroundedSentence, Predictions
from cvae_grounding.data.schema import Schema
from cvae_grounding.grounding.phrases import PhrasePlacer
from cvae_grounding.grounding.sentences import place_words, write_captions
from cvae_grounding.metrics.phrases import has_boxed_phrases, score_phrases
from cvae_grounding.metrics.records import gather
from cvae_grounding.metrics.scorer import Scorer
from cvae_grounding.model.decoding import Decoding
from cvae_grounding.model.grounding import Grounding
from cvae_grounding.model.network import Alignments, Network
from cvae_grounding.training.phrase_evaluation import PhraseEvaluation

log = logging.getLogger(__name__)


class Evaluation:
    """Grounds the given captions, generates and grounds new ones, and scores both.

    Args:
        usable: How many samples have features. If fewer are predicted, as under Lightning's
            `limit_val_batches`, only those are scored.
        placer: For a model that grounds by phrase.

    Attributes:
        predictions: By kind. `given` and `generated` use the model's own grounding rule. `q`, `p`,
            `detector` and `upper_bound` are the given captions, placed by that alone. By phrase,
            `phrases` has all those of the given captions and not only the annotated words', and
            `untrained` has the same from the detector alone.
    """

    def __init__(
        self,
        network: Network,
        schema: Schema,
        grounding: Grounding,
        decoding: Decoding,
        scorer: Scorer,
        usable: int,
        placer: PhrasePlacer | None = None,
    ) -> None:
        self.network = network
        self.schema = schema
        self.grounding = grounding
        self.decoding = decoding
        self.scorer = scorer
        self.predictions: dict[str, dict[str, list[GroundedSentence]]] = defaultdict(dict)
        self._has_boxes = scorer.has_boxes
        self._rules = {"given": grounding, "q": Grounding("q"), "p": Grounding("p")}
        if network.detector is not None:
            self._rules["detector"] = Grounding("detector")
        self._phrases = None if placer is None else PhraseEvaluation(placer)
        self._baselines = self._phrases.baselines if self._phrases else ()
        self._gathered = False
        self._usable, self._split_size = usable, len(scorer.samples)

    def predict(self, batch: Batch, alignments: Alignments) -> BatchPredictions:
        """One batch's predictions by the model's own rule. They are not kept."""
        found = self._predict(batch, alignments, {"given": self.grounding})
        return BatchPredictions(found.get("given", {}), found.get("generated", {}))

    def update(self, batch: Batch, alignments: Alignments) -> None:
        """Keep one batch's predictions of every kind."""
        for kind, predictions in self._predict(batch, alignments, self._rules, scored=True).items():
            self.predictions[kind].update(predictions)
        if self._has_boxes and not batch.filler:
            visual = batch.visual
            parts = (tensor.cpu().numpy() for tensor in (visual.boxes, visual.frames, visual.mask))
            for sample_id, boxes, frames, real in zip(batch.ids, *parts, strict=True):
                best = self.scorer.best_proposals(sample_id, boxes[real], frames[real])
                self.predictions["upper_bound"][sample_id] = best

    def gather(self) -> None:
        """Give every process all predictions, in the split's order. All processes must call it."""
        if self._gathered:
            return
        self._gathered = True
        if torch.distributed.is_initialized():
            self._merge_processes()
        if len(seen := self.predictions["generated"]) < self._usable:
            self.scorer = self.scorer.restricted(seen.keys())

    def _merge_processes(self) -> None:
        device = self.network.word_classes.device
        for kind in (*self._rules, *self._baselines, "phrases", "generated", "upper_bound"):
            merged = gather(self.predictions[kind], device)
            self.predictions[kind] = {
                key: merged[key] for key in self.scorer.samples if key in merged
            }

    def scores(self, official: bool = False, spice: bool = False) -> dict[str, float]:
        """Fractions by name. `coverage` is the share of the split that was predicted."""
        scorer, generated = self.scorer, self.predictions["generated"]
        scores: dict[str, float] = {}
        if len(scorer.samples) < self._split_size:
            log.warning(
                f"The trainer's limit on batches left {len(scorer.samples):,} of the "
                f"{self._split_size:,} samples. The scores are of those alone."
            )
        if self._has_boxes:
            for kind in (*self._rules, *self._baselines, "upper_bound"):
                own = _score(scorer.localisation(sync_on_compute=False), self.predictions[kind])
                scores |= own if kind == "given" else {f"{kind}_{name}": own[name] for name in own}
            if self._phrases:
                scores |= self._phrases.scores(scorer.samples.values(), self.predictions)
            elif has_boxed_phrases(scorer.samples.values()):
                scores |= score_phrases(scorer.samples.values(), self.predictions["given"])
            scores |= _score(scorer.generation(sync_on_compute=False), generated)
        scores |= _score(scorer.captions(official, spice, sync_on_compute=False), generated)
        return scores | {"coverage": len(generated) / self._split_size}

    def _predict(
        self,
        batch: Batch,
        alignments: Alignments,
        rules: Mapping[str, Grounding],
        scored: bool = False,
    ) -> dict[str, dict[str, list[GroundedSentence]]]:
        """By kind: the given captions under each of `rules`, and the `generated` ones.

        Args:
            scored: Whether they are for scoring, and not for `Trainer.predict`.
        """
        if batch.filler:
            return {}
        visual, scene = batch.visual, alignments.scene
        given = [self.scorer.samples[sample_id].sentences for sample_id in batch.ids]
        placed = {}
        if any(given):
            for kind, rule in rules.items():
                if rule.by != "phrase":
                    placed[kind] = place_words(alignments, given, rule, visual)
            if self._phrases:
                placed |= self._phrases.given(alignments, given, visual, scored and self._has_boxes)
        written = write_captions(self.network, scene, self.decoding, self.schema.vocabulary)
        if self._phrases:
            placed["generated"] = self._phrases.written(*written, visual, scored)
        else:
            placed["generated"] = place_words(*written, self.grounding, visual)
        return {kind: dict(zip(batch.ids, found, strict=True)) for kind, found in placed.items()}


def _score(metric: Metric | None, predictions: Predictions) -> dict[str, float]:
    if metric is None:
        return {}
    metric.update(predictions)
    return {name: float(value) for name, value in metric.compute().items()}
