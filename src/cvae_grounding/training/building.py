"""The schema of a model that is about to train: what it takes from its data and its options."""

from collections.abc import Sequence
from dataclasses import replace

from cvae_grounding.core.errors import InputError
from cvae_grounding.data.base import GroundingDataModule
from cvae_grounding.data.lexicon import Lexicon, terms_of
from cvae_grounding.data.schema import Schema
from cvae_grounding.features.extraction.gpt2 import Gpt2
from cvae_grounding.features.extraction.siglip_text import has_text_tower
from cvae_grounding.model.architecture import Architecture
from cvae_grounding.model.encoder import Encoder


def reads_grid(architecture: Architecture, encoder: Encoder) -> bool:
    return architecture.use_grid and architecture.decoder == "two_lstm" and encoder.encodes_grid


def new_schema(data: GroundingDataModule, architecture: Architecture, encoder: Encoder) -> Schema:
    """The data's, without the features that the network never reads, so that data may lack them."""
    schema, layout = data.schema, data.schema.layout
    if schema.vocabulary.is_empty:
        raise InputError(
            f"{data.origin}: no word occurs {data.min_count} times in the training captions. "
            "Add captions, or lower --data.min_count."
        )
    if not architecture.use_global:
        layout = replace(layout, global_width=0, positions=False)
    if not reads_grid(architecture, encoder):
        layout = replace(layout, grid_width=0)
    if not architecture.use_appearance:
        layout = replace(layout, appearance_width=0)
    if architecture.match_words and not has_text_tower(layout):
        raise InputError(
            f"{data.origin}: `architecture.match_words` needs the features of `cvae-ground extract "
            "--appearance`, from a SigLIP with its tokenizer.json, and `use_appearance`. Add "
            "those, or turn that option off."
        )
    gpt2 = Gpt2.named(architecture.language_model) if architecture.language_model else None
    return replace(schema, layout=layout, terms=(), gpt2=gpt2)


def with_phrases_of(
    data: GroundingDataModule, schema: Schema, by_phrase: bool, add_terms: bool
) -> Schema:
    """The schema for training on this data's noun phrases, or else on its class words.

    Args:
        add_terms: Give an id to each term of the training captions, or of the classes of its true
            boxes, that has none yet.
    """
    data.schema = schema  # which refuses features that do not fit
    schema = replace(schema, language=data.language, by_phrase=by_phrase)
    if by_phrase and not schema.layout.extractor:
        schema = replace(schema, all_classes=data.read_classifier(schema.vocabulary.classes))
    if add_terms:
        found = terms_of(data.phrases("train", Lexicon(schema, by_phrase)))
        schema = _with_terms(schema, found)
        classes = map(Lexicon(schema, by_phrase).class_phrase, data.boxed_classes)
        schema = _with_terms(schema, terms_of([[list(classes)]]))
    boxed = map(data.picture_key, data.boxed("train"))
    return replace(schema, boxed=tuple(dict.fromkeys([*schema.boxed, *boxed])))


def _with_terms(schema: Schema, terms: Sequence[str]) -> Schema:
    return replace(schema, terms=tuple(dict.fromkeys(["", *schema.terms, *terms])))
