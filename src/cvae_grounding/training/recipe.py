"""An object as the `class_path` and `init_args` that make it again, in plain data."""

import inspect
from dataclasses import asdict, is_dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

import cvae_grounding
from cvae_grounding.core.errors import InputError

T = TypeVar("T")


def describe(instance: object) -> dict[str, Any]:
    """Read the constructor's arguments back from the attributes of the same names.

    Those that the class lists in `unrecorded`, such as data in memory, are left out.
    """
    kind = type(instance)
    # Our classes are recorded by their exported names, which stay when their modules move.
    ours = kind.__module__.startswith("cvae_grounding.")
    public = ours and kind.__name__ in cvae_grounding.__all__
    path = f"{'cvae_grounding' if public else kind.__module__}.{kind.__qualname__}"
    names = [name for name in _argument_names(kind) if name not in getattr(kind, "unrecorded", ())]
    try:
        arguments = {name: _plain(getattr(instance, name)) for name in names}
    except (AttributeError, TypeError) as error:
        raise InputError(
            f"{path} cannot be recorded in a checkpoint ({error}). Keep each argument of its "
            "constructor, as plain data, in an attribute of the same name."
        ) from None
    return {"class_path": path, "init_args": arguments}


def rebuild(recipe: dict[str, Any], base: type[T]) -> T:
    """Make the object again. Only a subclass of `base` is ever called."""
    return import_subclass(recipe["class_path"], (base,))(**recipe["init_args"])


def import_subclass(path: str, bases: tuple[type, ...]) -> type:
    module, _, name = path.rpartition(".")
    kind = getattr(import_module(module), name)
    if not (isinstance(kind, type) and issubclass(kind, bases)):
        raise ImportError(f"{path} is not a {' or '.join(base.__name__ for base in bases)}")
    return kind


def _argument_names(kind: type) -> list[str]:
    """Follow `**kwargs` up through the base classes."""
    names = []
    for base in kind.__mro__:
        if not inspect.isfunction(constructor := vars(base).get("__init__")):
            continue
        parameters = list(inspect.signature(constructor).parameters.values())[1:]
        names += [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        if not any(p.kind is p.VAR_KEYWORD for p in parameters):
            break
    return names


def _plain(value: object) -> Any:
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, Path):
        return str(value)
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if is_dataclass(value) and not isinstance(value, type):
        return _plain(asdict(value))
    raise TypeError(f"a {type(value).__name__} is not plain data")
