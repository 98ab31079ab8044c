"""`make calibration`: refit the constants of confidence on val, and measure those in the code.

It needs the runs of `make photos`. The constants that it prints go into `grounding/confidence.py`.
"""

import argparse
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import torch
from torchmetrics.functional.classification import binary_auroc

import cvae_grounding as cg
from benchmarks.results import markdown, rewrite
from cvae_grounding.data.formats.own.samples import read_captions
from cvae_grounding.grounding import confidence
from cvae_grounding.grounding.confidence import Calibration, Cues, estimate
from cvae_grounding.grounding.grounder import ground_prepared
from cvae_grounding.grounding.sources import Prepared
from cvae_grounding.metrics.boxes import HIT_ABOVE, as_array, iou
from cvae_grounding.metrics.confidence import calibration_error
from cvae_grounding.outputs.plotting.frames import Frames

TRAINED = (1500,)  # the runs of `make photos`
FOREIGN_CAPTIONS = 2  # each photo is also given so many captions of another
ABSENT_WEIGHT = 2.0  # of another photo's noun, where a boxed phrase has 1
CONFIDENT = 0.7


class Trial(NamedTuple):
    """A model's cues for every phrase, and masks that say what kind of phrase each is."""

    cues: Cues
    own: np.ndarray  # of the photo's own captions
    boxed: np.ndarray  # and with a true box
    right: np.ndarray  # and placed rightly
    absent: np.ndarray  # of another photo's caption, with a noun that the photo's own lack


def run(model: cg.Grounder, store: cg.FeatureStore, photos: Sequence[cg.Sample]) -> Trial:
    rng, kinds = random.Random(0), []
    with patch.object(confidence, "estimate", wraps=estimate) as spy:
        for photo in photos:
            features = Prepared(store.read(photo.id).resized(photo.size), Frames())
            others = rng.choice(photos).sentences[:FOREIGN_CAPTIONS]
            asked = [*photo.sentences, *(cg.Sentence(s.tokens, text=s.text) for s in others)]
            results = ground_prepared(model, [(features, sentence) for sentence in asked])
            kinds += _kinds(photo, results)
    parts = zip(*(call.args[0] for call in spy.call_args_list), strict=True)
    cues = Cues(*(np.array(part).T for part in parts))
    return Trial(cues, *np.array(kinds).T)


def _kinds(photo: cg.Sample, results: Sequence[cg.Result]) -> Iterator[tuple[bool, ...]]:
    own, foreign = results[: len(photo.sentences)], results[len(photo.sentences) :]
    named = {name for r in own for name in (*r.tokens, *(word.label for word in r.words))}
    for sentence, result in zip(photo.sentences, own, strict=True):
        for phrase, word in zip(sentence.phrases, result.words, strict=True):
            overlaps = iou(as_array(phrase.boxes), np.array(word.box))
            yield True, bool(phrase.boxes), bool((overlaps >= HIT_ABOVE).any()), False
    for result in foreign:
        for word in result.words:
            yield False, False, False, named.isdisjoint([word.label, result.tokens[word.position]])


def fit(trials: Sequence[Trial]) -> Calibration:
    """Each part by maximum likelihood, given those before it."""
    parts = zip(*(trial.cues for trial in trials), strict=True)
    cues = Cues(*(np.concatenate(part, -1) for part in parts))
    own, boxed, right, absent = (np.concatenate([t[n] for t in trials]) for n in range(1, 5))
    usual = cues.is_read & cues.is_tangible
    presence = _fit_logistic(cues.of_presence, boxed, usual * (boxed + ABSENT_WEIGHT * absent))
    present = confidence.logistic(presence, cues.of_presence)
    place = _fit_logistic(cues.of_place, right, usual & boxed, ceiling=present)
    fitted = Calibration(presence, place, unread=1, intangible=1)
    for name, chosen in (
        ("unread", boxed & cues.is_tangible & ~cues.is_read),
        ("intangible", own & ~cues.is_tangible),
    ):
        share = right[chosen].sum() / estimate(cues, fitted)[chosen].sum()
        fitted = fitted._replace(**{name: round(min(float(share), 1), 2)})
    return fitted


