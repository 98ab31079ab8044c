"""The options that follow the amount of training data, for `--follow_data`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvae_grounding.core.samples import Sample
from cvae_grounding.features.extraction.settings import DEFAULT_LANGUAGE_MODEL

DATA_OPTIONS = ("batch_size", "min_count")
"""Those of the data module's arguments that a plan may set."""

# Each option's value at these numbers of training captions. In between it is interpolated by their
# logarithm, and beyond them it stays. The middle three are measured on Flickr8k's val split;
# the outer two carry their trend on.
_CAPTIONS = (250, 1_000, 7_500, 30_000, 500_000)
_VALUES = {
    "epochs": (48, 28, 12, 7, 6),
    "batch_size": (8, 16, 16, 16, 64),
    "min_count": (2, 3, 4, 5, 10),
    "width": (256, 256, 256, 256, 512),
    "dropout": (0.4, 0.4, 0.3, 0.3, 0.2),
    "input_dropout": (0.5, 0.5, 0.3, 0.15, 0.0),
    # With more captions the evidence grows, and also learns what usually surrounds a thing.
    "ratio": (1.75, 1.75, 0.8, 0.7, 0.7),
    "captioner_rate": (0.2, 0.2, 0.45, 0.65, 0.65),  # only on a pretrained language model
}
_WIDTH_STEP = 64
# On fewer captions, the second LSTM raises CIDEr but writes such things as "a man in a white dog".
_CAPTIONS_FOR_TWO_LSTMS = 3_000
_PICTURES_TO_REFINE = 250  # on fewer, q's prior and refiner learn those pictures' boxes by heart
# By itself, an LSTM does not learn from a few thousand captions where a sentence ends.
_RULES_FOR_AN_LSTM = {"block_repeats": True, "block_dangling": True, "repeat_penalty": 2.0}
_LAST_RATE = 0.08  # of the first learning rate, when the likelihood's epochs are over
_SELF_CRITICAL_SHARE = 1 / 7  # of the epochs
_VALIDATIONS = 4  # at least
_VALIDATED_SAMPLES = 2_500  # over a whole run, so a small val split is scored more often
_MIN_LENGTH, _MAX_LENGTH = 3, 20  # of a generated caption
_OUTLIERS = 0.05  # if more than this share lie beyond a bound, the user wants such captions


@dataclass(frozen=True)
class Given:
    """What the user's own options have settled, to which a plan adapts.

    Attributes:
        epochs: Their number, if it is given.
        marginal: Whether the objective is `MarginalObjective`, which can end with SCST.
        new_model: False if training starts from a checkpoint, whose sizes and words stay.
        val_samples: The size of the val split, if it is known.
        phrase_posterior: Whether the posterior is `PhrasePosterior`.
        language_model: Whether a pretrained one is named, by the user or by a checkpoint.
        described: Whether the captions are English, and the model reads appearance features whose
            image-text model is known.
    """

    epochs: int | None = None
    marginal: bool = True
    new_model: bool = True
    val_samples: int | None = None
    phrase_posterior: bool = False
    language_model: bool = False
    described: bool = False

    @property
    def pretrained(self) -> bool:
        """Whether the decoder will build on a pretrained language model."""
        return self.language_model or (self.new_model and self.described)


def plan(samples: Sequence[Sample], given: Given) -> dict[str, Any]:
    """A config that suits these training samples."""
    lengths = [len(sentence.tokens) for sample in samples for sentence in sample.sentences]
    if not lengths:
        return {}
    value = {
        name: float(np.interp(np.log(len(lengths)), np.log(_CAPTIONS), values))
        for name, values in _VALUES.items()
    }
    config = _schedule(_epochs(value["epochs"]) if given.epochs is None else given.epochs, given)
    architecture: dict[str, Any]
    architecture = {name: round(value[name], 2) for name in ("dropout", "input_dropout")}
    data = {"batch_size": round(value["batch_size"])}
    if given.new_model:
        width = _WIDTH_STEP * round(value["width"] / _WIDTH_STEP)
        decoder = "one_lstm" if len(lengths) < _CAPTIONS_FOR_TWO_LSTMS else "two_lstm"
        architecture |= {"width": width, "embedding": width // 2, "decoder": decoder}
        if given.described:
            architecture |= {"language_model": DEFAULT_LANGUAGE_MODEL, "match_words": True}
        data["min_count"] = round(value["min_count"])
        if given.phrase_posterior:
            refine = min(1.0, len(samples) / _PICTURES_TO_REFINE)
            config["model"]["posterior"] = {
                "class_path": "cvae_grounding.PhrasePosterior",
                "init_args": {"ratio": round(value["ratio"], 2), "refine": round(refine, 2)},
            }
    shortest = min(_MIN_LENGTH, int(np.quantile(lengths, _OUTLIERS, method="lower")))
    longest = max(_MAX_LENGTH, int(np.quantile(lengths, 1 - _OUTLIERS, method="lower")))
    decoding: dict[str, Any] = {"min_length": shortest, "max_length": longest}
    if given.pretrained:
        rate = round(value["captioner_rate"], 2)
        config["model"].setdefault("optimisation", {})["captioner_rate"] = rate
    elif given.marginal:
        decoding |= _RULES_FOR_AN_LSTM
    config["model"] |= {"architecture": architecture, "decoding": decoding}
    return config | {"data": {"init_args": data}}


def _epochs(about: float) -> int:
    """A long run is a whole number of stretches between validations."""
    step = _VALIDATIONS if about > 2 * _VALIDATIONS else 1
    return step * round(about / step)


def _schedule(epochs: int, given: Given) -> dict[str, Any]:
    if epochs < 1:  # Lightning's "none" and "no end"
        return {"model": {}}
    self_critical = round(epochs * _SELF_CRITICAL_SHARE) if given.marginal else 0
    decay = round(_LAST_RATE ** (1 / (epochs - self_critical)), 4)
    model: dict[str, Any] = {"optimisation": {"decay": decay, "decay_every": 1}}
    if self_critical:
        model["objective"] = {
            "class_path": "cvae_grounding.MarginalObjective",
            "init_args": {"self_critical_from": epochs - self_critical},
        }
    # Only a divisor of the epochs has the last one validated.
    validations = max(_VALIDATIONS, _VALIDATED_SAMPLES // (given.val_samples or _VALIDATED_SAMPLES))
    if given.pretrained:  # each takes twice as long
        validations //= 2
    every = max(n for n in range(1, max(1, epochs // validations) + 1) if epochs % n == 0)
    return {"model": model, "trainer": {"max_epochs": epochs, "check_val_every_n_epoch": every}}
