"""Finding the pictures or videos in a folder, and giving them ids."""

import os
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

from cvae_grounding.core.errors import InputError


def find_files(source: Path, suffixes: Collection[str]) -> dict[str, Path]:
    """The files with these lower-case extensions, at any depth, by id. Hidden ones are left out.

    An id is the path within `source`, without its extension unless two files differ only in that.
    `source` may also be one file.
    """
    if not source.exists():
        raise InputError(f"{source}: no such folder or file. Check the path.")
    folder, paths = (source, _walk(source)) if source.is_dir() else (source.parent, iter([source]))
    found = sorted(path.relative_to(folder) for path in paths if path.suffix.lower() in suffixes)
    uses = Counter(path.with_suffix("") for path in found)
    return {
        _text(path if uses[path.with_suffix("")] > 1 else path.with_suffix("")): folder / path
        for path in found
    }


def _walk(source: Path) -> Iterator[Path]:
    seen = set()
    for parent, folders, names in os.walk(source, followlinks=True):
        real = Path(parent).resolve()
        if real in seen:  # a link back to a folder already listed
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in names if not name.startswith("."))


def _text(path: Path) -> str:
    """Ids are UTF-8, which a file's name need not be."""
    return os.fsencode(path.as_posix()).decode(errors="backslashreplace")
