"""A checkpoint as a `Grounder`."""

from pathlib import Path
from typing import Any

from cvae_grounding.grounding.assembly import device_for
from cvae_grounding.grounding.grounder import Grounder
from cvae_grounding.model.grounding import BY_PHRASE
from cvae_grounding.training.module import GroundingModule


def load(
    checkpoint: str | Path, device: str | None = None, phrases: bool = False, **options: Any
) -> Grounder:
    """The model in a checkpoint.

    Args:
        device: A torch device. The default is the GPU if there is one.
        phrases: Ground every phrase, even if the model was trained to ground single words.
        options: These replace saved arguments of `GroundingModule`, such as `grounding`.
    """
    path = Path(checkpoint).expanduser()
    module = GroundingModule.load_from_checkpoint(path, device_for(device), **options)
    if phrases and module.grounding.by != "phrase":
        module.grounding = BY_PHRASE
    module.require_trained_q()
    return Grounder(module)
