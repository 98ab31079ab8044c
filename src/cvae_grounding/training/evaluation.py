"""One pass over a split: predictions first, scores once they are all there."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch.distributed

from cvae_grounding.core.batch import Batch
from cvae_grounding.core.predictions import BatchPredictions, GroundedSentence
from cvae_grounding.core.samples import Instances, Sentence
from cvae_grounding.data.base import GroundingDataModule
from cvae_grounding.data.phrases import found_extents
from cvae_grounding.data.schema import Schema
from cvae_grounding.grounding.detection import detect
from cvae_grounding.grounding.pipeline import AlignedBatch, Pipeline, Placed
from cvae_grounding.metrics.detection import average_precision
from cvae_grounding.metrics.phrases import has_boxed_phrases, score_phrases, share_found
from cvae_grounding.metrics.records import gather
from cvae_grounding.metrics.written import score_truthfulness, score_written_boxes
from cvae_grounding.model.grounding import Grounding

log = logging.getLogger(__name__)

_ById = dict[str, list[GroundedSentence]]
_INSTANCES = {"instances": False, "untrained_instances": True}  # whether each kind is untrained


class Evaluation:
    """Grounds the given captions, generates and grounds new ones, and scores both.

    If fewer samples are predicted than have features, as under Lightning's `limit_val_batches`,
    only those are scored.

    Attributes:
        predictions: By kind. `given` has the annotated words of the given captions, `phrases` all
            their phrases, `generated` the class words of the written captions, and `written` all
            their phrases, each by the model's own rule.
            `q`, `p`, `detector` and `upper_bound` are the given captions, placed by that alone.
            By phrase, `untrained` is the detector with the model's rule. `instances` and
            `untrained_instances` are those of the classes of any boxed pictures.
    """

    def __init__(self, pipeline: Pipeline, data: GroundingDataModule, split: str) -> None:
        self.pipeline, self.scorer = pipeline, data.scorer(split)
        self.predictions: dict[str, _ById] = defaultdict(dict)
        self._by_phrase, self._has_boxes = pipeline.lexicon.by_phrase, self.scorer.has_boxes
        if self._by_phrase:  # so that a caption without annotations has its phrases found
            self.scorer = self.scorer.as_annotated(data.samples(split))
        self._baselines = {"q": Grounding("q"), "p": Grounding("p")}
        if pipeline.lexicon.has_detector:
            self._baselines["detector"] = Grounding("detector")
            if self._by_phrase:
                self._baselines["untrained"] = replace(pipeline.grounding, by="detector")
        self._max_length, self._gathered = data.eval_max_length, False
        self._usable, self._split_size = len(data.usable(split)), len(self.scorer.samples)
        self._classes, self._boxed = data.boxed_classes, _held_out(data, split, pipeline.schema)
        samples = self.scorer.samples
        self._sizes = {name: samples[name].size or data.source.size(name) for name in self._boxed}

    def read(self, batch: Batch) -> AlignedBatch:
        """The batch's captions, with the words and phrases that their annotations ask for."""
        sentences = [self.scorer.samples[sample_id].sentences for sample_id in batch.ids]
        scene = self.pipeline.network.encoder(batch.visual)
        return self.pipeline.read(batch.visual, scene, sentences, self._max_length)

    def predict(self, batch: Batch, aligned: AlignedBatch) -> BatchPredictions:
        """One batch's predictions by the model's own rule. They are not kept."""
        if batch.filler:
            return BatchPredictions({}, {})
        given = self._annotated(self._given(batch, aligned))
        return BatchPredictions(given, self._generated(batch, aligned))

    def update(self, batch: Batch, aligned: AlignedBatch) -> None:
        """Keep one batch's predictions of every kind."""
        if batch.filler:
            return
        phrases, generated = self._given(batch, aligned), self._generated(batch, aligned)
        self.predictions["phrases"] |= phrases
        self.predictions["written"] |= generated
        self.predictions["given"] |= self._annotated(phrases)
        # The official scores know only classes, and would count any other noun as made up.
        classes = set(self.pipeline.schema.vocabulary.classes)
        for sample_id, (caption,) in generated.items():
            words = tuple(word for word in caption.words if word.label in classes)
            self.predictions["generated"][sample_id] = [replace(caption, words=words)]
        if self._boxed.keys() & batch.ids:
            names = {name: name for name in self._classes}
            for kind, untrained in _INSTANCES.items():
                found = detect(self.pipeline, aligned.alignments.scene, names, untrained=untrained)
                pairs = zip(batch.ids, found, strict=True)
                self.predictions[kind] |= {
                    name: [one] for name, one in pairs if name in self._boxed
                }
        if not self._has_boxes:
            return
        for kind in self._baselines:
            self.predictions[kind] |= self._given(batch, aligned, kind)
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
            device, ids = self.pipeline.network.word_classes.device, self.scorer.samples
            for kind in (
                "given",
                "phrases",
                "generated",
                "written",
                "upper_bound",
                *self._baselines,
                *_INSTANCES,
            ):
                merged = gather(self.predictions[kind], device)
                self.predictions[kind] = {key: merged[key] for key in ids if key in merged}
        if len(seen := self.predictions["generated"]) < self._usable:
            self.scorer = self.scorer.restricted(seen.keys())

    def scores(self, official: bool = False, spice: bool = False) -> dict[str, float]:
        """Fractions by name. `coverage` is the share of the split that was predicted."""
        scorer, generated = self.scorer, self.predictions["generated"]
        if len(scorer.samples) < self._split_size:
            log.warning(
                f"The trainer's limit on batches left {len(scorer.samples):,} of the "
                f"{self._split_size:,} samples. The scores are of those alone."
            )
        scores: dict[str, float] = {}
        if self._has_boxes:
            scores = scorer.score_given(self.predictions["given"])
            for kind in (*self._baselines, "upper_bound"):
                found = self.predictions[kind]
                found = found if kind == "upper_bound" else self._annotated(found)
                scores |= _prefixed(kind, scorer.score_given(found))
            scores |= self._phrase_scores() | scorer.score_generated(generated)
        truth = {name: boxes for name, boxes in self._boxed.items() if name in scorer.samples}
        scores |= self._written_scores(truth)
        for kind, untrained in _INSTANCES.items() if self._boxed else ():
            ap = average_precision(self._classes, truth, self.predictions[kind], self._sizes)
            scores |= _prefixed("untrained", ap) if untrained else ap
        scores |= scorer.score_captions(generated, official, spice)
        return scores | {"coverage": len(generated) / self._split_size}

    def _written_scores(self, truth: dict[str, Instances]) -> dict[str, float]:
        samples, written = list(self.scorer.samples.values()), self.predictions["written"]
        lexicon = self.pipeline.lexicon
        phrases = {
            name: lexicon.phrases(lexicon.unannotated(Sentence(caption.tokens)))
            for name, (caption,) in written.items()
        }
        scores = score_written_boxes(samples, written) if self._by_phrase else {}
        return scores | score_truthfulness(samples, phrases, self._classes, truth)

    def _phrase_scores(self) -> dict[str, float]:
        samples, schema = self.scorer.samples.values(), self.pipeline.schema
        if not (self._by_phrase or has_boxed_phrases(samples)):
            return {}
        scores = score_phrases(samples, self.predictions["phrases"])
        if "untrained" in self._baselines:
            scores |= _prefixed("untrained", score_phrases(samples, self.predictions["untrained"]))
        if scores and self._by_phrase:  # YouCook2 has none: its boxes are of objects, not of words
            find = partial(found_extents, language=schema.language, vocabulary=schema.vocabulary)
            scores["phrases_found"] = share_found(samples, find)
        return scores

    def _given(self, batch: Batch, aligned: AlignedBatch, baseline: str = "") -> _ById:
        if not any(aligned.sentences):
            return {}
        jointly = self._by_phrase and baseline in ("", "untrained")
        placed = self.pipeline.place(aligned, self._baselines.get(baseline), jointly=jointly)
        return _by_id(batch, placed)

    def _generated(self, batch: Batch, given: AlignedBatch) -> _ById:
        pipeline, scene = self.pipeline, given.alignments.scene
        return _by_id(
            batch, pipeline.place(pipeline.read(batch.visual, scene, pipeline.write(scene)))
        )

    def _annotated(self, predictions: _ById) -> _ById:
        """Just the words that the benchmarks' files ask for."""
        if not self._by_phrase:
            return predictions
        return {
            sample_id: list(map(_at_mentions, self.scorer.samples[sample_id].sentences, grounded))
            for sample_id, grounded in predictions.items()
        }


