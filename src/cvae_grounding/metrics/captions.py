"""Caption scores, by coco-caption's protocol and by that of ActivityNet Captions."""

import logging
import re
from collections.abc import Callable, Mapping, Sequence

from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from cvae_grounding.core.predictions import Predictions
from cvae_grounding.core.samples import Sample
from cvae_grounding.metrics import java
from cvae_grounding.metrics.caption_files import TimedCaption, TimedCaptions
from cvae_grounding.metrics.rule import Rule, Verdicts, ratio
from cvae_grounding.text.tokens import tokenize

log = logging.getLogger(__name__)

Corpus = tuple[java.Pair, ...]

_THRESHOLDS = (0.3, 0.5, 0.7, 0.9)
_MOST_CAPTIONS_PER_VIDEO = 1000
# The reference of a caption that overlaps no segment. The official scorer draws a random word,
# which also matches nothing.
_NONSENSE = "qzxjvkwqzxjvkw"
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
_BLEU = ("bleu_1", "bleu_2", "bleu_3", "bleu_4")


class Captions(Rule):
    """A verdict is the generated text. `score` takes those by sample id."""

    def __init__(self, score: Callable[[Mapping[str, str]], dict[str, float]]) -> None:
        self.score = score

    def judge(self, predictions: Predictions) -> Verdicts:
        return texts_of(predictions)

    def summarise(self, verdicts: Verdicts) -> dict[str, float]:
        return self.score(verdicts)


def texts_of(generated: Predictions) -> dict[str, str]:
    return {name: sentences[0].text for name, sentences in generated.items() if sentences}


def own_references(samples: Mapping[str, Sample]) -> dict[str, Sequence[str]]:
    """The captions of the samples that have any."""
    return {
        name: [" ".join(sentence.tokens) for sentence in sample.sentences]
        for name, sample in samples.items()
        if sample.sentences
    }


def score_corpus(
    captions: Mapping[str, str],
    references: Mapping[str, Sequence[str]],
    official: bool = False,
    spice: bool = False,
) -> dict[str, float]:
    """coco-caption: the ids that have a caption and references are scored as one corpus."""
    corpus = tuple(
        (captions[name], tuple(references[name]))
        for name in sorted(captions)
        if references.get(name)
    )
    if len(corpus) == 1:
        log.warning(
            "CIDEr weighs words by how few pictures have them, so it needs several pictures, and "
            "is always 0 for one."
        )
    return _mean_scores([corpus], official, spice)


def score_timed(
    captions: TimedCaptions,
    references: Sequence[TimedCaptions],
    official: bool = False,
    spice: bool = False,
) -> dict[str, float]:
    """ActivityNet Captions: the mean over the references' videos and four overlap thresholds.

    A caption is paired with each reference that it overlaps in time, and a video's pairs are a
    corpus of their own.
    """
    corpora = []
    for video in sorted({video for file in references for video in file}):
        true = [item for file in references for item in file.get(video, ())]
        overlaps = [
            (_ascii(caption), [(_overlap(caption, item), _ascii(item)) for item in true])
            for caption in captions.get(video, ())[:_MOST_CAPTIONS_PER_VIDEO]
        ]
        corpora += [
            tuple(
                (text, (match,))
                for text, others in overlaps
                for match in [other for share, other in others if share >= least] or [_NONSENSE]
            )
            for least in _THRESHOLDS
        ]
    return _mean_scores(corpora, official, spice)


def _ascii(caption: TimedCaption) -> str:
    return _NOT_ASCII.sub(" ", caption.text)


def _overlap(a: TimedCaption, b: TimedCaption) -> float:
    shared = max(0, min(a.end, b.end) - max(a.start, b.start))
    covered = min(max(a.end, b.end) - min(a.start, b.start), a.end - a.start + b.end - b.start)
    return shared / (covered + 1e-8)


def _mean_scores(corpora: Sequence[Corpus], official: bool, spice: bool) -> dict[str, float]:
    """The mean of each score over the corpora, where an empty one scores 0."""
    distinct = [corpus for corpus in dict.fromkeys(corpora) if corpus]
    texts = list(
        dict.fromkeys(t for corpus in distinct for text, refs in corpus for t in (text, *refs))
    )
    tokenized = _ptb_tokenize(texts) if official else None
    has_java = tokenized is not None
    if tokenized is None:
        tokenized = [" ".join(tokenize(text)) for text in texts]
    tokens = dict(zip(texts, tokenized, strict=True))
    ready = [
        tuple((tokens[text], tuple(tokens[ref] for ref in refs)) for text, refs in corpus)
        for corpus in distinct
    ]

    bleus = [Bleu(4).compute_score(*_by_id(corpus), verbose=0)[0] for corpus in ready]
    scores = {name: [bleu[n] for bleu in bleus] for n, name in enumerate(_BLEU)}
    if has_java:
        scores |= _from_java("meteor", java.meteor, ready)
    if official:
        scores["rouge_l"] = [Rouge().compute_score(*_by_id(corpus))[0] for corpus in ready]
    scores["cider"] = [_cider(corpus) for corpus in ready]
    if spice:
        scores |= _from_java("spice", java.spice, ready)

    index = {corpus: row for row, corpus in enumerate(distinct)}
    rows = [index[corpus] for corpus in corpora if corpus]
    return {
        name: ratio(float(sum(values[row] for row in rows)), len(corpora))
        for name, values in scores.items()
    }


def _by_id(corpus: Corpus) -> tuple[dict[int, list[str]], dict[int, list[str]]]:
    """References and candidates, as pycocoevalcap takes them."""
    return (
        {index: list(references) for index, (_, references) in enumerate(corpus)},
        {index: [text] for index, (text, _) in enumerate(corpus)},
    )


def _cider(corpus: Corpus) -> float:
    # pycocoevalcap's CIDEr raises if no reference has a word.
    has_words = any(any(references) for _, references in corpus)
    return Cider().compute_score(*_by_id(corpus))[0] if has_words else 0.0


def _ptb_tokenize(texts: Sequence[str]) -> list[str] | None:
    try:
        return java.ptb_tokenize(texts)
    except java.JavaError as error:
        log.warning(
            "No METEOR score: %s. The other caption scores use a simpler tokeniser, and may differ "
            "a little from the official ones. Install Java to get both.",
            error,
        )
        return None


def _from_java(
    name: str, score: Callable[[Sequence[Corpus]], list[float]], corpora: Sequence[Corpus]
) -> dict[str, list[float]]:
    try:
        return {name: score(corpora) if corpora else []}
    except java.JavaError as error:
        log.warning("No %s score: %s.", name.upper(), error)
        return {}
