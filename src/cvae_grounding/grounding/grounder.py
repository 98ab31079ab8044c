"""A trained model, for pictures and videos: one at a time, or in batches."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby
from pathlib import Path
from typing import Any, Protocol, overload

import numpy as np

from cvae_grounding.core.batch import Visual
from cvae_grounding.core.errors import InputError, listed
from cvae_grounding.core.limits import check_caption, check_confidence, check_text, check_top
from cvae_grounding.core.predictions import INSTANCE_CONFIDENCE
from cvae_grounding.core.samples import Sentence
from cvae_grounding.data.collate import collate_features
from cvae_grounding.data.formats.own.phrases import with_phrases
from cvae_grounding.data.phrases import absent_phrases
from cvae_grounding.features.extraction.runtime import batches
from cvae_grounding.features.store import FeatureStore
from cvae_grounding.grounding.detection import detections, require_open_vocabulary
from cvae_grounding.grounding.pipeline import Pipeline
from cvae_grounding.grounding.search import Ranking, on_original, promising
from cvae_grounding.grounding.sources import Backdrop, Prepared, Source, SourceReader, naming
from cvae_grounding.outputs.exporting.categories import Categories, GivenCategories
from cvae_grounding.outputs.plotting.frames import Frames
from cvae_grounding.outputs.result import Result
from cvae_grounding.text.tokens import tokenize

# A longer list is worked through in batches of this size, so that memory stays bounded.
_BATCH_SAMPLES = 64
_BATCH_REGIONS = 4096  # with padding
_CAPTIONS_A_PICTURE = 8

Spans = Sequence[tuple[int, int]]


class Trained(Protocol):
    """Such as a `GroundingModule`."""

    def pipeline(self) -> Pipeline:
        """Its network and its present settings."""


class Grounder:
    """Grounds sentences, finds classes and writes captions. `load` and `untrained` make one.

    Args:
        module: A trained module. It stays on its device, and in its mode.
        min_score: Drop regions whose detector score is this or less. The default is that of the
            data that `module` was last run with.
    """

    def __init__(self, module: Trained | Pipeline, min_score: float | None = None) -> None:
        self.module = module
        self._pipeline = pipeline = module if isinstance(module, Pipeline) else module.pipeline()
        self.min_score = pipeline.min_score if min_score is None else min_score
        self._schema = pipeline.schema
        self._reader = SourceReader(self._schema, str(pipeline.network.word_classes.device))
        # Phrases that are given with a caption are grounded even by a model of class words.
        self._by_phrase = replace(pipeline, grounding=replace(pipeline.grounding, by="phrase"))

    @property
    def classes(self) -> tuple[str, ...]:
        """The nouns that get boxes, in the singular or the plural, unless `grounds_phrases`."""
        return self._schema.vocabulary.classes

    @property
    def grounds_phrases(self) -> bool:
        """Whether every noun phrase gets a box, whatever its noun."""
        return self._pipeline.lexicon.by_phrase

    @property
    def language(self) -> str:
        """That of the captions that it was trained on."""
        return self._schema.language

    @overload
    def ground(  # type: ignore[overload-overlap]
        self,
        source: Source,
        sentence: str,
        picture: Backdrop = None,
        spans: Spans | None = None,
        fps: float | None = None,
    ) -> Result: ...

    @overload
    def ground(
        self,
        source: "Source | Sequence[Source]",
        sentence: str | Sequence[str],
        picture: "Backdrop | Sequence[Backdrop]" = None,
        spans: Spans | Sequence[Spans | None] | None = None,
        fps: float | None = None,
    ) -> list[Result]: ...

    def ground(
        self,
        source: Any,
        sentence: Any,
        picture: Any = None,
        spans: Any = None,
        fps: float | None = None,
    ) -> Result | list[Result]:
        """Find the box of each phrase of `sentence`, or of each word that names a class.

        Lists give a list, faster than one call for each. A single sentence may go with a list of
        sources, and a single source with a list of sentences.

        Args:
            source: A picture or video, or its features. A picture may be a path, a PIL image, or an
                array or tensor of pixels.
            picture: What to draw on if `source` is features: the picture, the video or its frames.
                With a list of sources, a list of those.
            spans: Ground exactly these phrases, each a `(start, end)` in characters. With a list
                of sentences, a list of such lists.
            fps: The frames to look at in each second of a video file. The default is as in the
                model's training, and without training two, or ten in all if that is more.
        """
        if not _is_list(sentence):
            parsed = [self._parse(sentence, "", spans)]
        else:
            spans = [None] * len(sentence) if spans is None else spans
            if not _is_list(spans) or len(spans) != len(sentence):
                raise InputError("`spans` must be a list with one entry for each sentence.")
            pairs = enumerate(zip(sentence, spans, strict=True))
            parsed = [self._parse(text, f"sentence[{at}]", given) for at, (text, given) in pairs]
        if not _is_list(source):
            (prepared,) = self._read(source, picture, fps)
            results = self._run(prepared * len(parsed), parsed)
            return results if _is_list(sentence) else results[0]
        if not _is_list(sentence):
            parsed *= len(source)
        if len(parsed) != len(source):
            raise InputError(
                f"There are {len(source):,} sources but {len(parsed):,} sentences. Give one "
                "sentence for each source, or a single one for all."
            )
        results = []
        for prepared in self._read(source, picture, fps):
            results += self._run(prepared, parsed[len(results) : len(results) + len(prepared)])
        return results

    @overload
    def caption(  # type: ignore[overload-overlap]
        self, source: Source, picture: Backdrop = None, fps: float | None = None
    ) -> Result: ...

    @overload
    def caption(
        self,
        source: Sequence[Source],
        picture: Sequence[Backdrop] | None = None,
        fps: float | None = None,
    ) -> list[Result]: ...

    def caption(
        self, source: Any, picture: Any = None, fps: float | None = None
    ) -> Result | list[Result]:
        """Write a caption and ground it. The arguments are those of `ground`."""
        if not self._pipeline.has_captioner:
            raise InputError(
                "Without training there is no captioner. Call `ground`, or `load` a trained model."
            )
        found = [r for part in self._read(source, picture, fps) for r in self._run(part, None)]
        return found if _is_list(source) else found[0]

    @overload
    def detect(  # type: ignore[overload-overlap]
        self,
        source: Source,
        classes: GivenCategories | Categories,
        picture: Backdrop = None,
        fps: float | None = None,
        min_confidence: float = INSTANCE_CONFIDENCE,
    ) -> Result: ...

    @overload
    def detect(
        self,
        source: Sequence[Source],
        classes: GivenCategories | Categories,
        picture: Sequence[Backdrop] | None = None,
        fps: float | None = None,
        min_confidence: float = INSTANCE_CONFIDENCE,
    ) -> list[Result]: ...

    def detect(
        self,
        source: Any,
        classes: Any,
        picture: Any = None,
        fps: float | None = None,
        min_confidence: float = INSTANCE_CONFIDENCE,
    ) -> Result | list[Result]:
        """Find every instance of each class. Each is one of the result's `words`.

        Args:
            classes: Their names; a mapping from each to further names; or a file of either.
            min_confidence: Leave out instances whose chance of being right is less.
        """
        check_confidence(min_confidence, "min_confidence")
        require_open_vocabulary(self._pipeline)
        wanted = classes if isinstance(classes, Categories) else Categories(classes)
        if not wanted.ids:
            raise InputError("`classes` names none. Give a list, such as ['dog', 'stop sign'].")
        found = []
        for prepared in self._read(source, picture, fps, wanted.names):
            for visual, pictures, _ in self._collated(prepared):
                found += detections(self._by_phrase, visual, pictures, wanted, min_confidence)
        return found if _is_list(source) else found[0]

    def search(
        self,
        collection: "str | Path | FeatureStore | Sequence[Source]",
        sentence: str,
        top: int = 20,
    ) -> list[Result]:
        """The `top` pictures, or moments of videos, that suit `sentence` best, the best first.

        Each has `sample.score`, and `sample.id`: its id in the store, or its index in the list.

        Args:
            collection: A feature store or its path; or a list of what `ground` takes.
        """
        check_top(top, "top")
        parsed, ranking = self._parse(sentence), Ranking[str](top)
        if isinstance(collection, str | Path | FeatureStore):
            store = collection if isinstance(collection, FeatureStore) else FeatureStore(collection)
            self._schema.check(store.layout, store.path)
            for name in promising(self._pipeline, store, parsed, top):
                ranking.add(name, self.ground(store.read(name), sentence))
            best = [(name, on_original(result, store, name)) for name, result in ranking.best]
        else:
            for index, source in enumerate(chain.from_iterable(self._read(collection, None, None))):
                ranking.add(str(index), *self._run([source], [parsed]))
            best = ranking.best
        return [replace(result, sample=result.sample._replace(id=name)) for name, result in best]

    def open_store(self, path: str | Path) -> FeatureStore:
        """A feature store, refused unless it was made as the model's features were."""
        store = FeatureStore(path)
        self._schema.check(store.layout, store.path)
        return store

    def require(self, sentence: str | None = None, media: bool = False) -> None:
        """Fail now if `sentence` cannot be grounded or, with `media`, if no picture can be read."""
        if sentence is not None:
            self._parse(sentence)
        if media:
            _ = self._reader.extractor

    def _parse(self, text: str, name: str = "", spans: Spans | None = None) -> Sentence:
        with naming(name):
            if not isinstance(text, str):
                raise InputError(f"A {type(text).__name__} is not a sentence. Give text.")
            check_text(text, "The sentence")
            tokens = tokenize(text)
            check_caption(tokens, "The sentence")
            sentence = Sentence(tokens, text=text)
            if spans is not None:
                entries = ({"span": span} for span in (spans if np.iterable(spans) else [spans]))
                return with_phrases(sentence, entries, "spans")
            lexicon = self._pipeline.lexicon
            if not lexicon.phrases(lexicon.asked(sentence)):
                if absent_phrases(sentence, self.language):
                    raise InputError(
                        f"{text[:100]!r} only says what is not there, and that has no box. "
                        "Name something that is there."
                    )
                remedy = f"Use one of its {len(self.classes):,} classes: {listed(self.classes, 12)}"
                raise InputError(
                    f"{text[:100]!r} has no word that this model can ground. "
                    + ("Use a noun, as in 'a red ball'." if self.grounds_phrases else remedy)
                )
        return sentence

    def _read(
        self, sources: Any, backdrops: Any, fps: float | None, classes: Collection[str] = ()
    ) -> Iterator[list[Prepared]]:
        """A source, or a list of them in batches."""
        if not _is_list(sources):
            yield self._reader.read([sources], [backdrops], [""], fps, classes)
            return
        if backdrops is None:
            backdrops = [None] * len(sources)
        if not _is_list(backdrops) or len(backdrops) != len(sources):
            raise InputError(
                f"`picture` must be a list with one entry for each of the {len(sources):,} sources."
            )
        names = [f"source[{index}]" for index in range(len(sources))]
        for start in range(0, len(sources), _BATCH_SAMPLES):
            part = slice(start, start + _BATCH_SAMPLES)
            yield self._reader.read(sources[part], backdrops[part], names[part], fps, classes)

    def _run(
        self,
        prepared: Sequence[Prepared],
        sentences: Sequence[Sentence] | None,
        explain: bool = True,
    ) -> list[Result]:
        """Without sentences, the model writes its own."""
        if sentences is None:
            return self._in_batches(self._pipeline, prepared, None)
        results = []
        pairs = zip(prepared, sentences, strict=True)
        for are_given, run in groupby(pairs, lambda pair: pair[1].phrases is not None):
            pipeline = self._by_phrase if are_given else self._pipeline
            sources, texts = zip(*run, strict=True)
            asked = list(map(pipeline.lexicon.asked, texts))
            results += self._in_batches(pipeline, sources, asked, explain)
        return results

    def _in_batches(
        self,
        pipeline: Pipeline,
        prepared: Sequence[Prepared],
        sentences: list[Sentence] | None,
        explain: bool = True,
    ) -> list[Result]:
        """Captions in a row that are about one source share the work on its regions."""
        pipeline.lexicon.read_ahead(sentences or ())
        runs = (list(run) for _, run in groupby(prepared, id))
        shared = [part for run in runs for part in batches(run, _CAPTIONS_A_PICTURE)]
        results: list[Result] = []
        for visual, pictures, part in self._collated([run[0] for run in shared]):
            counts = list(map(len, shared[part]))
            own = sentences and sentences[len(results) : len(results) + sum(counts)]
            results += pipeline.results(visual, own, pictures, counts=counts, explain=explain)
        return results

    def _collated(
        self, prepared: Sequence[Prepared]
    ) -> Iterator[tuple[Visual, list[Frames], slice]]:
        features = [item.features.confident(self.min_score) for item in prepared]
        for part in _batches([len(sample.regions) for sample in features]):
            pictures = [item.frames.unopened() for item in prepared[part]]
            yield collate_features(features[part], self._schema.layout), pictures, part


def reader_of(model: Grounder) -> SourceReader:
    """For a job that reads each source once, and then calls `ground_prepared`."""
    return model._reader


def ground_prepared(
    model: Grounder, pairs: Sequence[tuple[Prepared, Sentence]], explain: bool = True
) -> list[Result]:
    """Unlike `ground`, it takes a sentence in which nothing is found, and need not `explain`."""
    return model._run([item for item, _ in pairs], [sentence for _, sentence in pairs], explain)


def promising_in(model: Grounder, store: FeatureStore, sentence: Sentence, top: int) -> list[str]:
    return promising(model._pipeline, store, sentence, top)


def require_detection(model: Grounder) -> None:
    require_open_vocabulary(model._pipeline)


def _is_list(value: object) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str | bytes)


def _batches(region_counts: Sequence[int]) -> Iterator[slice]:
    """Runs of samples that stay within both limits. A sample that exceeds them goes alone."""
    start = most = 0
    for index, count in enumerate(region_counts):
        size = index - start + 1
        if size > 1 and (size > _BATCH_SAMPLES or size * max(most, count) > _BATCH_REGIONS):
            yield slice(start, index)
            start, most = index, 0
        most = max(most, count)
    if region_counts:
        yield slice(start, len(region_counts))
