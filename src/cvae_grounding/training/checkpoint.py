"""The checkpoint format: Lightning's, with one entry of ours, all tensors and primitives.

    checkpoint["cvae_grounding"] = {"version": 1, "schema": ..., "config": ..., "seed": ...}

`config` has the form of a config file: always `model`, and `data` and `trainer` where known.
"""

import zipfile
from pathlib import Path
from typing import Any

import torch

from cvae_grounding.core.errors import InputError
from cvae_grounding.io.files import require_file

KEY = "cvae_grounding"
VERSION = 1


def read_checkpoint(path: str | Path) -> dict[str, Any]:
    """The whole checkpoint, on the CPU. Tensors are read from disk only when used."""
    path = require_file(Path(path), "Name a checkpoint, such as RUN/checkpoints/last.ckpt.")
    if not zipfile.is_zipfile(path):
        raise InputError(f"{path}: truncated, or not a checkpoint. Copy it again.")
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except Exception as error:  # torch raises many types for a damaged or foreign file
        cause = str(error).partition("\n")[0].partition(". ")[0]
        raise InputError(f"{path}: not a readable checkpoint ({cause}). Copy it again.") from None
    own_entry(checkpoint, path)
    return checkpoint


def own_entry(checkpoint: object, path: object) -> dict[str, Any]:
    if not isinstance(checkpoint, dict) or KEY not in checkpoint:
        raise InputError(f"{path}: not a cvae-grounding checkpoint. Use one that `fit` wrote.")
    if (version := checkpoint[KEY].get("version")) != VERSION:
        raise InputError(
            f"{path}: checkpoint version {version}, but this release reads version {VERSION}. "
            "Upgrade cvae-grounding."
        )
    return checkpoint[KEY]


def saved_config(path: Path, *sections: str) -> dict[str, Any]:
    """The config of the run that wrote a checkpoint, or only the sections named."""
    config = read_checkpoint(path)[KEY]["config"]
    return {name: config[name] for name in sections or config}
