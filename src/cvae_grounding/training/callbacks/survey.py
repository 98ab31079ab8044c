"""What can be learnt of a model's grounding from val's captions, without a box.

Each frequent noun is looked for in every val picture. A model that has found the thing scores the
pictures whose captions name it above the others. That gives a score, and calibrates confidence.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from pytorch_lightning import Callback, Trainer
from torchmetrics.functional.classification import binary_auroc

from cvae_grounding.core.samples import Sample, Sentence
from cvae_grounding.data.base import GroundingDataModule
from cvae_grounding.data.loader import Share
from cvae_grounding.data.phrase_table import PhrasesByCaption
from cvae_grounding.grounding.confidence import FITTED, logistic, logit, refitted
from cvae_grounding.grounding.detection import class_scores
from cvae_grounding.grounding.pipeline import Pipeline
from cvae_grounding.metrics.phrases import is_hit, match_phrases
from cvae_grounding.model.network import evaluating
from cvae_grounding.model.regions import IMPOSSIBLE
from cvae_grounding.text.phrases import Phrase

_MOST_NOUNS = 16
_MOST_PICTURES = 400
_FRAMES = 2  # of each segment
_ABSENT_WEIGHT = 2.0  # of the pictures that do not name a noun, beside those that do
_LEAST_GAIN = 0.1  # so that a poor val split cannot turn the order of instances round


class Finding(NamedTuple):
    """How well one noun is found.

    Attributes:
        noun: A phrase of nothing but the noun, and any words that mostly go with it.
        samples: The val samples whose captions name it.
        untrained: The AUC with which the detector tells those from the others.
        trained: The same for the model.
    """

    noun: Phrase
    samples: Sequence[Sample]
    untrained: float
    trained: float


class Survey(Callback):
    """In each validation of `fit`, logs `presence_auc` and calibrates a model that grounds phrases.

    Every process surveys the same pictures, so they agree without an exchange.

    Attributes:
        findings: Those of the latest validation, commonest noun first.
    """

    def __init__(self) -> None:
        self.findings: list[Finding] = []

    def on_validation_start(self, trainer: Trainer, pl_module: Any) -> None:
        if not _applies(trainer, pl_module):
            return
        pipeline, data = pl_module.pipeline(), pl_module.data
        phrases = data.phrases("val", pipeline.lexicon)
        captioned = [index for index, captions in enumerate(phrases) if captions]
        indices = captioned[:: len(captioned) // _MOST_PICTURES + 1]
        pictures = [_flat(phrases[index]) for index in indices]
        named = {
            noun: np.array([any(names(noun, phrase) for phrase in own) for own in pictures])
            for noun in _frequent_nouns(data.phrases("train", pipeline.lexicon))
        }
        named = {noun: row for noun, row in named.items() if 0 < row.sum() < len(row)}
        pl_module.calibration, self.findings = FITTED, []
        if not named:
            return
        before, after, peaks = _presence_cues(pipeline, data, indices, list(named))
        truth = np.array(list(named.values()))
        share = truth.sum(1, keepdims=True)
        counts = np.where(truth, 1, _ABSENT_WEIGHT * share / (len(indices) - share))
        presence = refitted(FITTED.presence, np.hstack([*after]), truth.ravel(), counts.ravel())
        pl_module.calibration = FITTED._replace(presence=presence)
        if pipeline.lexicon.reads_text and pipeline.network.posterior.reads_phrases:
            instance = _instance_weights(peaks.ravel(), truth.ravel())
            pl_module.calibration = pl_module.calibration._replace(instance=instance)
        samples = data.usable("val")
        for (noun, row), untrained, trained in zip(named.items(), before, after, strict=True):
            naming = [samples[index] for index in np.compress(row, indices)]
            aucs = _auc(FITTED.presence, untrained, row), _auc(presence, trained, row)
            self.findings.append(Finding(noun, naming, *aucs))

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        """If val has true boxes, they say how often a box of each confidence is right."""
        if not _applies(trainer, pl_module):
            return
        if self.findings:
            untrained, trained = np.mean([finding[2:] for finding in self.findings], 0).tolist()
            scores = {"val/presence_auc": trained, "val/untrained_presence_auc": untrained}
            pl_module.log_dict(scores, sync_dist=True)
        (evaluation := pl_module.evaluation).gather()
        captions = match_phrases(
            evaluation.scorer.samples.values(), evaluation.predictions["phrases"]
        )
        judged = [(p.predicted.confidence, is_hit(p)) for c in captions for p in c if p.predicted]
        if judged:
            confidences, right = np.array(judged).T
            gain, shift = refitted(FITTED.scale, logit(confidences)[None], right)
            pl_module.calibration = pl_module.calibration._replace(scale=(max(gain, 0), shift))


def names(noun: Phrase, phrase: Phrase) -> bool:
    """Whether a phrase is about that noun, as "two old tennis courts" is about "tennis court"."""
    return noun.lemma == phrase.lemma and set(noun.modifiers) <= set(phrase.modifiers)


def _applies(trainer: Trainer, module: Any) -> bool:
    lexicon, is_fitting = module.pipeline().lexicon, trainer.state.fn == "fit"
    return is_fitting and not trainer.sanity_checking and lexicon.by_phrase and lexicon.has_detector


def _flat(captions: PhrasesByCaption) -> list[Phrase]:
    return [phrase for caption in captions for phrase in caption if phrase.is_tangible]


def _frequent_nouns(pictures: Iterable[PhrasesByCaption]) -> list[Phrase]:
    counts = Counter(
        words
        for picture in pictures
        for words in dict.fromkeys((*phrase.modifiers, phrase.lemma) for phrase in _flat(picture))
    )
    return [
        Phrase(0, len(words), len(words) - 1, words[-1], words, words[:-1])
        for words, _ in counts.most_common(_MOST_NOUNS)
    ]


def _presence_cues(
    pipeline: Pipeline, data: GroundingDataModule, indices: list[int], nouns: list[Phrase]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(nouns, cues, pictures) by the detector alone, and by the model; and each noun's best score
    in each picture, when it is looked for as a class."""
    reader, device = data.reader("val", _FRAMES), pipeline.network.word_classes.device
    sentences, phrases = [Sentence(noun.words) for noun in nouns], [[noun] for noun in nouns]
    rules, found = (replace(pipeline.grounding, by="detector"), pipeline.grounding), []
    names, peaks = [" ".join(noun.words) for noun in nouns], []
    with evaluating(pipeline.network):
        for start in range(0, len(indices), data.eval_batch_size):
            part = indices[start : start + data.eval_batch_size]
            visual = reader(Share(part, epoch=0, filler=False)).to(device).visual
            scene, count = pipeline.network.encoder(visual), len(part)
            aligned = pipeline.read(visual, scene, [sentences] * count, None, [phrases] * count)
            cues = np.array([pipeline.presence_cues(aligned, rule) for rule in rules])
            found.append(cues.reshape(len(rules), count, len(nouns), -1))
            totals = class_scores(pipeline, scene, names).total.unflatten(0, (count, -1))
            peaks.append(
                totals.masked_fill(~visual.mask[:, None], IMPOSSIBLE).amax(-1).float().cpu()
            )
    before, after = np.concatenate(found, 1).transpose(0, 2, 3, 1)
    return before, after, torch.cat(peaks).T.numpy()


def _instance_weights(peaks: np.ndarray, truth: np.ndarray) -> tuple[float, ...]:
    """Rescaled, so that a class's best instance is as sure as its picture is to name the class."""
    of_score, *_, bias = FITTED.instance
    gain, shift = refitted((1, 0), of_score * peaks[None] + bias, truth)
    *weights, bias = (max(gain, _LEAST_GAIN) * weight for weight in FITTED.instance)
    return (*weights, bias + shift)


def _auc(weights: Sequence[float], cues: np.ndarray, truth: np.ndarray) -> float:
    return float(binary_auroc(torch.tensor(logistic(weights, cues)), torch.tensor(truth).long()))
