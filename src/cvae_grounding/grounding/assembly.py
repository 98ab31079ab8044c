"""A network made to fit a schema."""

from functools import partial

import torch

from cvae_grounding.core.errors import InputError
from cvae_grounding.data.schema import Schema
from cvae_grounding.features.extraction.gpt2 import caption_reader
from cvae_grounding.features.extraction.runtime import Runtime
from cvae_grounding.features.extraction.settings import attended_regions
from cvae_grounding.model.architecture import Architecture, DataSizes
from cvae_grounding.model.detector import Detector
from cvae_grounding.model.encoder import Encoder
from cvae_grounding.model.fluency import Fluency
from cvae_grounding.model.network import Network
from cvae_grounding.model.posterior import Posterior
from cvae_grounding.text.english import DANGLING


def assemble(
    schema: Schema, architecture: Architecture, posterior: Posterior, encoder: Encoder
) -> Network:
    vocabulary, classifier, detector = schema.vocabulary, schema.classifier, None
    if classifier is not None:
        fc7 = classifier.fc7 and (torch.tensor(classifier.fc7[0]), torch.tensor(classifier.fc7[1]))
        detector = Detector((torch.tensor(classifier.weight), torch.tensor(classifier.bias)), fc7)
    word_classes = tuple(map(vocabulary.class_of, vocabulary.words))
    dangling = frozenset(n for n, word in enumerate(vocabulary.words) if word.lower() in DANGLING)
    classes = len(classifier.names) if classifier else 0
    terms, attended = len(schema.terms), attended_regions(schema.layout.extractor)
    sizes = DataSizes(
        schema.layout, word_classes, classes, dangling, terms, schema.components, attended
    )
    fluency = None
    if gpt2 := schema.gpt2:
        reader_on = partial(caption_reader, gpt2, vocabulary.words)
        fluency = Fluency(reader_on, gpt2.width, architecture.embedding)
    try:
        return Network(architecture, sizes, posterior, detector, encoder, fluency)
    except ValueError as error:
        raise InputError(
            f"features {schema.layout.provenance!r}: {error}. Add the detector's weights to the "
            "data, or turn that option off; --config no-classifier.yaml turns off all such."
        ) from None


def device_for(name: str | None) -> torch.device:
    """The device that is named, or else a CUDA GPU if there is one. MPS has no float64."""
    return Runtime(name or ("cuda" if torch.cuda.is_available() else "cpu"), "fp32").device
