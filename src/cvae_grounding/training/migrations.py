"""Checkpoints of earlier format versions, converted to the present one.

In version 1, phrases were learnt in one of two ways, both linear in the features and in one hidden
layer. So the weights of either become those of a `PhrasePosterior` that gives the same scores.

- A model that grounded class words had its own `PhrasePosterior`, with tables by word id.
- A model that grounded phrases had the entry `phrases`: a correction to the detector's logit, and a
  row that replaced the detector's for some nouns.

Version 3 gave that posterior a refiner and biases, which start at no effect.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from cvae_grounding.core.batch import END, NO_CLASS, UNKNOWN
from cvae_grounding.data.schema import Schema
from cvae_grounding.model.geometry import GEOMETRY_WIDTH
from cvae_grounding.model.phrase import (
    EVIDENCE_RATIO,
    FEATURE_SCALE,
    HIDDEN_WIDTH,
    SCALES,
    TRUST_SCALE,
)
from cvae_grounding.model.refiner import Refiner

_PHRASE_POSTERIOR = "cvae_grounding.PhrasePosterior"
_PREFIX = "network.posterior."
_WEIGHT = 0.4  # of the correction's prior
_EVIDENCE = 0.7 / _WEIGHT  # and of its evidence, beside that
_VERSION_2_WEIGHTS, _VERSION_3_WEIGHTS = 7, 13  # the parameters of a `PhrasePosterior`


def to_version_2(checkpoint: dict[str, Any], entry: dict[str, Any]) -> None:
    """Convert a checkpoint and its entry of ours, in place."""
    state, model = checkpoint["state_dict"], entry["config"]["model"]
    papers = {"class_path": "cvae_grounding.ProjectionEncoder", "init_args": {}}
    entry["config"]["model"].setdefault("encoder", papers)
    if "network.encoder.centre.mean" in state:
        state["network.encoder.mean_appearance"] = state.pop("network.encoder.centre.mean")
    phrases = entry.pop("phrases", None) or {}
    entry["schema"] |= {
        "language": entry["config"].get("data", {}).get("init_args", {}).get("language", "en"),
        "by_phrase": model["grounding"]["by"] == "phrase" or bool(phrases.get("correction")),
    }
    entry["version"], schema = 2, Schema.from_state(entry["schema"])
    old = {key.removeprefix(_PREFIX): state[key] for key in state if key.startswith(_PREFIX)}
    was_ours = model["posterior"]["class_path"].startswith("cvae_grounding.")
    if schema.by_phrase and phrases and (phrases["reads_text"] or phrases["named"]["names"]):
        weights = _from_correction(schema, phrases)
        model["posterior"] = {"class_path": _PHRASE_POSTERIOR, "init_args": {"weight": _WEIGHT}}
        if not phrases["reads_text"]:
            names, rows = phrases["named"]["names"], phrases["named"]["rows"]
            entry["schema"]["all_classes"] = {"names": names, "arrays": [rows[:, :-1], rows[:, -1]]}
    elif "governor_prior.weight" in old:
        weights = _from_word_tables(schema, old, state, model["posterior"]["init_args"])
    else:
        return
    entry["schema"] |= {"terms": ("", *weights.terms), "components": weights.components}
    for name in old:
        del state[_PREFIX + name]
    converted = weights.state_dict(model["posterior"]["init_args"]["weight"])
    state |= {_PREFIX + name: value for name, value in converted.items()}
    if was_ours:
        _forget_adams_moments(checkpoint, len(old.keys() - {"moments"}), _VERSION_2_WEIGHTS)
    else:  # there is no telling which of them are the posterior's
        checkpoint["optimizer_states"] = []


def to_version_3(checkpoint: dict[str, Any], entry: dict[str, Any]) -> None:
    """Convert a checkpoint of version 2 and its entry of ours, in place."""
    entry["version"], state = 3, checkpoint["state_dict"]
    if _PREFIX + "of_any" not in state:
        return
    for name in ("surroundings", "detector_weight"):  # only the loss read these
        state.pop(_PREFIX + name, None)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        refiner = Refiner(GEOMETRY_WIDTH + HIDDEN_WIDTH).state_dict(prefix=f"{_PREFIX}refiner.")
    state |= refiner | {_PREFIX + "bias": torch.zeros_like(state[_PREFIX + "trust"])}
    if entry["config"]["model"]["posterior"]["class_path"].startswith("cvae_grounding."):
        _forget_adams_moments(checkpoint, _VERSION_2_WEIGHTS, _VERSION_3_WEIGHTS)
    else:
        checkpoint["optimizer_states"] = []


class _Weights:
    """Those of a `PhrasePosterior`, before any whitening or scale but its `weight`.

    A vector here multiplies [features ; appearance ; geometry ; hidden], of which the first two
    are only centred. The attributes of those names are their slices.
    """

    def __init__(self, schema: Schema) -> None:
        layout, classifier = schema.layout, schema.classifier
        class_width = classifier.weight.shape[1] if classifier else layout.region_width
        features = layout.region_width + (class_width if classifier and classifier.fc7 else 0)
        self.widths = [features, layout.appearance_width, GEOMETRY_WIDTH, HIDDEN_WIDTH]
        ends = torch.tensor([0, *self.widths]).cumsum(0).tolist()
        self.features, self.appearance, self.geometry, self.hidden = map(slice, ends, ends[1:])
        inputs = {"features": features, "appearance": self.widths[1], "rows": class_width + 1}
        self.components = max(inputs.values())
        self.means = {name: torch.zeros(width) for name, width in inputs.items()}
        self.gains = dict.fromkeys(inputs, 1.0)  # that bring each to about unit variance
        self.terms: dict[str, Tensor] = defaultdict(lambda: torch.zeros(ends[-1]))
        self.distrusted: set[str] = set()
        self.of_rows, self.of_any = torch.zeros(class_width + 1, ends[-1]), torch.zeros(ends[-1])
        self.of_features = torch.zeros(HIDDEN_WIDTH, features)  # the hidden layer's weights
        self.of_geometry, self.bias = torch.zeros(HIDDEN_WIDTH, GEOMETRY_WIDTH), torch.ones(1)

    def state_dict(self, weight: float) -> dict[str, Tensor]:
        widths, gains = torch.tensor(self.widths), self.gains
        scales = torch.tensor(list(SCALES.values())).repeat_interleave(widths, 1)
        gain = torch.tensor([gains["features"], gains["appearance"], 1, 1])
        gain[:2] *= EVIDENCE_RATIO
        scale = dict(zip(SCALES, scales * gain.repeat_interleave(widths), strict=True))
        # Only nouns that the detector did not read have evidence on the features, and that now
        # counts in full.
        scale["noun"][self.features] /= weight * EVIDENCE_RATIO
        terms = [vector / scale[term.partition(" ")[0]] for term, vector in self.terms.items()]
        of_features = self.of_features / (FEATURE_SCALE * gains["features"])
        distrusted = [[term in self.distrusted] for term in ("", *self.terms)]
        state = {
            "scales": scales,
            "terms": torch.stack([torch.zeros_like(self.of_any), *terms]),
            "trust": torch.tensor(distrusted) / -TRUST_SCALE,
            "of_rows": self.of_rows / (scale["row"] * gains["rows"]),
            "of_any": self.of_any / scale["any"],
            "hidden.weight": torch.cat([of_features, self.of_geometry], 1),
            "hidden.bias": self.bias.expand(HIDDEN_WIDTH).clone(),
        }
        for name, mean in self.means.items():
            state |= {f"{name}.mean": mean, f"{name}.axes": gains[name] * torch.eye(len(mean))}
        return state


def _from_correction(schema: Schema, phrases: dict[str, Any]) -> _Weights:
    """The numbers here are the scales that version 1 put on each table."""
    new, old = _Weights(schema), phrases["correction"]
    inputs = slice(len(new.of_rows) - 1)  # the class layer's; its features ended in a constant 1
    if old:
        axes = {name: old[f"{name}.axes"] for name in new.means if f"{name}.axes" in old}
        axes["features"] = axes["features"][inputs]
        for name, matrix in axes.items():
            new.means[name][: len(matrix)] = old[f"{name}.mean"][: len(matrix)]
            new.gains[name] = float(matrix.norm(dim=0).median()) or 1.0
        seen, of_seen = inputs, axes["features"]
        if "appearance" in axes:
            seen, of_seen = new.appearance, axes["appearance"]
        new.of_rows[:, seen] = _EVIDENCE * 0.02 * axes["rows"] @ old["row_evidence"] @ of_seen.T
        new.of_rows[:, new.hidden] = 0.02 * axes["rows"] @ old["row_prior"]
        layer, new.bias = old["hidden.weight"], old["hidden.bias"]
        new.of_features[:, inputs] = 0.5 * layer[:, :-GEOMETRY_WIDTH] @ axes["features"].T
        new.of_geometry = layer[:, -GEOMETRY_WIDTH:]
        for index, word in list(enumerate(phrases["words"]))[1:]:
            if word.endswith(" _"):
                governor = new.terms[f"governor {word.removesuffix(' _')}"]
                governor[new.geometry] = old["governor_place"][index]
                governor[new.hidden] = 0.2 * old["governor_prior"][index]
            if old["modifier"][index].any():
                new.terms[f"modifier {word}"][seen] = (
                    _EVIDENCE * 0.6 * of_seen @ old["modifier"][index]
                )
            if word in phrases["learnt"]["names"]:
                new.terms[f"noun {word}"][inputs] = (
                    _EVIDENCE * 0.3 * axes["features"] @ old["noun"][index]
                )
    for noun, row in zip(phrases["learnt"]["names"], phrases["learnt"]["rows"], strict=True):
        new.distrusted.add(term := f"noun {noun}")
        new.terms[term] += (row - new.means["rows"]) @ new.of_rows
        new.terms[term][inputs] += row[inputs] / _WEIGHT
    return new


def _from_word_tables(
    schema: Schema, old: dict[str, Tensor], state: dict[str, Tensor], arguments: dict[str, Any]
) -> _Weights:
    """The numbers here are the scales that version 1 put on each table."""
    new, vocabulary = _Weights(schema), schema.vocabulary
    mean, deviation = old["moments"][0], old["moments"][1].where(old["moments"].any(), 1.0)
    stored = slice(new.features.stop - len(mean), new.features.stop)  # after any fc7's outputs
    prior = slice(new.geometry.start, new.hidden.stop)
    new.means["features"][stored], new.gains["features"] = mean, float(1 / deviation.mean())
    evidence = (deviation * deviation.mean()).rsqrt()
    layer, new.bias = old["appearance.0.weight"], old["appearance.0.bias"]
    new.of_features[:, stored] = 0.5 * layer[:, :-GEOMETRY_WIDTH] / deviation.mean()
    new.of_geometry = layer[:, -GEOMETRY_WIDTH:]

    governors = torch.zeros(len(vocabulary), len(new.of_any))
    governors[:, stored] = 0.025 * old["governor.weight"] * evidence
    governors[:, prior] = 0.05 * old["governor_prior.weight"]
    new.of_any += governors[UNKNOWN]  # what a governor without a term of its own now gets
    new.of_any[new.hidden] += 0.2 * old["salience.weight"][0]
    new.terms["governor "] = governors[END] - governors[UNKNOWN]
    from_scratch = not arguments.get("gamma", 1)
    for index, word in reversed(list(enumerate(vocabulary.words))[1:UNKNOWN]):  # commonest last
        new.terms[f"governor {word.lower()}"] = governors[index] - governors[UNKNOWN]
        modifier = 0.075 * old["modifier.weight"][index] * evidence
        new.terms[f"modifier {word.lower()}"][stored] = modifier
        if from_scratch:
            named = vocabulary.class_of(word)
            noun = new.terms[f"noun {word if named == NO_CLASS else vocabulary.classes[named]}"]
            noun[stored] = old["noun.weight"][index] * evidence
            noun[new.geometry] = 0.3 * old["noun_prior.weight"][index]
    if not from_scratch:
        rows = functional.normalize(state["network.encoder.detector.classes.weight"])
        shared = functional.linear(rows, old["class_prior.weight"], old["class_prior.bias"])
        for name, place in zip(vocabulary.classes, old["noun_prior.weight"] + shared, strict=False):
            new.terms[f"noun {name}"][new.geometry] = 0.3 * place
    return new


def _forget_adams_moments(checkpoint: dict[str, Any], count: int, new_count: int) -> None:
    """Those of the old posterior, whose `count` weights were the last of the first group."""
    for optimiser in checkpoint.get("optimizer_states", ()):
        groups = optimiser["param_groups"]
        for index in groups[0]["params"][-count:]:
            optimiser["state"].pop(index, None)
        unused = 1 + max(index for group in groups for index in group["params"])
        groups[0]["params"][-count:] = range(unused, unused + new_count)
