"""A first look at the arguments of `fit` and `test`, to put their sources in order."""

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
    """The config files and the flags. A flag beats every file, wherever it stands."""

    def __init__(self, args: Sequence[str]) -> None:
        parser = argparse.ArgumentParser("cvae-ground", add_help=False, allow_abbrev=False)
        parser.add_argument("-c", "--config", action="append", default=[])
        found, flags = parser.parse_known_args(args)
        self.flags = ["--help" if flag == "--help_all" else flag for flag in flags]
        self.files = [find_config(name) for name in found.config]
        self._contents = [read_yaml(path) for path in self.files]

    @property
    def name(self) -> str | None:
        """What a run made from these configs is called."""
        return self.files[0].stem if self.files else None

    @property
    def wants_help(self) -> bool:
        return any(
            flag == "--help" or flag.partition("=")[0].endswith(".help") for flag in self.flags
        )

    def path(self, key: str) -> Path | None:
        """The value of a path option such as `trainer.default_root_dir`."""
        parser = argparse.ArgumentParser("cvae-ground", add_help=False, allow_abbrev=False)
        parser.add_argument(f"--{key}", dest="value")
        value = parser.parse_known_args(self.flags)[0].value or self.in_files(key)
        return None if value in (None, "null") else Path(str(value))

    def in_files(self, key: str) -> Any:
        """The value in the last file that gives one."""
        for content in reversed(self._contents):
            for part in key.split("."):
                content = content.get(part) if isinstance(content, dict) else None
            if content is not None:
                return content
        return None

    def ordered(self, *defaults: dict[str, Any] | None) -> list[str]:
        """For the real parser, in rising precedence: `defaults`, the files, the flags."""
        configs = [yaml.safe_dump(config) for config in defaults if config]
        return [*(f"--config={config}" for config in (*configs, *self.files)), *self.flags]


def find_config(name: str) -> Path:
    """The file of that name, or else the shipped config."""
    for path in (Path(name), SHIPPED / name, SHIPPED / f"{name}.yaml"):
        if path.is_file():
            return path
    shipped = ", ".join(sorted(path.name for path in SHIPPED.glob("*.yaml")))
    raise InputError(f"{name}: no such config. Name a file, or one of: {shipped}.")
