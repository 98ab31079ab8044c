"""The one road from a caption to its boxes, for validation, testing and prediction alike.

    caption → phrases → q's scores → assign or link → boxes and members → confidence → Result

`read` takes the first two steps, for a batch and on the network's device. `place` takes the next
three, a caption at a time. `results` takes them all.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from cvae_grounding.core.batch import NO_CLASS, NO_TERM, Visual
from cvae_grounding.core.predictions import GroundedSentence, GroundedWord
from cvae_grounding.core.samples import Sentence
from cvae_grounding.core.timing import Timing
from cvae_grounding.data.lexicon import Lexicon, PhrasesByCaption
from cvae_grounding.data.schema import Schema
from cvae_grounding.features.extraction.siglip_text import siglip_text
from cvae_grounding.grounding.confidence import (
    FITTED,
    Calibration,
    Logits,
    Rater,
    is_calibrated,
    logistic,
)
from cvae_grounding.grounding.placer import Placer
from cvae_grounding.grounding.sentence import place_phrases, shortlist
from cvae_grounding.model.decoding import Decoding
from cvae_grounding.model.encoder import Scene
from cvae_grounding.model.grounding import Grounding
from cvae_grounding.model.network import Alignments, Network, evaluating
from cvae_grounding.model.posterior import PhraseScores
from cvae_grounding.model.regions import IMPOSSIBLE, normalise, padded
from cvae_grounding.outputs.plotting.frames import Frames
from cvae_grounding.outputs.result import Result
from cvae_grounding.outputs.spelling import as_written, spelt
from cvae_grounding.text.phrases import Phrase

_DISTRIBUTIONS = {"p": "prior", "q": "q", "posterior": "true_posterior"}  # in `Alignments`


class AlignedBatch(NamedTuple):
    """A batch's captions and their phrases, by picture, and what the network makes of them."""

    visual: Visual
    sentences: Sequence[Sequence[Sentence]]
    phrases: Sequence[PhrasesByCaption]
    alignments: Alignments


class Placed(NamedTuple):
    """A grounded caption.

    Attributes:
        scores: For each of its words, the (M,) log-probabilities behind the box.
        again: For each, the tracks of its further appearances.
    """

    sentence: GroundedSentence
    scores: np.ndarray
    again: Sequence[Sequence[GroundedWord]]


