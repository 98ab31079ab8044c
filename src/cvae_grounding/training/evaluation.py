"""One pass over a split: predictions first, scores once they are all there."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch.distributed
from torchmetrics import Metric

from cvae_grounding.core.batch import Batch, Visual
from cvae_grounding.core.predictions import BatchPredictions, GroundedSentence, Predictions
from cvae_grounding.core.samples import Sentence
from cvae_grounding.data.phrases import found_extents
from cvae_grounding.data.schema import Schema
from cvae_grounding.metrics.phrases import has_boxed_phrases, score_phrases, share_found
from cvae_grounding.metrics.records import gather
from cvae_grounding.metrics.scorer import Scorer
from cvae_grounding.model.decoding import Decoding
from cvae_grounding.model.grounding import Grounding
from cvae_grounding.model.network import Alignments, Network
from cvae_grounding.placing.phrases import PhrasePlacer
from cvae_grounding.placing.sentences import place_words, word_scores, write_captions

log = logging.getLogger(__name__)

_Sentences = Sequence[Sequence[Sentence]]  # by picture
_Grounded = list[list[GroundedSentence]]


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
        self._placers = {}
        if placer is not None:
            self._placers["phrases"] = placer
            if not placer.model.lexicon.is_empty:
                self._placers["untrained"] = replace(placer, model=placer.model.untrained())
        self._gathered = False
        self._usable, self._split_size = usable, len(scorer.samples)

    def predict(self, batch: Batch, alignments: Alignments) -> BatchPredictions:
        """One batch's predictions by the model's own rule. They are not kept."""
        found = self._predict(batch, alignments, {"given": self.grounding})
        return BatchPredictions(found.get("given", {}), found.get("generated", {}))

    def update(self, batch: Batch, alignments: Alignments) -> None:
        """Keep one batch's predictions of every kind."""
        for kind, predictions in self._predict(batch, alignments, self._rules, True).items():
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
        for kind in (*self._rules, *self._placers, "generated", "upper_bound"):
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
            untrained = [kind for kind in self._placers if kind == "untrained"]
            for kind in (*self._rules, *untrained, "upper_bound"):
                own = _score(scorer.localisation(sync_on_compute=False), self.predictions[kind])
                scores |= own if kind == "given" else {f"{kind}_{name}": own[name] for name in own}
            scores |= self._phrase_scores()
            scores |= _score(scorer.generation(sync_on_compute=False), generated)
        scores |= _score(scorer.captions(official, spice, sync_on_compute=False), generated)
        return scores | {"coverage": len(generated) / self._split_size}

    def _phrase_scores(self) -> dict[str, float]:
        samples, predictions = self.scorer.samples.values(), self.predictions
        if not self._placers:
            return (
                score_phrases(samples, predictions["given"]) if has_boxed_phrases(samples) else {}
            )
        if not (scores := score_phrases(samples, predictions["phrases"])):
            return {}  # YouCook2's boxes belong to objects, and not to words
        if "untrained" in self._placers:
            own = score_phrases(samples, predictions["untrained"])
            scores |= {f"untrained_{name}": value for name, value in own.items()}
        language, vocabulary = (
            self._placers["phrases"].model.lexicon.language,
            self.schema.vocabulary,
        )
        found = share_found(samples, lambda sentence: found_extents(sentence, language, vocabulary))
        return scores | {"phrases_found": found}

    def _predict(
        self,
        batch: Batch,
        alignments: Alignments,
        rules: Mapping[str, Grounding],
        scored: bool = False,
    ) -> dict[str, dict[str, list[GroundedSentence]]]:
        """By kind: the given captions under each of `rules`, and the `generated` ones."""
        if batch.filler:
            return {}
        visual, scene = batch.visual, alignments.scene
        given = [self.scorer.samples[sample_id].sentences for sample_id in batch.ids]
        placed = {}
        if any(given):
            for kind, rule in rules.items():
                if rule.by != "phrase":
                    placed[kind] = place_words(alignments, given, rule, visual)
        if any(given) and self._placers:
            placed |= self._given_phrases(alignments, given, visual, scored and self._has_boxes)
        written = write_captions(self.network, scene, self.decoding, self.schema.vocabulary)
        if self._placers:
            placed["generated"] = self._written_phrases(*written, visual, scored)
        else:
            placed["generated"] = place_words(*written, self.grounding, visual)
        return {kind: dict(zip(batch.ids, found, strict=True)) for kind, found in placed.items()}

    def _given_phrases(
        self, alignments: Alignments, given: _Sentences, visual: Visual, untrained: bool
    ) -> dict[str, _Grounded]:
        fallback = word_scores(alignments, self.grounding)
        placed = {"phrases": _place(self._placers["phrases"], given, visual, fallback)}
        if untrained and "untrained" in self._placers:
            placed["untrained"] = _place(self._placers["untrained"], given, visual, None)
        pictures = zip(given, placed["phrases"], strict=True)
        return placed | {"given": [list(map(_annotated_words, *picture)) for picture in pictures]}

    def _written_phrases(
        self, alignments: Alignments, written: _Sentences, visual: Visual, scored: bool
    ) -> _Grounded:
        """The official scores know only classes, and would count any other noun as made up."""
        bare = [[Sentence(sentence.tokens) for sentence in own] for own in written]
        fallback = word_scores(alignments, self.grounding)
        placed = _place(self._placers["phrases"], bare, visual, fallback)
        if not scored:
            return placed
        classes = set(self.schema.vocabulary.classes)
        return [
            [replace(s, words=tuple(w for w in s.words if w.label in classes)) for s in own]
            for own in placed
        ]


def _place(
    placer: PhrasePlacer, sentences: _Sentences, visual: Visual, fallback: np.ndarray | None
) -> _Grounded:
    return [[placed.sentence for placed in own] for own in placer(sentences, visual, fallback)]


def _annotated_words(sentence: Sentence, grounded: GroundedSentence) -> GroundedSentence:
    """Just the words that the benchmarks' files ask for, if the sentence names any."""
    if not sentence.mentions:
        return grounded
    at = {word.position: word for word in reversed(grounded.words)}
    words = (replace(at[m.position], label=m.label) for m in sentence.mentions if m.position in at)
    return replace(grounded, words=tuple(words))


def _score(metric: Metric | None, predictions: Predictions) -> dict[str, float]:
    if metric is None:
        return {}
    metric.update(predictions)
    return {name: float(value) for name, value in metric.compute().items()}
