"""Tensors that take seconds to derive from a model's weights, kept beside the hub's models."""

import hashlib
import tempfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from cvae_grounding.features.extraction.pretrained import Weights

# Raise this if the same weights ever come to give other tensors.
_VERSION = 1


def cached(source: Path, recipe: object, make: Callable[[], Weights]) -> Weights:
    """What `make` derives from the file `source`. `recipe` says what else it depends on.

    An entry that is damaged, or is of an earlier `source`, is made again. Where nothing can be
    written, it is made each time. Entries hold only tensors, so they can run no code.
    """
    from huggingface_hub import constants
    from safetensors import SafetensorError, safe_open
    from safetensors.torch import save_file

    name = hashlib.sha256(ascii((source.resolve(), recipe)).encode()).hexdigest()[:32]
    path = Path(constants.HF_ASSETS_CACHE, "cvae-grounding", f"{name}.safetensors")
    status = source.stat()
    origin = ascii((_VERSION, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    with suppress(OSError, SafetensorError), safe_open(path, "pt") as file:
        tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        if file.metadata() == {"origin": origin, "checksum": _checksum(tensors)}:
            return tensors
    tensors = {key: tensor.contiguous() for key, tensor in make().items()}
    with suppress(OSError, SafetensorError):
        path.parent.mkdir(parents=True, exist_ok=True)
        # Several processes may be at this, so each writes in a folder of its own.
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            scratch = Path(folder, path.name)
            save_file(tensors, scratch, {"origin": origin, "checksum": _checksum(tensors)})
            scratch.replace(path)
    return tensors


def _checksum(tensors: Weights) -> str:
    total = 0
    for name, tensor in sorted(tensors.items()):
        total = zlib.crc32(
            tensor.numpy().data, zlib.crc32(ascii((name, tensor.shape)).encode(), total)
        )
    return str(total)
