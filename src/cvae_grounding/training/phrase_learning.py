"""Learning about phrases from the training captions, before the network trains. No box is read."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from cvae_grounding.core.errors import counted, listed
from cvae_grounding.core.layout import FeatureLayout
from cvae_grounding.core.samples import Sentence
from cvae_grounding.data.base import GroundingDataModule
from cvae_grounding.data.collate import collate_features
from cvae_grounding.data.looks import FEWEST_PICTURES, learn_looks
from cvae_grounding.data.phrases import phrases_of
from cvae_grounding.data.vocabulary import Vocabulary
from cvae_grounding.features.extraction.runtime import batches
from cvae_grounding.grounding.phrase_model import PhraseModel, detector_alone, governor_of
from cvae_grounding.model.correction import PhraseCorrection, Queries, Regions
from cvae_grounding.text.nouns import EVERYDAY_NOUNS
from cvae_grounding.text.phrases import Phrase

log = logging.getLogger(__name__)

_MOST_SAMPLES = 20_000  # of a larger split, an even spread is read
_BATCH_SIZE = 32
_READ_AT_ONCE = 512  # samples whose phrases go to the text encoder together
_MEASURED_BATCHES = 16  # from which the whitenings are set
_MOST_FRAMES = 4  # of a segment, evenly spread
_EPOCHS = 6
_LEARNING_RATE = 3e-3
_FEWEST_USES = 10  # of a modifier or governor that gets vectors of its own


def learn_phrases(
    data: GroundingDataModule, vocabulary: Vocabulary, appearance: bool, seed: int
) -> PhraseModel:
    """The looks of the nouns that the detector cannot read, and then the correction.

    Args:
        appearance: Whether the network, and so `predict`, will have the appearance features.
    """
    layout, classifier = data.source.layout, data.read_classifier(vocabulary.classes)
    model = detector_alone(layout, classifier, data.language)
    if model.lexicon.is_empty:
        return model  # there is no detector to correct, so the network alone will ground
    width = layout.appearance_width if appearance else 0
    corpus = _Corpus(data, vocabulary, FeatureLayout(layout.region_width, appearance_width=width))
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        model = _with_looks(model, corpus)
        return _with_correction(model, corpus)


def rows_for_classes(model: PhraseModel, vocabulary: Vocabulary) -> dict[str, np.ndarray]:
    """For the network's class layer: the learnt looks, and any class that the store lacks."""
    lexicon, lemmas = model.lexicon, vocabulary.lemmas
    nouns = {name: lemmas.get(name, name) for name in vocabulary.classes}
    wanted = [n for n in nouns.values() if n in lexicon.learnt or n not in lexicon.named]
    rows = lexicon.noun_rows(wanted)
    return {name: rows[noun].numpy() for name, noun in nouns.items() if noun in rows}


