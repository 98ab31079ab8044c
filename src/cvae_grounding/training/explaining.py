"""Single captions with all the distributions behind their boxes, which evaluation does not keep."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import torch

from cvae_grounding.core.batch import Batch, Visual
from cvae_grounding.core.predictions import GroundedSentence
from cvae_grounding.core.samples import Sentence
from cvae_grounding.grounding.phrases import PhrasePlacer, Placed
from cvae_grounding.grounding.sentences import place_words, word_scores, write_captions
from cvae_grounding.outputs.plotting.frames import Frames
from cvae_grounding.outputs.result import Result
from cvae_grounding.outputs.spelling import as_written, spelt
from cvae_grounding.training.module import GroundingModule


def explain(
    module: GroundingModule,
    batch: Batch,
    sentences: Sequence[Sentence] | None,
    pictures: Sequence[Frames],
    as_scored: bool = True,
) -> list[Result]:
    """Ground one caption in each picture of a batch.

    Args:
        sentences: The batch's captions, with the words to ground. With None, the model writes them.
        pictures: What to draw each on.
        as_scored: Give the boxes that evaluation scores. Otherwise tracks follow one thing, and the
            phrases that a caption comes with are grounded even by a model of single words.
    """
    assert module.schema is not None
    batch, network, rule = batch.to(module.device), module.network, module.grounding
    visual, timings = batch.visual, None if as_scored else [own.timing for own in pictures]
    with _evaluating(network):
        scene = network.encoder(visual)
        if sentences is None:
            vocabulary = module.schema.vocabulary
            alignments, by_picture = write_captions(network, scene, module.decoding, vocabulary)
            if rule.by == "phrase":
                by_picture = [[Sentence(sentence.tokens)] for (sentence,) in by_picture]
        else:
            alignments, by_picture = network(scene, batch.captions), [[s] for s in sentences]
        words = [[] if rule.by == "phrase" else own for own in by_picture]
        by_words = place_words(alignments, words, rule, visual, timings)
        phrases = [
            [s] if rule.by == "phrase" or (not as_scored and s.phrases is not None) else []
            for (s,) in by_picture
        ]
        by_phrases: Sequence[Sequence[Placed]] = [[] for _ in phrases]
        if any(phrases):
            fallback = word_scores(alignments, rule)
            by_phrases = module.phrase_placer()(phrases, visual, fallback, timings)
        log_probabilities = {
            "p": alignments.prior,
            "q": alignments.q,
            "posterior": alignments.true_posterior,
            "rule": rule(alignments),
        }
    probabilities = {  # each (B, T, M)
        name: alignments.captions.by_picture(rows.float().exp()).cpu().numpy()
        for name, rows in log_probabilities.items()
    }
    results = []
    for b, regions in enumerate(visual.mask.sum(1).tolist()):
        length = alignments.captions.counts[b] - 1  # without END
        own = {name: padded[b, :length, :regions] for name, padded in probabilities.items()}
        for placed in by_phrases[b]:
            _enter(placed, own["rule"])
        grounded = by_phrases[b][0].sentence if by_phrases[b] else by_words[b][0]
        results.append(_picture(by_picture[b][0], grounded, own, visual, b, pictures[b]))
    return results


def explain_without_network(
    placer: PhrasePlacer, visual: Visual, sentences: Sequence[Sentence], pictures: Sequence[Frames]
) -> list[Result]:
    """The same by the detector alone. The one distribution is `rule`, and is even but for nouns."""
    results, timings = [], [own.timing for own in pictures]
    for b, (placed,) in enumerate(placer([[own] for own in sentences], visual, None, timings)):
        regions = placed.scores.shape[1]
        rule = np.full((len(sentences[b].tokens), regions), 1 / regions, np.float32)
        _enter(placed, rule)
        results.append(
            _picture(sentences[b], placed.sentence, {"rule": rule}, visual, b, pictures[b])
        )
    return results


def _enter(placed: Placed, probabilities: np.ndarray) -> None:
    """Write each phrase's distribution into the row of its noun, unless the caption was cut."""
    for word, scores in zip(placed.sentence.words, placed.scores, strict=True):
        probabilities[word.position : word.position + 1] = np.exp(scores)


def _picture(
    sentence: Sentence,
    grounded: GroundedSentence,
    distributions: Mapping[str, np.ndarray],
    visual: Visual,
    b: int,
    pictures: Frames,
) -> Result:
    real, (width, height) = visual.mask[b], visual.sizes[b].int().tolist()
    return Result(
        tokens=grounded.tokens,
        words=spelt(sentence, grounded.words),
        size=(width, height),
        boxes=visual.boxes[b, real].cpu().numpy(),
        frames=visual.frames[b, real].cpu().numpy(),
        distributions=distributions,
        pictures=pictures,
        written=as_written(sentence),
    )


@contextmanager
def _evaluating(network: torch.nn.Module) -> Iterator[None]:
    """Lightning does not switch training mode back on, so a later `fit` needs it put back."""
    modes = [(part, part.training) for part in network.modules()]
    try:
        with torch.no_grad():
            network.eval()
            yield
    finally:
        for part, training in modes:
            part.training = training
