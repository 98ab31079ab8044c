"""A pretrained model's files, from the Hugging Face hub or a folder.

They are read without transformers, whose import takes longer than the first picture does.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.extra import needing_extra

Weights = dict[str, Tensor]
"""By name. A layer called `dense` has `dense.weight` and `dense.bias`."""


@contextmanager
def loading(name: str, kind: str) -> Iterator[None]:
    """Report in one line a failure to import a library, or to load `name` as this kind of model."""
    with needing_extra():
        from safetensors import SafetensorError

        try:
            yield
        except (OSError, ValueError, RuntimeError, KeyError, SafetensorError) as error:
            cause = str(error).partition("\n")[0]
            cause = f"it lacks weights such as {cause}" if isinstance(error, KeyError) else cause
            raise InputError(
                f"{name}: cannot be loaded as {kind} ({cause}). Name one on the Hugging Face hub "
                "and check the connection, or give a folder that holds one."
            ) from None


class Pretrained:
    """A model of one of these `kinds`. Use it within `loading`.

    Attributes:
        config: Its `config.json`, which leaves out what is the default.
    """

    def __init__(self, name: str, revision: str | None, *kinds: str) -> None:
        self._name, self._revision = name, revision
        self.config: dict[str, Any] = json.loads(self.file("config.json").read_bytes())
        if (found := self.config.get("model_type")) not in kinds:
            raise ValueError(f"it is a {found} model")

    def file(self, *names: str) -> Path:
        """The first of these that it has. One that has been downloaded before needs no network."""
        if Path(self._name).is_dir():
            for path in filter(Path.is_file, (Path(self._name, name) for name in names)):
                return path
        else:
            from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

            for name in names if self._revision else ():
                if isinstance(
                    kept := try_to_load_from_cache(self._name, name, None, self._revision), str
                ):
                    return Path(kept)
            for name in names:
                with suppress(errors.RemoteEntryNotFoundError):
                    return Path(hf_hub_download(self._name, name, revision=self._revision))
        raise ValueError(f"it has no {names[0]}")

    @property
    def weights_file(self) -> Path:
        return self.file("model.safetensors", "pytorch_model.bin")

    def weights(self) -> Weights:
        """In float32. They are mapped into memory, and read only when they are used."""
        from safetensors.torch import load_file

        if (path := self.weights_file).suffix == ".bin":
            found = torch.load(path, "cpu", weights_only=True, mmap=True)
        else:
            found = load_file(path)
        return {name: tensor.float() for name, tensor in found.items()}


def under(weights: Weights, *prefixes: str) -> Weights:
    """Those whose names start with one of `prefixes` and a dot, by the rest of their names."""
    return {
        name.removeprefix(f"{prefix}."): tensor
        for name, tensor in weights.items()
        for prefix in prefixes
        if name.startswith(f"{prefix}.")
    }


def layer_of(weights: Weights, name: str) -> tuple[Tensor, Tensor]:
    """A layer's weight and bias."""
    return weights[f"{name}.weight"], weights[f"{name}.bias"]
