"""From captions to phrases with boxes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from cvae_grounding.core.batch import NO_CLASS, Visual
from cvae_grounding.core.layout import FeatureLayout
from cvae_grounding.core.predictions import GroundedSentence
from cvae_grounding.core.samples import Mention, Sentence
from cvae_grounding.core.timing import Timing
from cvae_grounding.data.phrases import phrases_of
from cvae_grounding.data.vocabulary import Vocabulary
from cvae_grounding.grounding.assignment import assign, bonds_of, given_the_others
from cvae_grounding.grounding.confidence import Logits, Rater, is_calibrated
from cvae_grounding.grounding.members import member_scores, members_in
from cvae_grounding.grounding.phrase_model import PhraseModel
from cvae_grounding.grounding.placer import Placer
from cvae_grounding.grounding.tracks import Tracker
from cvae_grounding.model.grounding import Grounding
from cvae_grounding.text.phrases import Phrase

PHRASE_RULE = Grounding("phrase", area_weight=0.3, vote_overlap=0.35, group_margin=1.1)
"""That of `own-data.yaml`. It was chosen without training, on Flickr8k-Entities' val split."""

_OPENING_AREA_WEIGHT = 0.15  # a caption tends to open with something large


class Placed(NamedTuple):
    """A grounded caption, and for each of its words the (M,) log-probabilities behind the box."""

    sentence: GroundedSentence
    scores: np.ndarray


@dataclass(frozen=True)
class PhrasePlacer:
    """Finds the phrases of captions, and gives those of each caption their boxes together."""

    model: PhraseModel
    vocabulary: Vocabulary
    rule: Grounding
    layout: FeatureLayout

    def __call__(
        self,
        sentences: Sequence[Sequence[Sentence]],
        visual: Visual,
        fallback: np.ndarray | None,
        timings: Sequence[Timing | None] | None = None,
    ) -> list[list[Placed]]:
        """Each picture's captions.

        Args:
            fallback: (B, N, T, M) a network's scores for each word. A phrase of which the model
                knows nothing takes its noun's, and failing those goes by size and the other rules.
            timings: Each segment's, if phrases are to follow one thing. Without them, each frame
                is taken apart, as the paper does.
        """
        language = self.model.lexicon.language
        phrases = [[phrases_of(s, language, self.vocabulary) for s in own] for own in sentences]
        by_picture = [[phrase for caption in own for phrase in caption] for own in phrases]
        known = iter(self.model(by_picture, visual))
        boxes, frames = visual.boxes.cpu().numpy(), visual.frames.cpu().numpy()
        sizes, calibrated = visual.sizes.tolist(), is_calibrated(self.layout)
        pictures: list[list[Placed]] = []
        for b, count in enumerate(visual.mask.sum(1).tolist()):
            timing = timings[b] if timings else None
            video = self.layout.video or timing is not None or bool(frames[b].any())
            placer = Placer(boxes[b, :count], frames[b, :count], self.rule, video)
            rate = Rater(placer, sizes[b], calibrated)
            tracker = Tracker(placer, timing) if timings and video else None
            pictures.append([])
            for n, (sentence, own) in enumerate(zip(sentences[b], phrases[b], strict=True)):
                scores, logits = np.zeros((len(own), count)), list(islice(known, len(own)))
                for row, phrase, found in zip(scores, own, logits, strict=True):
                    if found is not None:
                        row[:] = (found.phrase + found.correction)[:count]
                        if tracker and phrase.count != 1:  # a group's track is made of its members'
                            row[:] = member_scores(placer, row, found)
                    elif fallback is not None and phrase.head < fallback.shape[2]:
                        row[:] = fallback[b, n, phrase.head, :count]
                placed = self._place(sentence, own, scores, logits, placer, tracker)
                placed = _rated(placed, own, logits, rate)
                pictures[b].append(placed if video else _with_members(placed, own, logits, placer))
        return pictures

    def _place(
        self,
        sentence: Sentence,
        phrases: Sequence[Phrase],
        scores: np.ndarray,
        logits: Sequence[Logits | None],
        placer: Placer,
        tracker: Tracker | None,
    ) -> Placed:
        if not phrases:
            return Placed(GroundedSentence(sentence.tokens), scores)
        opening = min(range(len(phrases)), key=lambda index: phrases[index].start)
        if phrases[opening].count == 1 and self.rule.area_weight:
            scores[opening] += _OPENING_AREA_WEIGHT * placer.log_areas
        for own in () if tracker else placer.by_frame.values():
            bonds = bonds_of(phrases, placer.boxes[own])
            chosen = assign((scores + placer.size_prior)[:, own], bonds)
            scores[:, own] = given_the_others(scores[:, own], bonds, chosen)
        scores -= np.logaddexp.reduce(scores, 1, keepdims=True)
        classes, words = self.vocabulary.classes_of(sentence.tokens), []
        mentions = {mention.position: mention for mention in sentence.mentions}
        for phrase, own in zip(phrases, scores, strict=True):
            named = classes[phrase.head]
            label = phrase.lemma if named == NO_CLASS else self.vocabulary.classes[named]
            # An annotation stands at the last word of its phrase, and is scored there.
            mention = mentions.get(phrase.end - 1, Mention(phrase.head, label))
            word = placer.place(mention, own, phrase.count)
            words.append(replace(word, extent=(phrase.start, phrase.end)))
        if tracker:
            none = np.zeros(scores.shape[1])
            learnt = np.array([own.correction[: len(none)] if own else none for own in logits])
            words, scores = tracker(words, phrases, scores, learnt)
        return Placed(GroundedSentence(sentence.tokens, tuple(words)), scores)


def _rated(
    placed: Placed, phrases: Sequence[Phrase], logits: Sequence[Logits | None], rate: Rater
) -> Placed:
    parts = zip(placed.sentence.words, placed.scores, logits, phrases, strict=True)
    words = tuple(
        rate(word, scores, own, phrase.is_tangible) for word, scores, own, phrase in parts
    )
    return Placed(replace(placed.sentence, words=words), placed.scores)


def _with_members(
    placed: Placed, phrases: Sequence[Phrase], logits: Sequence[Logits | None], placer: Placer
) -> Placed:
    """Each group keeps its box, and gets single things in place of the regions that made it."""
    words, margin = list(placed.sentence.words), placer.rule.group_margin or 0
    for n, (word, phrase, own) in enumerate(zip(words, phrases, logits, strict=True)):
        if word.members and own is not None:
            scores = member_scores(placer, placed.scores[n], own)
            members = members_in(word.box, placer.boxes, scores, phrase.count, margin)
            words[n] = replace(word, members=members or word.members)
    return Placed(replace(placed.sentence, words=tuple(words)), placed.scores)