@dataclass(frozen=True)
class Pipeline:
    """A network with all that it takes to ground and write captions.

    Attributes:
        min_score: Regions whose detector score is this or less are to be dropped beforehand.
        calibration: Of confidence.
    """

    network: Network
    schema: Schema
    grounding: Grounding
    decoding: Decoding = Decoding()
    min_score: float | None = None
    calibration: Calibration = FITTED

    @cached_property
    def lexicon(self) -> Lexicon:
        return Lexicon(self.schema, self.grounding.by == "phrase")

    @property
    def has_captioner(self) -> bool:
        return not self.schema.vocabulary.is_empty

    def encode(self, visual: Visual) -> Scene:
        """On the network's device."""
        return self.network.encoder(visual.map(lambda x: x.to(self.network.word_classes.device)))

    def write(self, scene: Scene) -> list[list[Sentence]]:
        """Generate a caption for each picture: of the beams, the one that is best borne out."""
        decoding, layout, decode = self.decoding, self.schema.layout, self.schema.vocabulary.decode
        words, likelihoods = decoding.candidates(self.network, scene)
        beams = [
            [self.lexicon.unannotated(Sentence(decode(ids))) for ids in picture]
            for picture in words.tolist()
        ]
        scores = _to_numpy(likelihoods)
        if decoding.presence_weight and self.lexicon.has_detector and is_calibrated(layout):
            scores -= decoding.presence_weight * self.absence(scene, beams)
        if decoding.match_weight and self.network.head.match:
            read = siglip_text(layout.extractor, words.device)
            texts = read([" ".join(beam.tokens) for picture in beams for beam in picture])
            whole = scene.visual.global_appearance
            assert whole is not None
            match = texts.unflatten(0, scores.shape).numpy() @ _to_numpy(whole)[..., None]
            scores += decoding.match_weight * match[..., 0]
        return [[picture[best]] for picture, best in zip(beams, scores.argmax(1), strict=True)]

    def absence(self, scene: Scene, captions: Sequence[Sequence[Sentence]]) -> np.ndarray:
        """(B, N) how many of each caption's phrases can be expected not to be in its picture."""
        aligned = self.read(scene.visual, scene, captions)
        cues = iter(self.presence_cues(aligned, self.grounding))
        chance = partial(logistic, self.calibration.presence)
        return np.array(
            [
                [sum((1 - chance(next(cues))) * p.is_tangible for p in own) for own in picture]
                for picture in aligned.phrases
            ]
        )

    def read(
        self,
        visual: Visual,
        scene: Scene,
        sentences: Sequence[Sequence[Sentence]],
        max_length: int | None = None,
        phrases: Sequence[PhrasesByCaption] | None = None,
    ) -> AlignedBatch:
        """Find the captions' phrases, unless they are given, and hand them to the network."""
        if phrases is None:
            phrases = [[self.lexicon.phrases(s, max_length) for s in each] for each in sentences]
        captions = self.lexicon.collate(sentences, phrases, max_length)
        captions = captions.map(lambda tensor: tensor.to(visual.mask.device))
        return AlignedBatch(visual, sentences, phrases, self.network(scene, captions))

    def place(
        self,
        aligned: AlignedBatch,
        baseline: Grounding | None = None,
        timings: Sequence[Timing | None] | None = None,
        jointly: bool | None = None,
    ) -> list[list[Placed]]:
        """Give every phrase its box and its confidence.

        Args:
            baseline: Place by this rule in place of the model's own, and skip the confidence.
            timings: Each segment's, if a phrase is to follow one thing through it. Without them
                each frame is taken apart, as in the paper's protocol.
            jointly: Whether a caption's phrases take their regions together. The default is that
                noun phrases do, and class words do not.
        """
        visual, layout, rule = aligned.visual, self.schema.layout, baseline or self.grounding
        jointly = self.lexicon.by_phrase if jointly is None else jointly
        scores = self.scores(aligned.alignments, rule)
        totals, shifts = _to_numpy(scores.total), None
        if scores.shifts is not None and scores.shifts.any():
            shifts = _to_numpy(scores.shifts)
        # Only confidence and linking read these.
        logits: Sequence[Logits | None] = [None] * len(totals)
        if timings or not baseline:
            logits = self._logits(aligned, scores, bool(timings) and bool(visual.frames.any()))
        calibration = self.calibration if is_calibrated(layout) else None
        boxes, frames = visual.boxes.cpu().numpy(), visual.frames.cpu().numpy()
        sizes, indices, pictures = visual.sizes.tolist(), iter(range(len(totals))), []
        for b, count in enumerate(visual.mask.sum(1).tolist()):
            timing = timings[b] if timings else None
            video = layout.video or timing is not None or bool(frames[b].any())
            linked, captions = bool(timings) and video, []
            for sentence, phrases in zip(aligned.sentences[b], aligned.phrases[b], strict=True):
                own = list(islice(indices, len(phrases)))
                rows, kept = totals[own, :count].astype(float), np.arange(count)
                found: list[list[GroundedWord]] = []
                if phrases:
                    if self.lexicon.by_phrase:  # what follows takes a time quadratic in the regions
                        kept = shortlist(rows, frames[b, :count])
                    placer = Placer(boxes[b, kept], frames[b, kept], rule, video, timing)
                    adjusted = [
                        placer if shifts is None else placer.moved(shifts[n, kept], sizes[b])
                        for n in own
                    ]
                    known = [(read := logits[n]) and read.at(kept) for n in own]
                    rate = None if baseline else Rater(placer, calibration)
                    found, chosen = place_phrases(
                        placer, adjusted, phrases, rows[:, kept], known, jointly, linked, rate
                    )
                    rows[:], rows[:, kept] = IMPOSSIBLE, chosen
                words, again = [own[0] for own in found], [own[1:] for own in found]
                if self.lexicon.by_phrase:
                    words = self._labelled(sentence, phrases, words)
                grounded = GroundedSentence(sentence.tokens, tuple(words))
                captions.append(Placed(grounded, rows, again))
            pictures.append(captions)
        return pictures

    def presence_cues(self, aligned: AlignedBatch, rule: Grounding) -> np.ndarray:
        """(P, ·) those of each phrase, without placing it; 0 if nothing is known of its noun."""
        queries = aligned.alignments.captions.queries
        scores = self.scores(aligned.alignments, rule)
        assert queries is not None
        totals = _to_numpy(normalise(scores.total, aligned.visual.mask[queries.owner]))
        nothing = Logits.nothing(totals.shape[1])
        pairs = zip(self._logits(aligned, scores), totals, strict=True)
        return np.array([(logits or nothing).presence_cues(total) for logits, total in pairs])

    def plainness(self, aligned: AlignedBatch) -> np.ndarray:
        """(P, M) how plainly each region shows each phrase's thing, without placing it."""
        scores = self.scores(aligned.alignments, self.grounding)
        pairs = zip(self._logits(aligned, scores), _to_numpy(scores.total), strict=True)
        return np.array(
            [row if own is None else own.plainness(self.calibration) for own, row in pairs]
        )

    def results(
        self,
        visual: Visual,
        sentences: Sequence[Sentence] | None,
        pictures: Sequence[Frames],
        linked: bool = True,
        counts: Sequence[int] | None = None,
        explain: bool = True,
    ) -> list[Result]:
        """Ground the captions of a batch, picture by picture.

        Args:
            sentences: With None, the model writes one for each picture.
            pictures: What to draw each picture's results on.
            linked: Whether a phrase follows one thing through a video.
            counts: How many of the sentences each picture has. The default is one.
            explain: Add the captioner's distributions, which take a run of its LSTM.
        """
        with evaluating(self.network):
            visual, remaining = (scene := self.encode(visual)).visual, iter(sentences or ())
            captions = [list(islice(remaining, n)) for n in counts or [1] * len(pictures)]
            captions = self.write(scene) if sentences is None else captions
            aligned = self.read(visual, scene, captions)
            timings = [frames.timing for frames in pictures] if linked else None
            placed = self.place(aligned, timings=timings)
            distributions = self._distributions(aligned.alignments, explain)
        results = []
        for b, real in enumerate(visual.mask):
            (width, height), first = visual.sizes[b].int().tolist(), 0
            boxes, frames = (part[b, real].cpu().numpy() for part in (visual.boxes, visual.frames))
            for sentence, found in zip(captions[b], placed[b], strict=True):
                shape = b, slice(first, first + len(sentence.tokens)), slice(len(boxes))
                first += len(sentence.tokens) + 1  # a caption ends with END
                by_token = {name: padded[shape] for name, padded in distributions.items()}
                for word, scores in zip(found.sentence.words, found.scores, strict=True):
                    by_token["rule"][word.position] = np.exp(scores)
                result = Result(
                    tokens=sentence.tokens,
                    words=spelt(sentence, found.sentence.words, found.again),
                    size=(width, height),
                    boxes=boxes,
                    frames=frames,
                    distributions=by_token,
                    pictures=pictures[b].unopened(),
                    written=as_written(sentence),
                )
                results.append(result)
        return results

    def _source(self, rule: Grounding) -> str:
        """A q that learnt class words knows less of other phrases than the text encoder does."""
        if rule.by != "phrase":
            return rule.by
        return "detector" if self.lexicon.reads_text and not self.schema.by_phrase else "q"

    def scores(self, alignments: Alignments, rule: Grounding) -> PhraseScores:
        """Each phrase's by itself, from the source that `rule` names."""
        captions, source = alignments.captions, self._source(rule)
        assert captions.queries is not None
        if source == "q":
            scores = alignments.q_of_phrases
        elif source == "detector":
            scores = PhraseScores.of(alignments.detector_logit(captions.queries.rows))
        else:
            of_words = getattr(alignments, _DISTRIBUTIONS[source])
            scores = PhraseScores.of(alignments.of_phrases(of_words))
        if rule.class_weight:
            class_logit = rule.class_weight * alignments.of_phrases(alignments.class_logit, 0)
            return scores._replace(total=scores.total + class_logit)
        return scores

    def _logits(
        self, aligned: AlignedBatch, scores: PhraseScores, for_tracks: bool = False
    ) -> list[Logits | None]:
        """For each phrase; None if the detector cannot read it, and its noun was not learnt."""
        alignments, queries = aligned.alignments, aligned.alignments.captions.queries
        assert queries is not None
        if not self.lexicon.has_detector or not len(queries.rows):
            return [None] * len(queries.rows)
        rows, is_read = queries.rows, queries.rows.any(1, keepdim=True)
        flat = [phrase for picture in aligned.phrases for caption in picture for phrase in caption]
        nouns = self.lexicon.noun_rows(flat)
        everyday = alignments.detector_logit(_like(rows, self.lexicon.everyday_row))
        real = aligned.visual.mask[queries.owner]
        usual = (everyday * real).sum(1, keepdim=True) / real.sum(1, keepdim=True)
        phrase, noun = (
            alignments.detector_logit(of_kind).where(is_read, usual) + scores.look
            for of_kind in (rows, rows if nouns is None else _like(rows, nouns))
        )
        is_known = is_read[:, 0] | (queries.terms[:, 0] != NO_TERM) & scores.look.any(1)
        distinct = torch.zeros_like(phrase)
        if for_tracks and self.lexicon.reads_text:
            alike = _like(rows, self.lexicon.alike_rows(flat))
            distinct = alignments.detector_logit(rows - alike)
        parts = phrase, noun, everyday, scores.evidence, scores.context, distinct
        stacked = _to_numpy(torch.stack(parts, 1))
        pairs = zip(stacked, is_known.tolist(), strict=True)
        return [Logits(*logits) if known else None for logits, known in pairs]

    def _labelled(
        self, sentence: Sentence, phrases: Sequence[Phrase], words: Sequence[GroundedWord]
    ) -> list[GroundedWord]:
        """Give the noun of each phrase its extent, and its class if it has one."""
        vocabulary, labelled = self.schema.vocabulary, []
        classes = vocabulary.classes_of(sentence.tokens)
        mentions = {mention.position: mention for mention in sentence.mentions}
        for phrase, word in zip(phrases, words, strict=True):
            position, label = word.position, word.label
            if mention := mentions.get(phrase.end - 1):  # it is scored at its phrase's last word
                position, label = mention.position, mention.label
            elif classes[position] != NO_CLASS:
                label = vocabulary.classes[classes[position]]
            extent = phrase.start, phrase.end
            labelled.append(replace(word, position=position, label=label, extent=extent))
        return labelled

    def _distributions(self, alignments: Alignments, explain: bool) -> dict[str, np.ndarray]:
        """By name, (B, T, M) probabilities. `rule` is yet to get the rows of the grounded words."""
        names = _DISTRIBUTIONS if self.has_captioner and explain else {}
        found = {name: getattr(alignments, attribute) for name, attribute in names.items()}
        uniform = normalise(torch.zeros_like(alignments.mask, dtype=torch.float), alignments.mask)
        found["rule"] = found.get(self._source(self.grounding), uniform)
        by_picture, regions = alignments.captions.by_picture, alignments.scene.visual.mask.shape[1]
        return {n: _to_numpy(by_picture(padded(r, regions).exp())) for n, r in found.items()}


def _like(rows: Tensor, values: np.ndarray) -> Tensor:
    return torch.from_numpy(values).to(rows.device).expand_as(rows)


def _to_numpy(values: Tensor) -> np.ndarray:
    return values.float().cpu().numpy()
