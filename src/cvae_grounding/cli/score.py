"""`cvae-ground score`: the official scores of result files, without a model or torch."""

import logging
from collections.abc import Collection, Mapping
from json import dumps
from pathlib import Path

from cvae_grounding.cli.verbs import Verb
from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.files import expecting, read_json
from cvae_grounding.core.predictions import Predictions
from cvae_grounding.data.formats import activitynet, flickr30k
from cvae_grounding.metrics import caption_files
from cvae_grounding.metrics.activitynet import ActivityNetScorer
from cvae_grounding.metrics.captions import score_corpus, score_timed
from cvae_grounding.metrics.flickr30k import Flickr30kScorer
from cvae_grounding.metrics.fractions import refuse_fractions, true_boxes
from cvae_grounding.metrics.outcomes import Counts
from cvae_grounding.metrics.table import format_per_class, format_scores
from cvae_grounding.metrics.youcook2 import YouCook2Scorer

log = logging.getLogger(__name__)


def _entities(video: bool) -> Verb:
    def verb(
        *,
        reference: Path,
        splits: Path,
        split: str,
        submission: Path,
        lemmas: Path | None = None,
        per_class: bool = False,
        json: bool = False,
    ) -> str:
        """Accuracy or F1 of boxes, as the submission's eval_mode says.

        Args:
            reference: The file with the true boxes.
            splits: The file of ids by split.
            split: The name of the split to score.
            submission: The result file to score.
            lemmas: JSON of word to lemma, or GVD's dictionary.
            per_class: Add the hits of each class.
            json: Print one JSON object of fractions.
        """
        ids = flickr30k.read_split_ids(splits, split)
        if video:
            classes, videos = activitynet.read_reference(reference)
            samples = [sample for name in ids for sample in videos.get(name, ())]
        else:
            classes, images = flickr30k.read_reference(reference)
            samples = [images[name] for name in ids if name in images]
        if not samples:
            raise InputError(
                f"{reference}: it holds nothing of the split {split!r}. "
                "Name the reference file that covers this split."
            )
        if not (boxed := {sample.id for sample in samples if true_boxes([sample])}):
            raise _no_boxes(reference, split)
        refuse_fractions(true_boxes(samples), f"{reference}: its boxes")
        scorer = (ActivityNetScorer if video else Flickr30kScorer)(samples, _read_lemmas(lemmas))
        mode, found = scorer.read(submission)
        _check_coverage(submission, found, boxed, "annotated samples", "count as misses")
        _check_words(submission, found, classes if mode == "gen" else None)
        if mode == "GT":
            scores, counts = scorer.score_given(found), {"accuracy": scorer.per_class(found)}
        else:
            f1 = scorer.f1(found)
            scores, counts = f1.scores(), f1.per_class()
        return _report(scores, counts if per_class else {}, json)

    return verb


def _youcook2(
    *,
    root: Path,
    split: str,
    submission: Path,
    lemmas: Path | None = None,
    per_class: bool = False,
    json: bool = False,
) -> str:
    """Box and query accuracy on YouCook2-BB.

    Args:
        root: The folder with annotations/ and split/.
        split: The name of the split to score.
        submission: NAFAE's four lists, pickled or as JSON.
        lemmas: JSON of word to lemma, or GVD's dictionary.
        per_class: Add the hits of each class.
        json: Print one JSON object of fractions.
    """
    scorer = YouCook2Scorer.from_root(root, split, (), _read_lemmas(lemmas))
    if not (boxed := [name for name, true in scorer.true.items() if true]):
        raise _no_boxes(scorer.annotations.box_file, split)
    found = scorer.annotations.read_detections(submission)
    fate = "count as missed boxes, unless they come after the last detection"
    _check_coverage(submission, found, boxed, "annotated segments", fate)
    _check_words(submission, found, scorer.annotations.classes)
    return _report(scorer.score_given(found), scorer.counts(found) if per_class else {}, json)


def _captions(
    *, reference: list[Path], submission: Path, spice: bool = False, json: bool = False
) -> str:
    """BLEU, METEOR, ROUGE-L and CIDEr, of files in COCO's or ActivityNet's format.

    Args:
        reference: The files of reference captions.
        submission: The result file to score.
        spice: Add SPICE, which needs Java and CoreNLP.
        json: Print one JSON object of fractions.
    """
    if not isinstance(read_json(submission), list):
        timed = caption_files.read_timed_results(submission)
        videos = caption_files.read_timed_references(*reference)
        _check_coverage(submission, timed, videos, "videos of the references", "score 0")
        return _report(score_timed(timed, videos, official=True, spice=spice), {}, json)
    texts, images = caption_files.read_coco_results(submission), dict[str, list[str]]()
    for path in reference:
        for name, captions in caption_files.read_coco_references(path).items():
            images.setdefault(name, []).extend(captions)
    if unknown := [name for name in texts if name not in images]:
        raise InputError(
            f"{submission}: {len(unknown)} of its images, such as {unknown[0]}, have no reference "
            "caption. Name the reference file that covers them."
        )
    captioned = [name for name, captions in images.items() if captions]
    _check_coverage(submission, texts, captioned, "images of the references", "are left out")
    return _report(score_corpus(texts, images, official=True, spice=spice), {}, json)


score = {
    "flickr30k": _entities(video=False),
    "activitynet": _entities(video=True),
    "youcook2": _youcook2,
    "captions": _captions,
}


def _report(scores: Mapping[str, float], counts: Mapping[str, Counts], as_json: bool) -> str:
    if as_json:
        return dumps({**scores, "per_class": counts} if counts else scores)
    return (f"{format_per_class(counts)}\n\n" if counts else "") + format_scores(scores)


def _read_lemmas(path: Path | None) -> dict[str, str] | None:
    if path is None:
        return None
    with expecting(path, "a table from word to lemma"):
        data = read_json(path)
        table = data["wtol"] if isinstance(data.get("wtol"), dict) else data
        if not all(isinstance(lemma, str) for lemma in table.values()):
            raise TypeError("each lemma must be a string")
        return table


def _no_boxes(path: Path, split: str) -> InputError:
    cause = "it has no true boxes" if path.exists() else "no such file, and so no true boxes"
    return InputError(
        f"{path}: {cause} for the split {split!r}, so there is no score. "
        "Score a split whose boxes are published, such as the validation split."
    )


def _check_coverage(
    path: Path, submitted: Collection[str], wanted: Collection[str], what: str, fate: str
) -> None:
    """Warn of the `wanted` ids that a submission lacks, and refuse it if it lacks all."""
    missing = sum(name not in submitted for name in wanted)
    if missing == len(wanted):
        raise InputError(
            f"{path}: it has results for none of the {len(wanted)} {what}. "
            "Check that it was made for this split."
        )
    if missing:
        log.warning(f"{path} lacks {missing} of the {len(wanted)} {what}; they {fate}.")


def _check_words(path: Path, predictions: Predictions, classes: Collection[str] | None) -> None:
    """Refuse boxes that are fractions, and warn of labels outside `classes`, if those matter."""
    words = [word for sentences in predictions.values() for s in sentences for word in s.words]
    refuse_fractions([word.box for word in words], f"{path}: its boxes")
    if classes is not None and (unknown := sorted({word.label for word in words} - set(classes))):
        log.warning(
            f"{path} names classes that the reference lacks, such as {unknown[0]!r} "
            f"({len(unknown)} in all). They cannot hit: names must match exactly, in case too."
        )
