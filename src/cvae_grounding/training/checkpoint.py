"""The checkpoint format: Lightning's, with one entry of ours, all tensors and primitives.

    checkpoint["cvae_grounding"] = {"version": 3, "schema": ..., "config": ..., "seed": ...}

`config` has the form of a config file: always `model`, and `data` and `trainer` where known. The
command line adds a `fingerprint` of the training captions. `warming_up` says that q has not been
trained yet. `calibration` is that of confidence, if `fit` made one. A checkpoint of an earlier
version is converted as it is read.
"""

import logging
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import torch

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.files import require_file
from cvae_grounding.training.migrations import to_version_2, to_version_3

KEY = "cvae_grounding"
VERSION = 3

# Options that decide what the saved weights mean, or how Adam's saved state is grouped.
_FIXED = {
    "architecture": (
        "embedding_relu",
        "classifier_relu",
        "frame_encoder",
        "language_model",
        "match_words",
        "coverage",
    ),
    "optimisation": ("detector_rate", "captioner_rate"),
}

T = TypeVar("T")

log = logging.getLogger(__name__)


def read_checkpoint(path: str | Path) -> dict[str, Any]:
    """The whole checkpoint, on the CPU. Tensors are read from disk only when used."""
    path = require_file(Path(path), "Name a checkpoint, such as RUN/checkpoints/last.ckpt.")
    require_intact(path)
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except Exception as error:  # torch raises many types for a damaged or foreign file
        cause = str(error).partition("\n")[0].partition(". ")[0]
        raise InputError(f"{path}: not a readable checkpoint ({cause}). Copy it again.") from None
    own_entry(checkpoint, path)
    return checkpoint


def require_intact(path: Path) -> None:
    """A checkpoint is a zip file, with a checksum for each tensor that torch never looks at."""
    try:
        archive = zipfile.ZipFile(path)
    except Exception:  # a damaged zip raises many types
        raise InputError(f"{path}: truncated, or not a checkpoint. Copy it again.") from None
    try:
        with archive:
            # They are all 0 after `torch.serialization.set_crc32_options(False)`.
            damaged = any(entry.CRC for entry in archive.infolist()) and bool(archive.testzip())
    except Exception:
        damaged = True
    if damaged:
        raise InputError(f"{path}: damaged, as a checksum shows. Copy it again, or use a backup.")


def as_trained(settings: T, section: str, entry: dict[str, Any], path: object) -> T:
    """`settings` with the checkpoint's values for those options that its state depends on.

    So a config that has gained one of them since the run started leaves the run as it was.
    """
    kind: Any = type(settings)
    saved = entry["config"]["model"][section]
    for name in _FIXED[section]:
        value = saved.get(name, getattr(kind, name))
        if getattr(settings, name) != value:
            log.warning(f"{path}: was trained with `{section}.{name}` {value}, which stays.")
            settings = replace(settings, **{name: value})  # type: ignore[type-var]
    return settings


def own_entry(checkpoint: object, path: object) -> dict[str, Any]:
    """Our entry in a checkpoint, which is first brought to the present version, in place."""
    if not isinstance(checkpoint, dict) or KEY not in checkpoint:
        raise InputError(f"{path}: not a cvae-grounding checkpoint. Use one that `fit` wrote.")
    if checkpoint[KEY].get("version") == 1:
        to_version_2(checkpoint, checkpoint[KEY])
    if checkpoint[KEY].get("version") == 2:
        to_version_3(checkpoint, checkpoint[KEY])
    if (version := checkpoint[KEY].get("version")) != VERSION:
        raise InputError(
            f"{path}: checkpoint version {version}, but this release reads up to {VERSION}. "
            "Upgrade cvae-grounding."
        )
    return checkpoint[KEY]


def saved_config(path: Path, *sections: str) -> dict[str, Any]:
    """The config of the run that wrote a checkpoint, or only the sections named."""
    config = read_checkpoint(path)[KEY]["config"]
    return {name: config[name] for name in sections or config}
