"""Loading a model from the Hugging Face hub or a folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.extra import needing_extra
from cvae_grounding.features.extraction.settings import ExtractorSettings


@contextmanager
def loading(name: str, kind: str) -> Iterator[None]:
    """Report in one line a failure to import a library, or to load `name` as this kind of model."""
    with needing_extra():
        from safetensors import SafetensorError

        try:
            yield
        except (OSError, ValueError, RuntimeError, KeyError, SafetensorError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(
                f"{name}: cannot be loaded as {kind} ({cause}). Name one on the Hugging Face hub "
                "and check the connection, or give a folder that holds one."
            ) from None


def load_weights(model_class: Any, name: str, revision: str | None, *model_types: str) -> Any:
    """The model in float32. Left to itself, transformers would make up any weight that it lacks."""
    from transformers import PreTrainedConfig, logging

    config, _ = PreTrainedConfig.get_config_dict(name, revision=revision)
    if (found := config.get("model_type")) not in model_types:
        raise ValueError(f"it is a {found} model" if found else "it has no config.json")
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()  # or it lists every weight of a text model that is left out
    try:
        model, report = model_class.from_pretrained(
            name, revision=revision, dtype=torch.float32, output_loading_info=True
        )
    finally:
        logging.set_verbosity(verbosity)
    if missing := sorted(report["missing_keys"]):
        raise ValueError(f"it lacks weights such as {missing[0]}")
    return model.eval()


def load_detector(settings: ExtractorSettings) -> tuple[Any, Any]:
    """An OWL-ViT or OWLv2, and its tokenizer."""
    name, revision = settings.detector, settings.revisions.get(settings.detector)
    with loading(name, "an OWL-ViT or OWLv2 detector"):
        from transformers import AutoModelForZeroShotObjectDetection, AutoTokenizer

        model = load_weights(AutoModelForZeroShotObjectDetection, name, revision, "owlvit", "owlv2")
        return model, AutoTokenizer.from_pretrained(name, revision=revision)


def towers_of(detector: Any) -> Any:
    """The part that has a detector's `vision_model` and `text_model`."""
    return getattr(detector, detector.config.model_type)