def _fit_logistic(
    cues: np.ndarray, targets: np.ndarray, weights: np.ndarray, ceiling: np.ndarray | float = 1.0
) -> tuple[float, ...]:
    """The weights and bias with which `ceiling · sigmoid(weights @ cues + bias)` fits best."""
    x, y, w, top = (torch.tensor(v, dtype=torch.float64) for v in (cues, targets, weights, ceiling))
    theta = torch.zeros(len(cues) + 1, dtype=torch.float64, requires_grad=True)
    optimiser = torch.optim.LBFGS([theta], max_iter=500, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        chances = top * (theta[:-1] @ x + theta[-1]).sigmoid()
        value = torch.nn.functional.binary_cross_entropy(chances, y, w)
        value.backward()
        return value

    optimiser.step(loss)
    return tuple(round(value, 2) for value in theta.tolist())


def measure(trial: Trial, calibration: Calibration = confidence.FITTED) -> list[str]:
    chances = estimate(trial.cues, calibration)
    kept = trial.boxed & (chances >= CONFIDENT)
    return [
        f"{trial.right[kept].mean():.1%}",
        f"{kept.sum() / trial.boxed.sum():.1%}",
        f"{calibration_error(chances[trial.boxed], trial.right[trial.boxed]):.3f}",
        *(f"{auc(chances[mask], chances[trial.absent]):.3f}" for mask in (trial.boxed, trial.own)),
    ]


def nouns_alone(model: cg.Grounder, store: cg.FeatureStore, photos: Sequence[cg.Sample]) -> float:
    """The AUC of each photo's boxed nouns against as many that only other photos' captions have.

    Each is asked for by itself. Others' nouns are drawn evenly from those boxed anywhere.
    """
    rng, own, absent = random.Random(0), [], []
    nouns = {
        photo.id: {s.tokens[p.end - 1] for s in photo.sentences for p in s.phrases if p.boxes}
        for photo in photos
    }
    everywhere = set().union(*nouns.values())
    for photo in filter(lambda photo: nouns[photo.id], photos):
        unnamed = everywhere.difference(*(sentence.tokens for sentence in photo.sentences))
        count = len(nouns[photo.id])
        asked = [*sorted(nouns[photo.id]), *rng.sample(sorted(unnamed), count)]
        spans = [[(0, len(noun))] for noun in asked]
        results = model.ground(store.read(photo.id), asked, spans=spans)
        own += [result.words[0].confidence for result in results[:count]]
        absent += [result.words[0].confidence for result in results[count:]]
    return auc(np.array(own), np.array(absent))


def auc(higher: np.ndarray, lower: np.ndarray) -> float:
    labels = torch.arange(len(higher) + len(lower)) < len(higher)
    return float(binary_auroc(torch.tensor(np.r_[higher, lower]), labels))


def read_splits(runs: Path) -> Mapping[str, list[cg.Sample]]:
    file = read_captions(runs / "1500.jsonl")
    return {
        split: [photo for photo in file.samples if file.splits[photo.id] == split]
        for split in ("val", "test")
    }


def systems(root: Path, runs: Path) -> dict[str, tuple[Callable[[], cg.Grounder], Path]]:
    """By name, how to make each model, and its store."""
    store, ready_made = runs / "features.h5", root / "features.h5"
    found = {"`--untrained`": (lambda: cg.untrained(store, "cpu"), store)}
    for photos in TRAINED:
        (path,) = (runs / str(photos)).glob("*/checkpoints/last.ckpt")
        found[f"Trained on {photos:,}"] = (lambda path=path: cg.load(path, "cpu"), store)
    found["`--untrained`, ready-made store"] = (lambda: cg.untrained(ready_made, "cpu"), ready_made)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, required=True, help="the Flickr8k-Entities folder")
    parser.add_argument("--runs", type=Path, default=Path("runs/photos"))
    options = parser.parse_args()
    splits, rows, on_val = read_splits(options.runs), [], []
    for name, (make, path) in systems(options.root, options.runs).items():
        model, store = make(), cg.FeatureStore(path)
        for split, photos in splits.items():
            trial = run(model, store, photos)
            on_val += [trial] if split == "val" else []
            rows.append([name, split, *measure(trial), f"{nouns_alone(model, store, photos):.3f}"])
            print(*rows[-1], flush=True)
    header = ["Model", "Split", "Precision", "Coverage", "Calibration error"]
    rewrite("confidence", markdown([*header, "AUC, boxed", "AUC, all", "AUC, nouns alone"], rows))
    print(f"Fitted on val: {fit(on_val)}\nIn the code:   {confidence.FITTED}")


if __name__ == "__main__":
    main()
