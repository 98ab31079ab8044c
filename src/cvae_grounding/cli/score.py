"""`cvae-ground score`: the official scores of result files, without a model or torch."""

import argparse
import json
import logging
from collections.abc import Collection, Sequence
from pathlib import Path

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.files import expecting, read_json
from cvae_grounding.core.predictions import Predictions
from cvae_grounding.core.samples import Sample
from cvae_grounding.data.formats import activitynet, flickr30k, youcook2
from cvae_grounding.metrics import caption_files as captions
from cvae_grounding.metrics import submissions
from cvae_grounding.metrics.box_accuracy import BoxAccuracy
from cvae_grounding.metrics.captions import score_corpus, score_timed
from cvae_grounding.metrics.detections import read_detections
from cvae_grounding.metrics.fractions import refuse_fractions, true_boxes
from cvae_grounding.metrics.generation import Generation
from cvae_grounding.metrics.java import require_spice
from cvae_grounding.metrics.localisation import Localisation
from cvae_grounding.metrics.rule import Counts, Rule
from cvae_grounding.metrics.table import format_per_class, format_scores

log = logging.getLogger(__name__)


def main(args: Sequence[str]) -> None:
    options = _parser().parse_args(args)
    tables: dict[str, Counts] = {}
    if options.benchmark == "captions":
        scores = _score_captions(options.reference, options.submission, options.spice)
    else:
        read = _read_youcook2 if options.benchmark == "youcook2" else _read_entities
        rule, predictions = read(options)
        boxes = [word.box for found in predictions.values() for s in found for word in s.words]
        refuse_fractions(boxes, f"{options.submission}: its boxes")
        verdicts = rule.judge(predictions)
        scores = rule.summarise(verdicts)
        if options.per_class:
            tables = rule.per_class(verdicts)
    if options.json:
        print(json.dumps({**scores, "per_class": tables} if tables else scores))
    else:
        print(f"{format_per_class(tables)}\n\n" if tables else "", format_scores(scores), sep="")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="cvae-ground score", description="Score result files, without a model."
    )
    benchmarks = parser.add_subparsers(dest="benchmark", required=True)
    for name, summary in {
        "flickr30k": "Flickr30k Entities: accuracy or F1, as the submission's eval_mode says",
        "activitynet": "ActivityNet Entities: accuracy or F1, as the submission's eval_mode says",
        "youcook2": "YouCook2-BB: box and query accuracy",
        "captions": "BLEU, METEOR, ROUGE-L and CIDEr, of files in COCO's or ActivityNet's format",
    }.items():
        add = benchmarks.add_parser(name, help=summary, description=summary).add_argument
        if name == "captions":
            add("--reference", type=Path, required=True, nargs="+", help="reference caption files")
            add("--spice", action="store_true", help="add SPICE, which needs Java and CoreNLP")
        else:
            if name == "youcook2":
                add("--root", type=Path, required=True, help="folder with annotations/ and split/")
            else:
                add("--reference", type=Path, required=True, help="the file with the true boxes")
                add("--splits", type=Path, required=True, help="the file of ids by split")
            add("--split", required=True, help="the name of the split to score")
            add("--lemmas", type=Path, help="JSON of word to lemma, or GVD's dictionary")
            add("--per_class", action="store_true", help="add hits and outcomes by class")
        add("--submission", type=Path, required=True, help="the result file to score")
        add("--json", action="store_true", help="print one JSON object of fractions")
    return parser


def _read_entities(options: argparse.Namespace) -> tuple[Rule, Predictions]:
    ids = flickr30k.read_split_ids(options.splits, options.split)
    lemmas = _read_lemmas(options.lemmas)
    segments = options.benchmark == "activitynet"
    if segments:
        classes, videos = activitynet.read_reference(options.reference)
        samples = {sample.id: sample for video in ids for sample in videos.get(video, ())}
    else:
        classes, images = flickr30k.read_reference(options.reference)
        samples = {name: images[name] for name in ids if name in images}
    if not samples:
        raise InputError(
            f"{options.reference}: it holds nothing of the split {options.split!r}. "
            "Name the reference file that covers this split."
        )
    boxed = [name for name, sample in samples.items() if _has_boxes(sample)]
    if not boxed:
        raise _no_boxes(options.reference, options.split)
    refuse_fractions(true_boxes(samples.values()), f"{options.reference}: its boxes")
    if segments:
        mode, predictions = submissions.read_segments(options.submission)
    else:
        mode, predictions = submissions.read_pictures(options.submission, samples)
    _state_coverage(options.submission, predictions, boxed, "annotated samples", "count as misses")
    if mode == "GT":
        return Localisation(samples), predictions
    _state_unknown_classes(options.submission, predictions, classes)
    return Generation(samples, lemmas, segments), predictions