def _held_out(data: GroundingDataModule, split: str, schema: Schema) -> dict[str, Instances]:
    """The split's boxed pictures, without any whose boxes the model has been trained on."""
    boxed, seen = data.boxed(split), set(schema.boxed if split in ("val", "test") else ())
    unseen = {name: boxes for name, boxes in boxed.items() if data.picture_key(name) not in seen}
    if left_out := len(boxed) - len(unseen):
        log.warning(
            f"AP leaves out {left_out:,} of the {len(boxed):,} boxed {split} pictures, as the "
            "model was trained on their boxes."
        )
    return unseen


def _by_id(batch: Batch, placed: Sequence[Sequence[Placed]]) -> _ById:
    pairs = zip(batch.ids, placed, strict=True)
    return {sample_id: [found.sentence for found in captions] for sample_id, captions in pairs}


def _at_mentions(sentence: Sentence, grounded: GroundedSentence) -> GroundedSentence:
    if not sentence.mentions:
        return grounded
    at = {word.position: word for word in reversed(grounded.words)}
    words = (replace(at[m.position], label=m.label) for m in sentence.mentions if m.position in at)
    return replace(grounded, words=tuple(words))


def _prefixed(prefix: str, scores: dict[str, float]) -> dict[str, float]:
    return {f"{prefix}_{name}": value for name, value in scores.items()}