class _Corpus:
    """The training samples that have a phrase.

    Attributes:
        phrases: Those of all the captions of each.
    """

    def __init__(
        self, data: GroundingDataModule, vocabulary: Vocabulary, layout: FeatureLayout
    ) -> None:
        self._data, self.layout = data, layout
        samples = data.usable("train")
        self._ids: list[str] = []
        self.phrases: list[list[Phrase]] = []
        spread = samples[:: (len(samples) - 1) // _MOST_SAMPLES + 1]
        for sample in tqdm(spread, "Finding phrases", unit="", leave=False, disable=None):
            bare = (Sentence(sentence.tokens, text=sentence.text) for sentence in sample.sentences)
            if own := [phrase for s in bare for phrase in phrases_of(s, data.language, vocabulary)]:
                self._ids.append(sample.id)
                self.phrases.append(own)

    def regions(self, model: PhraseModel, pictures: Sequence[int]) -> Regions:
        source, features = self._data.source, []
        for sample_id in (self._ids[picture] for picture in pictures):
            count = source.frame_count(sample_id)
            frames = range(0, count, -(-count // _MOST_FRAMES)) if count > _MOST_FRAMES else None
            features.append(source.read(sample_id, frames).confident(self._data.min_score))
        return model.regions(collate_features(features, self.layout))


def _with_looks(model: PhraseModel, corpus: _Corpus) -> PhraseModel:
    lexicon = model.lexicon
    pictures_of = defaultdict(list)
    for picture, phrases in enumerate(corpus.phrases):
        for lemma in dict.fromkeys(phrase.lemma for phrase in phrases):
            pictures_of[lemma].append(picture)
    nouns = {noun: own for noun, own in pictures_of.items() if len(own) >= FEWEST_PICTURES}
    if not nouns:
        return model
    classes = list(lexicon.named.values())
    if lexicon.read_text is not None:  # the store's own classes may be the very words in question
        classes += lexicon.text_rows([n for n in EVERYDAY_NOUNS if n not in lexicon.named])
    # In another language, a likeness to an English word misleads as often as it helps.
    own = lexicon.noun_rows(list(nouns)) if lexicon.language == "en" else {}
    rows = torch.stack([*classes, *own.values()])
    parts = batches(range(len(corpus.phrases)), _BATCH_SIZE)
    presence = torch.cat([_presence(rows, corpus.regions(model, part)) for part in parts])
    of_own = dict(zip(own, presence[:, len(classes) :].T, strict=True))
    learnt = learn_looks(nouns, rows[: len(classes)], presence[:, : len(classes)], of_own)
    if learnt:
        commonest = sorted(learnt, key=lambda noun: -len(nouns[noun]))
        log.info(
            f"The detector cannot read {counted(len(learnt), 'noun')}, or reads them badly, so "
            f"they learn their look from the captions: {listed(commonest, 10)}"
        )
    return replace(model, lexicon=replace(lexicon, learnt=learnt))


def _presence(rows: Tensor, regions: Regions) -> Tensor:
    """(B, C) the best logit of each row in each picture."""
    return (regions.features @ rows.T).masked_fill(~regions.mask[..., None], -torch.inf).amax(1)


def _with_correction(model: PhraseModel, corpus: _Corpus) -> PhraseModel:
    phrases = [phrase for own in corpus.phrases for phrase in own]
    uses = Counter(word for p in phrases for word in (*p.modifiers, governor_of(p)))
    common = (word for word, count in uses.items() if count >= _FEWEST_USES)
    model = replace(model, words=tuple(dict.fromkeys(["", *common, *model.lexicon.learnt])))
    queries = _queries(model, corpus)
    if len(queries) < 2:  # there is nothing to tell apart
        return model
    steps = list(_steps(list(queries)))
    sample = list(dict.fromkeys(n for step in steps[:_MEASURED_BATCHES] for n in step))
    rows = torch.cat([queries[picture].rows for picture in sample])
    correction = PhraseCorrection(len(model.words), rows.shape[1], corpus.layout.appearance_width)
    correction.measure(rows, corpus.regions(model, sample))
    optimizer = torch.optim.Adam(correction.parameters(), _LEARNING_RATE, fused=True)
    decay = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, len(steps))
    for pictures in tqdm(steps, "Learning phrases", unit="", leave=False, disable=None):
        own = [queries[picture] for picture in pictures]
        own = [q._replace(owner=torch.full_like(q.owner, b)) for b, q in enumerate(own)]
        batch = Queries._make(map(torch.cat, zip(*own, strict=True)))
        optimizer.zero_grad()
        correction.loss(batch, corpus.regions(model, pictures)).backward()
        optimizer.step()
        decay.step()
    return replace(model, correction=correction)


def _queries(model: PhraseModel, corpus: _Corpus) -> dict[int, Queries]:
    """By picture, its phrases that have a row."""
    queries = {}
    parts = list(batches(enumerate(corpus.phrases), _READ_AT_ONCE))
    for part in tqdm(parts, "Reading phrases", unit="", leave=False, disable=None):
        rows = iter(model.lexicon.rows([phrase for _, own in part for phrase in own]))
        for picture, own in part:
            if known := [(p, row) for p, row in zip(own, rows, strict=False) if row is not None]:
                phrases, own_rows = zip(*known, strict=True)
                queries[picture] = model.queries(phrases, own_rows, [picture] * len(known))
    return queries


def _steps(pictures: Sequence[int]) -> Iterator[list[int]]:
    for _ in range(_EPOCHS):
        for part in torch.randperm(len(pictures)).split(_BATCH_SIZE):
            yield [pictures[index] for index in part]
