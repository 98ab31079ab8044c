"""Caption scores, by coco-caption's protocol and by that of ActivityNet Captions."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import product

import numpy as np
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from cvae_grounding.core.predictions import Predictions
from cvae_grounding.metrics import java
from cvae_grounding.metrics.caption_files import TimedCaption, TimedCaptions
from cvae_grounding.metrics.outcomes import ratio
from cvae_grounding.text.tokens import tokenize

log = logging.getLogger(__name__)

Corpus = tuple[java.Pair, ...]

_THRESHOLDS = (0.3, 0.5, 0.7, 0.9)
_MOST_CAPTIONS_PER_VIDEO = 1000
# The reference of a caption that overlaps no segment. The official evaluator draws a random word,
# which also matches nothing.
_NONSENSE = "qzxjvkwqzxjvkw"


def texts_of(generated: Predictions) -> dict[str, str]:
    return {name: sentences[0].text for name, sentences in generated.items() if sentences}


def score_corpus(
    captions: Mapping[str, str],
    references: Mapping[str, Sequence[str]],
    official: bool = False,
    spice: bool = False,
) -> dict[str, float]:
    """coco-caption: the ids that have a caption and references are scored as one corpus."""
    names = sorted(name for name in captions if references.get(name))
    corpus = tuple((captions[name], tuple(references[name])) for name in names)
    if len(corpus) == 1:
        log.warning(
            "CIDEr weighs words by how few pictures have them, so it needs several pictures, and "
            "is always 0 for one."
        )
    return _mean_scores([corpus], official, spice)


def score_timed(
    captions: TimedCaptions, references: TimedCaptions, official: bool = False, spice: bool = False
) -> dict[str, float]:
    """ActivityNet Captions: the mean over the references' videos and four overlap thresholds.

    A caption is paired with each reference that it overlaps in time, and a video's pairs are a
    corpus of their own.
    """
    corpora = []
    for video, least in product(sorted(references), _THRESHOLDS):
        pairs = []
        for caption in captions.get(video, ())[:_MOST_CAPTIONS_PER_VIDEO]:
            matches = [_ascii(r.text) for r in references[video] if _overlap(caption, r) >= least]
            pairs += [(_ascii(caption.text), (match,)) for match in matches or [_NONSENSE]]
        corpora.append(tuple(pairs))
    return _mean_scores(corpora, official, spice)


def _ascii(text: str) -> str:
    return re.sub(r"[^\x00-\x7f]", " ", text)


def _overlap(a: TimedCaption, b: TimedCaption) -> float:
    """Temporal IoU, as the official evaluator computes it."""
    shared = max(0, min(a.end, b.end) - max(a.start, b.start))
    covered = min(max(a.end, b.end) - min(a.start, b.start), a.end - a.start + b.end - b.start)
    return shared / (covered + 1e-8)


def _mean_scores(corpora: Sequence[Corpus], official: bool, spice: bool) -> dict[str, float]:
    """The mean of each score over the corpora, where an empty one scores 0."""
    if spice:
        java.require_spice()
    repeats = Counter(filter(None, corpora))
    texts = sorted(
        {text for corpus in repeats for one, others in corpus for text in (one, *others)}
    )
    try:
        ptb = java.ptb_tokenize(texts) if official else None
    except java.JavaError as error:
        ptb = None
        log.warning(
            f"No METEOR score: {error}. The other caption scores use a simpler tokeniser, and may "
            "differ a little from the official ones. Install Java to get both."
        )
    tokens = dict(zip(texts, ptb or (" ".join(tokenize(text)) for text in texts), strict=True))
    tokenized = [
        tuple((tokens[text], tuple(tokens[ref] for ref in refs)) for text, refs in corpus)
        for corpus in repeats
    ]

    bleus = [Bleu(4).compute_score(*_by_id(corpus), verbose=0)[0] for corpus in tokenized]
    scores = {f"bleu_{n + 1}": [bleu[n] for bleu in bleus] for n in range(4)}
    if ptb is not None:
        scores |= _from_java(java.meteor, tokenized)
    if official:
        scores["rouge_l"] = [Rouge().compute_score(*_by_id(corpus))[0] for corpus in tokenized]
    scores["cider"] = [_cider(corpus) for corpus in tokenized]
    if spice:
        scores |= _from_java(java.spice, tokenized)
    weights = list(repeats.values())
    return {name: ratio(float(np.dot(v, weights)), len(corpora)) for name, v in scores.items()}


def _by_id(corpus: Corpus) -> tuple[dict[int, list[str]], dict[int, list[str]]]:
    """References and candidates, as pycocoevalcap takes them."""
    references = {index: list(texts) for index, (_, texts) in enumerate(corpus)}
    return references, {index: [text] for index, (text, _) in enumerate(corpus)}


def _cider(corpus: Corpus) -> float:
    # pycocoevalcap's CIDEr raises if no reference has a word.
    has_words = any(any(references) for _, references in corpus)
    return Cider().compute_score(*_by_id(corpus))[0] if has_words else 0.0


def _from_java(
    score: Callable[[Sequence[Corpus]], list[float]], corpora: Sequence[Corpus]
) -> dict[str, list[float]]:
    """The scores under the function's name; none, with a warning, if Java fails."""
    try:
        return {score.__name__: score(corpora) if corpora else []}
    except java.JavaError as error:
        log.warning(f"No {score.__name__.upper()} score: {error}.")
        return {}
