"""Telling whether a file is still the one that features or boxes were made from."""

import hashlib
from pathlib import Path

_CHUNK_BYTES = 2**20
_MOST_CHUNKS = 64  # of a larger file, such as a film, an even spread is read


def stamp_of(path: Path) -> str:
    """The file's size and a hash of its content, which a copy keeps. Empty if it is unreadable."""
    digest = hashlib.sha256()
    try:
        size = path.stat().st_size
        with path.open("rb") as file:
            for start in range(0, size, max(_CHUNK_BYTES, size // _MOST_CHUNKS)):
                file.seek(start)
                digest.update(file.read(_CHUNK_BYTES))
    except OSError:
        return ""
    return f"{size} {digest.hexdigest()[:32]}"


def may_be_same(recorded: str, current: str) -> bool:
    """Whether nothing in a recorded stamp contradicts the current one.

    Stores of extractor settings version 1 hold a size and two times. Only their size can tell.
    """
    if not recorded or not current:
        return True
    size, *rest = recorded.split()
    return recorded == current if len(rest) == 1 else size == current.split()[0]
