"""What a checkpoint's saved config may make us build.

The parser builds any class that a config names in a free-form argument, and imports any function.
That suits a user's own file, but a checkpoint may come from anyone.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import yaml
from jsonargparse import Namespace
from pytorch_lightning import Callback
from pytorch_lightning.accelerators import Accelerator
from pytorch_lightning.loggers import Logger
from pytorch_lightning.plugins import CheckpointIO, LayerSync, Precision
from pytorch_lightning.plugins.environments import ClusterEnvironment
from pytorch_lightning.profilers import Profiler
from pytorch_lightning.strategies import Strategy
from torch.utils.data import Dataset

from cvae_grounding.data.base import GroundingDataModule
from cvae_grounding.training.module import SWAPPABLE
from cvae_grounding.training.recipe import import_subclass

Bases = tuple[type, ...]

_PLUGINS = Precision, ClusterEnvironment, CheckpointIO, LayerSync
_PLACES: dict[str, Bases] = {
    **{f"model.{name}": (base,) for name, base in SWAPPABLE.items()},
    "data": (GroundingDataModule,),
    **{f"data.init_args.{split}": (Dataset,) for split in ("train", "val", "test")},
    "trainer.accelerator": (Accelerator,),
    "trainer.callbacks": (Callback,),
    "trainer.logger": (Logger,),
    "trainer.plugins": _PLUGINS,
    "trainer.profiler": (Profiler,),
    "trainer.strategy": (Strategy,),
    "trainer.strategy.init_args.cluster_environment": (ClusterEnvironment,),
}
"""Where a class may be named, and what it must be a subclass of. All else is plain values."""


def untrusted(value: Any, place: str = "") -> Iterator[str]:
    """The places of a parsed config that would run other code than their own kind of class."""
    if isinstance(value, Namespace):
        value = value.as_dict()
    if isinstance(value, Mapping):
        if "class_path" in value and not _is_subclass(value["class_path"], _PLACES.get(place, ())):
            yield place
        for key, item in value.items():
            # A key with a dot would pose as two.
            yield from untrusted(item, f"{place}.{str(key).replace('.', '_')}".lstrip("."))
    elif isinstance(value, list | tuple | set):
        for item in value:
            yield from untrusted(item, place)
    elif callable(value):
        yield place
    elif isinstance(value, str):  # the parser may yet read it as YAML
        with suppress(yaml.YAMLError, ValueError):
            if (inner := yaml.safe_load(value)) != value:
                yield from untrusted(inner, place)


def _is_subclass(path: object, bases: Bases) -> bool:
    with suppress(ImportError, AttributeError, ValueError):
        return bool(bases) and bool(import_subclass(str(path), bases))
    return False
