"""The options by which runs are grouped, and group names made of those that differ."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from cvae_grounding.model.architecture import Architecture
from cvae_grounding.model.decoding import Decoding
from cvae_grounding.model.grounding import Grounding
from cvae_grounding.training.comparing.run import Run
from cvae_grounding.training.optimisation import Optimisation
from cvae_grounding.training.runs import run_of

Options = dict[str, str]
"""Values as text, by dotted name, as in `model.beta.cap`."""

# The values of options that a config from an earlier release lacks.
_DEFAULTS = {
    "architecture": asdict(Architecture()),
    "optimisation": asdict(Optimisation()),
    "grounding": asdict(Grounding()),
    "decoding": asdict(Decoding()),
    "encoder": {"class_path": "ProjectionEncoder"},
}
# These say where a run goes and what it reports, and do not change what it learns.
_INCIDENTAL = (
    *("data.num_workers", "data.eval_batch_size", "data.test_split", "data.pictures"),
    *("trainer.default_root_dir", "trainer.logger", "trainer.log_every_n_steps"),
    *("trainer.enable_progress_bar", "trainer.enable_model_summary", "trainer.profiler"),
    *("trainer.accelerator", "trainer.num_sanity_val_steps", "model.init_from"),
)


def options_of(run: Run, follow_start: bool = True) -> Options:
    """A run's options, without the seed and the incidental ones.

    Each seed of a fine-tuned run starts from a different checkpoint, so that path is replaced by
    the options of the run that made the checkpoint.
    """
    config = {section: run.config.get(section) or {} for section in ("model", "data", "trainer")}
    options = dict(_flatten({"model": _DEFAULTS})) | dict(_flatten(config))
    options.setdefault("data.language", "en")  # a config may be older than this option too
    if (start := config["model"].get("init_from")) is not None:
        if follow_start and (earlier := run_of(Path(start))) is not None:
            inherited = options_of(Run(earlier), follow_start=False)
            options |= {f"init_from.{name}": value for name, value in inherited.items()}
            options["init_from"] = Path(start).name
        else:
            options["init_from"] = str(start)
    return {
        name: value
        for name, value in options.items()
        if not any(f"{name}.".startswith(f"{incidental}.") for incidental in _INCIDENTAL)
    }


def names_by_difference(groups: Sequence[Options]) -> list[str]:
    """Each group's values of the options that differ, as in `beta=LinearBeta, beta.cap=0.5`.

    The arguments of a class are shown only where two groups with that class differ in them.
    """
    every = dict.fromkeys(name for options in groups for name in options)
    differing = [name for name in every if _differs(name, groups)]
    short = {name: _shortest(name, differing) for name in differing}
    return [
        ", ".join(
            f"{short[name]}={options.get(name, 'none')}"
            for name in differing
            if name in options or _parent(name, groups) is None
        )
        for options in groups
    ]


def _flatten(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """Values by dotted name: `beta` for `beta.class_path`, `beta.cap` for `beta.init_args.cap`."""
    if not isinstance(value, Mapping):
        if value is not None:  # so that null equals absent
            yield name, _text(value)
        return
    for key, item in value.items():
        if key == "class_path":
            yield name, _text(value)
        else:
            yield from _flatten(item, name if key == "init_args" else f"{name}.{key}".lstrip("."))


def _text(value: Any) -> str:
    if isinstance(value, Mapping) and "class_path" in value:
        return str(value["class_path"]).removeprefix("cvae_grounding.")
    if isinstance(value, float) and value.is_integer() and value != 1:  # to Lightning, 1.0 is 100%
        return str(int(value))
    return value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)


def _parent(name: str, groups: Sequence[Options]) -> str | None:
    """The nearest option above it in which the groups differ, such as an argument's class."""
    while name := name.rpartition(".")[0]:
        if len({options.get(name) for options in groups}) > 1:
            return name
    return None


def _differs(name: str, groups: Sequence[Options]) -> bool:
    """Whether the option differs between groups that agree on its parent."""
    parent = _parent(name, groups) or ""
    values: dict[str | None, set[str | None]] = {}
    for options in groups:
        values.setdefault(options.get(parent), set()).add(options.get(name))
    return any(len(found) > 1 for found in values.values())


def _shortest(name: str, names: Sequence[str]) -> str:
    """The name without its section, such as `model.`, if that leaves it unique."""
    rest = name.partition(".")[2]
    clashes = sum(other.partition(".")[2] == rest for other in names) > 1
    return name if clashes or not rest or name.startswith("init_from") else rest
