"""Grounding with the detector and the rules alone."""

from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from cvae_grounding.core.batch import Batch
from cvae_grounding.core.errors import InputError
from cvae_grounding.core.layout import FeatureLayout
from cvae_grounding.core.samples import Sentence
from cvae_grounding.data.schema import Schema
from cvae_grounding.data.vocabulary import END_WORD, UNKNOWN_WORD, Vocabulary
from cvae_grounding.features.extraction.extractor import Extractor
from cvae_grounding.features.extraction.runtime import Runtime
from cvae_grounding.features.store import FeatureStore
from cvae_grounding.grounding.grounder import Grounder
from cvae_grounding.grounding.phrase_model import detector_alone
from cvae_grounding.grounding.phrases import PHRASE_RULE, PhrasePlacer
from cvae_grounding.grounding.sources import SourceReader
from cvae_grounding.outputs.plotting.frames import Frames
from cvae_grounding.outputs.result import Result
from cvae_grounding.training.explaining import explain_without_network


def untrained(
    features: str | Path | FeatureStore | Extractor | None = None, device: str | None = None
) -> Grounder:
    """A `Grounder` that has learnt nothing. It grounds English phrases, and writes no captions.

    Args:
        features: The store or the extractor whose detector is to be used. The default is that of
            `cvae-ground extract`.
        device: A torch device for reading pictures. The default is the GPU if there is one.
    """
    if isinstance(features, str | Path):
        features = FeatureStore(Path(features).expanduser())
    return _Untrained(
        Extractor(device=device) if features is None else features,
        str(Runtime(device, "fp32").device),
    )


class _Untrained(Grounder):
    """It has no `module`."""

    def __init__(self, features: FeatureStore | Extractor, device: str) -> None:
        found = features.layout
        classifier = features.classifier() if isinstance(features, FeatureStore) else None
        model = detector_alone(found, classifier)
        if model.lexicon.is_empty:
            raise InputError(
                f"{getattr(features, 'path', 'The extractor')}: has no classifier and no text "
                "encoder, so nothing can be grounded without training. Make a store with "
                "`cvae-ground extract`, or train on this one."
            )
        layout = FeatureLayout(
            found.region_width,
            video=found.video,
            provenance=found.provenance,
            extractor=found.extractor,
        )
        vocabulary = Vocabulary((END_WORD, UNKNOWN_WORD), ())
        self.min_score = None
        self._schema = Schema(vocabulary, layout)
        self._placer = PhrasePlacer(model, vocabulary, PHRASE_RULE, layout)
        self._reader = SourceReader(self._schema, device)
        if isinstance(features, Extractor):
            self._reader.extractor = features

    @property
    def language(self) -> str:
        return "en"

    @property
    def grounds_phrases(self) -> bool:
        return True

    def caption(self, source: object, picture: object = None, fps: object = None) -> NoReturn:
        raise InputError(
            "Without training there is no captioner. Call `ground`, or `load` a trained model."
        )

    def _explain_batch(
        self, batch: Batch, sentences: Sequence[Sentence] | None, pictures: Sequence[Frames]
    ) -> list[Result]:
        assert sentences is not None
        return explain_without_network(self._placer, batch.visual, sentences, pictures)
