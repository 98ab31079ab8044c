"""A network made to fit a schema."""

from dataclasses import replace

import torch

from cvae_grounding.core.errors import InputError
from cvae_grounding.data.schema import Schema
from cvae_grounding.model.architecture import Architecture, DataSizes
from cvae_grounding.model.detector import Detector
from cvae_grounding.model.encoder import Encoder
from cvae_grounding.model.network import Network
from cvae_grounding.model.posterior import Posterior
from cvae_grounding.text.english import ARTICLES, DANGLING, LINKS


def reads_grid(architecture: Architecture, encoder: Encoder) -> bool:
    return architecture.use_grid and architecture.decoder == "two_lstm" and encoder.encodes_grid


def without_unused_features(schema: Schema, architecture: Architecture, encoder: Encoder) -> Schema:
    """Drop the features that the network never reads, so that data may lack them."""
    layout = schema.layout
    if not architecture.use_global:
        layout = replace(layout, global_width=0, positions=False)
    if not reads_grid(architecture, encoder):
        layout = replace(layout, grid_width=0)
    if not architecture.use_appearance:
        layout = replace(layout, appearance_width=0)
    return replace(schema, layout=layout)


def assemble(
    schema: Schema, architecture: Architecture, posterior: Posterior, encoder: Encoder
) -> Network:
    vocabulary, classifier, detector = schema.vocabulary, schema.classifier, None
    if classifier is not None:
        fc7 = classifier.fc7 and (torch.tensor(classifier.fc7[0]), torch.tensor(classifier.fc7[1]))
        detector = Detector((torch.tensor(classifier.weight), torch.tensor(classifier.bias)), fc7)
    word_classes = tuple(map(vocabulary.class_of, vocabulary.words))
    classes, class_width = classifier.weight.shape if classifier else (0, 0)
    articles, links, dangling = (
        frozenset(index for index, word in enumerate(vocabulary.words) if word.lower() in kind)
        for kind in (ARTICLES, LINKS, DANGLING)
    )
    sizes = DataSizes(schema.layout, word_classes, classes, class_width, articles, links, dangling)
    try:
        return Network(architecture, sizes, posterior, detector, encoder)
    except ValueError as error:
        raise InputError(
            f"features {schema.layout.provenance!r}: {error}. Add the detector's weights to the "
            "data, or turn that option off; --config no-classifier.yaml turns off all such."
        ) from None
