"""A checkpoint as a trained network. Lightning is not imported, as that takes seconds."""

from pathlib import Path
from typing import Any

from torch import Tensor, nn

from cvae_grounding.core.errors import InputError
from cvae_grounding.data.schema import Schema
from cvae_grounding.features.extraction.pretrained import under
from cvae_grounding.grounding.assembly import assemble, device_for
from cvae_grounding.grounding.confidence import FITTED, Calibration
from cvae_grounding.grounding.grounder import Grounder
from cvae_grounding.grounding.pipeline import Pipeline
from cvae_grounding.model.architecture import Architecture
from cvae_grounding.model.decoding import Decoding
from cvae_grounding.model.encoder import Encoder
from cvae_grounding.model.grounding import BY_PHRASE, Grounding
from cvae_grounding.model.network import Network
from cvae_grounding.model.posterior import Posterior
from cvae_grounding.training import checkpoint as checkpoints
from cvae_grounding.training.recipe import rebuild

PREDICTING: dict[str, type] = {
    "architecture": Architecture,
    "posterior": Posterior,
    "encoder": Encoder,
    "grounding": Grounding,
    "decoding": Decoding,
}
"""The arguments of `GroundingModule` that predictions depend on, and their kinds."""

_TRAINING = ("objective", "beta", "optimisation", "init_from")


def load(
    checkpoint: str | Path, device: str | None = None, phrases: bool = False, **options: Any
) -> Grounder:
    """The model in a checkpoint.

    Args:
        device: A torch device. The default is the GPU if there is one.
        phrases: Ground every phrase, even if the model was trained to ground single words.
        options: These replace saved arguments of `GroundingModule`, such as `grounding`.
    """
    for name in options.keys() - {*PREDICTING, *_TRAINING}:
        raise TypeError(f"load() got an unexpected keyword argument {name!r}")
    saved = checkpoints.read_checkpoint(path := Path(checkpoint).expanduser())
    entry = saved[checkpoints.KEY]
    parts = saved_arguments(entry, PREDICTING, options, path)
    architecture = checkpoints.as_trained(parts["architecture"], "architecture", entry, path)
    schema, rule = Schema.from_state(entry["schema"]), parts["grounding"]
    network = built(schema, architecture, parts["posterior"], parts["encoder"], rule)
    load_weights(network, under(saved["state_dict"], "network"), path)
    rule = BY_PHRASE if phrases and rule.by != "phrase" else rule
    if entry.get("warming_up"):
        require_trained_q(rule, path)
    settings = parts["decoding"], saved_min_score(entry), saved_calibration(entry)
    return Grounder(Pipeline(network.to(device_for(device)), schema, rule, *settings))


def saved_arguments(
    entry: dict[str, Any], kinds: dict[str, type], given: dict[str, Any], path: object
) -> dict[str, Any]:
    """`given`, and the other arguments of these `kinds` as a checkpoint's entry has them."""
    saved, found = entry["config"]["model"], {}
    for name in (kinds.keys() & saved.keys()) - given.keys():
        recipe, kind = saved[name], kinds[name]
        try:
            found[name] = rebuild(recipe, kind) if "class_path" in recipe else kind(**recipe)
        except (ImportError, AttributeError) as error:
            raise InputError(
                f"{path}: its {name} cannot be imported ({error}). Make that class importable, or "
                f"pass an instance as `{name}=`."
            ) from None
    return found | given


def saved_min_score(entry: dict[str, Any]) -> float | None:
    return entry["config"].get("data", {}).get("init_args", {}).get("min_score")


def saved_calibration(entry: dict[str, Any]) -> Calibration:
    return Calibration(**entry.get("calibration") or FITTED._asdict())


def built(
    schema: Schema,
    architecture: Architecture,
    posterior: Posterior,
    encoder: Encoder,
    rule: Grounding,
) -> Network:
    """A network by which `rule` can ground."""
    if schema.classifier is None and (rule.by == "detector" or rule.class_weight):
        raise InputError(
            f"features {schema.layout.provenance!r}: come without the detector's classifier, "
            "which this `grounding` needs. Ground by q or p, with `class_weight` 0."
        )
    return assemble(schema, architecture, posterior, encoder)


def load_weights(target: nn.Module, weights: dict[str, Tensor], path: object) -> None:
    try:
        target.load_state_dict(weights)
    except RuntimeError as error:
        cause = str(error).split("\n")[1].strip()[:200]
        raise InputError(
            f"{path}: its weights do not fit these options ({cause}). Keep the `architecture`, "
            "`encoder` and `posterior` with which it was trained."
        ) from None


def require_trained_q(rule: Grounding, path: object) -> None:
    """For a checkpoint that was saved within the warm-up: refuse to ground by its q."""
    if rule.by in ("q", "phrase"):
        raise InputError(
            f"{path}: was saved within the warm-up, so its q is untrained. Go on with "
            "`cvae-ground fit --resume`, or set `grounding.by` to p."
        )
