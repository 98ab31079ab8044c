"""The model of `own-data.yaml` before its first step, when q is the detector."""

from dataclasses import replace
from pathlib import Path

import torch

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.layout import FeatureLayout
from cvae_grounding.data.schema import Schema
from cvae_grounding.data.vocabulary import END_WORD, UNKNOWN_WORD, Vocabulary
from cvae_grounding.features.extraction.extractor import Extractor
from cvae_grounding.features.store import FeatureStore
from cvae_grounding.grounding.assembly import assemble, device_for
from cvae_grounding.grounding.grounder import Grounder, reader_of
from cvae_grounding.grounding.pipeline import Pipeline
from cvae_grounding.model.architecture import Architecture
from cvae_grounding.model.grounding import BY_PHRASE
from cvae_grounding.model.phrase import PhrasePosterior
from cvae_grounding.model.projection import ProjectionEncoder

# With no words, the captioner is never used, so it is as small as can be.
_ARCHITECTURE = Architecture(width=2, embedding=1, attention=1, box_embedding=1, class_scores=False)


def untrained(
    features: str | Path | FeatureStore | Extractor | None = None, device: str | None = None
) -> Grounder:
    """A `Grounder` that has learnt nothing. It grounds English phrases, and writes no captions.

    Args:
        features: The store or the extractor whose detector is to be used. The default is that of
            `cvae-ground extract`.
        device: A torch device. The default is the GPU if there is one.
    """
    if isinstance(features, str | Path):
        features = FeatureStore(Path(features).expanduser())
    elif features is None:
        features = Extractor(device=device)
    found = features.layout
    layout = FeatureLayout(found.region_width, video=found.video, provenance=found.provenance)
    schema = Schema(
        Vocabulary((END_WORD, UNKNOWN_WORD), ()),
        replace(layout, extractor=found.extractor),
        features.classifier() if isinstance(features, FeatureStore) else None,
        by_phrase=True,
        terms=("",),
    )
    with torch.random.fork_rng(devices=[]):
        network = assemble(schema, _ARCHITECTURE, PhrasePosterior(), ProjectionEncoder())
    pipeline = Pipeline(network.to(device_for(device)), schema, BY_PHRASE)
    if not pipeline.lexicon.has_detector:
        raise InputError(
            f"{getattr(features, 'path', 'The extractor')}: has no classifier and no text "
            "encoder, so nothing can be grounded without training. Make a store with "
            "`cvae-ground extract`, or train on this one."
        )
    _ = pipeline.lexicon.everyday_row  # so that a text encoder that does not load fails now
    model = Grounder(pipeline)
    if isinstance(features, Extractor):
        reader_of(model).extractor = features
    return model
