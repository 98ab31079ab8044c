"""Loading a model from the Hugging Face hub or a folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.extra import needing_extra
from cvae_grounding.features.extraction.settings import ExtractorSettings


@contextmanager
def loading(name: str, revision: str | None, wanted: str, *model_types: str) -> Iterator[None]:
    """Refuse a model of another type, and turn a failure to load it into one line.

    Args:
        wanted: What the message calls a model of the right type.
    """
    with needing_extra():
        from safetensors import SafetensorError
        from transformers import PreTrainedConfig
        from transformers.utils import logging
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()  # or it lists every weight of a text model that is left out
    try:
        config, _ = PreTrainedConfig.get_config_dict(name, revision=revision)
        if (kind := config.get("model_type")) not in model_types:
            raise ValueError(f"it is a {kind} model" if kind else "it has no config.json")
        yield
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"{name}: cannot be loaded as {wanted} ({cause}). Name one on the Hugging Face hub and "
            "check the connection, or give a folder that holds one."
        ) from None
    finally:
        logging.set_verbosity(verbosity)


def read_weights(kind: Any, name: str, revision: str | None) -> Any:
    """The model in float32. Left to itself, transformers would make up any weight that it lacks."""
    model, report = kind.from_pretrained(
        name, revision=revision, dtype=torch.float32, output_loading_info=True
    )
    if missing := sorted(report["missing_keys"]):
        raise ValueError(f"it lacks weights such as {missing[0]}")
    return model.eval()


def load_detector(settings: ExtractorSettings) -> tuple[Any, Any]:
    """An OWL-ViT and its tokenizer."""
    with needing_extra():
        from transformers import AutoTokenizer, OwlViTForObjectDetection
    name, revision = settings.detector, settings.revisions.get(settings.detector)
    with loading(name, revision, "an OWL-ViT detector", "owlvit"):
        model = read_weights(OwlViTForObjectDetection, name, revision)
        return model, AutoTokenizer.from_pretrained(name, revision=revision)
