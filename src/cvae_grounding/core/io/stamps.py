"""File stamps, which tell whether a file is still the one that features or boxes were made from.

A stamp is `SIZE HASH`. Older stores hold `SIZE MTIME CTIME`, which copying changes.
"""

import hashlib
from pathlib import Path

_CHUNK_BYTES = 2**20
_MAX_CHUNKS = 64  # of a larger file, evenly spaced chunks are hashed


def stamp_of(path: Path) -> str:
    """The file's size and a hash of its content. Empty if it cannot be read."""
    digest = hashlib.sha256()
    try:
        size = path.stat().st_size
        with path.open("rb") as file:
            for start in range(0, size, max(_CHUNK_BYTES, size // _MAX_CHUNKS)):
                file.seek(start)
                digest.update(file.read(_CHUNK_BYTES))
    except OSError:
        return ""
    return f"{size} {digest.hexdigest()[:32]}"


def may_be_same(recorded: str, current: str) -> bool:
    """False only if the two stamps prove that the files differ."""
    if not recorded or not current:
        return True
    size, *rest = recorded.split()
    return recorded == current if len(rest) == 1 else size == current.split()[0]


def is_same(recorded: str, current: str, path: Path) -> bool:
    """True only if the file at `path`, whose stamp is `current`, is proved to be unchanged."""
    if not current or recorded == current:
        return bool(current)
    status = path.stat()
    return recorded.startswith(f"{status.st_size} {status.st_mtime_ns} ")