def _read_youcook2(options: argparse.Namespace) -> tuple[Rule, Predictions]:
    rule = BoxAccuracy.from_root(options.root, options.split, _read_lemmas(options.lemmas))
    if not rule.has_boxes:
        raise _no_boxes(youcook2.box_path(options.root, options.split), options.split)
    predictions = read_detections(options.submission, rule.frames)
    boxed = [name for name, true in rule.true.items() if true]
    fate = "count as missed boxes, unless they come after the last detection"
    _state_coverage(options.submission, predictions, boxed, "annotated segments", fate)
    _state_unknown_classes(options.submission, predictions, rule.classes)
    return rule, predictions


def _score_captions(paths: Sequence[Path], submission: Path, spice: bool) -> dict[str, float]:
    if spice:
        require_spice()
    if not captions.is_coco_results(submission):
        timed = captions.read_timed_results(submission)
        files = [captions.read_timed_references(path) for path in paths]
        videos = {video for file in files for video in file}
        _state_coverage(submission, timed, videos, "videos of the references", "score 0")
        return score_timed(timed, files, official=True, spice=spice)
    texts = captions.read_coco_results(submission)
    references: dict[str, list[str]] = {}
    for path in paths:
        for name, found in captions.read_coco_references(path).items():
            references.setdefault(name, []).extend(found)
    if unknown := [name for name in texts if name not in references]:
        raise InputError(
            f"{submission}: {len(unknown)} of its images, such as {unknown[0]}, have no reference "
            "caption. Name the reference file that covers them."
        )
    references = {name: found for name, found in references.items() if found}
    _state_coverage(submission, texts, references, "images of the references", "are left out")
    return score_corpus(texts, references, official=True, spice=spice)


def _read_lemmas(path: Path | None) -> dict[str, str] | None:
    if path is None:
        return None
    with expecting(path, "a table from word to lemma"):
        data = read_json(path)
        table = data["wtol"] if isinstance(data.get("wtol"), dict) else data
        if not all(isinstance(lemma, str) for lemma in table.values()):
            raise TypeError("each lemma must be a string")
        return table


def _has_boxes(sample: Sample) -> bool:
    return any(mention.boxes for sentence in sample.sentences for mention in sentence.mentions)


def _no_boxes(path: Path, split: str) -> InputError:
    cause = "it has no true boxes" if path.exists() else "no such file, and so no true boxes"
    return InputError(
        f"{path}: {cause} for the split {split!r}, so there is no score. "
        "Score a split whose boxes are published, such as the validation split."
    )


def _state_coverage(
    path: Path, submitted: Collection[str], wanted: Collection[str], what: str, fate: str
) -> None:
    missing = sum(name not in submitted for name in wanted)
    if missing == len(wanted):
        raise InputError(
            f"{path}: it has results for none of the {len(wanted)} {what}. "
            "Check that it was made for this split."
        )
    if missing:
        log.warning("%s lacks %d of the %d %s; they %s.", path, missing, len(wanted), what, fate)


def _state_unknown_classes(path: Path, predictions: Predictions, classes: Sequence[str]) -> None:
    used = {word.label for found in predictions.values() for s in found for word in s.words}
    if unknown := sorted(used.difference(classes)):
        log.warning(
            "%s names classes that the reference lacks, such as %s (%d in all). They cannot hit: "
            "names must match exactly, in case too.",
            path,
            ", ".join(map(repr, unknown[:3])),
            len(unknown),
        )
