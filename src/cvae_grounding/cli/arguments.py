"""A first look at the arguments of `fit` and `test`, which decides what checkpoint they read."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

import cvae_grounding
from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.files import read_yaml

_PACKAGE = Path(cvae_grounding.__file__).parent
SHIPPED = next(p for p in (_PACKAGE / "configs", _PACKAGE.parents[1] / "configs") if p.is_dir())
"""The configs: inside an installed package, or at the top of a checkout."""


class Arguments:
    """The config files and the flags. A flag beats every file, wherever it stands.

    Attributes:
        name: What a run made from these configs is called.
    """

    def __init__(self, args: Sequence[str]) -> None:
        configs, flags = _take(args, "-c", "--config")
        self.flags = ["--help" if flag == "--help_all" else flag for flag in flags]
        self.files = [_find_config(name) for name in configs]
        self.name = self.files[0].stem if self.files else None
        self._contents = [read_yaml(path) for path in self.files]

    def value(self, key: str) -> Any:
        """What the flags, or else the files, give for a key such as `model.init_from`."""
        flagged, _ = _take(self.flags, f"--{key}")
        return flagged[-1] if flagged else self.in_files(key)

    def path(self, key: str) -> Path | None:
        value = self.value(key)
        return None if value in (None, "", "null") else Path(str(value))

    def in_files(self, key: str) -> Any:
        """The value in the last file that gives one."""
        for content in reversed(self._contents):
            for part in key.split("."):
                content = content.get(part) if isinstance(content, dict) else None
            if content is not None:
                return content
        return None

    def ordered(self, *defaults: dict[str, Any]) -> list[str]:
        """For the real parser, in rising precedence: `defaults`, the files, the flags."""
        configs = [yaml.safe_dump(config) for config in defaults if config]
        return [*(f"--config={config}" for config in (*configs, *self.files)), *self.flags]


def _take(args: Sequence[str], *spellings: str) -> tuple[list[str], list[str]]:
    """The values of one option, and the other arguments."""
    parser = argparse.ArgumentParser("cvae-ground", add_help=False, allow_abbrev=False)
    parser.add_argument(*spellings, dest="values", metavar="VALUE", action="append", default=[])
    found, others = parser.parse_known_args(args)
    return found.values, others


def _find_config(name: str) -> Path:
    """The file of that name, or else the shipped config."""
    for path in (Path(name), SHIPPED / name, SHIPPED / f"{name}.yaml"):
        if path.is_file():
            return path
    shipped = ", ".join(sorted(path.name for path in SHIPPED.glob("*.yaml")))
    raise InputError(f"{name}: no such config. Name a file, or one of: {shipped}.")
