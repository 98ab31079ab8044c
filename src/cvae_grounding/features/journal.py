"""A file with an undo log, which survives a kill or a full disk in the middle of a write."""

import io
import os
import struct
from pathlib import Path
from typing import Any

from filelock import lock_descriptor

from cvae_grounding.core.errors import InputError

_SIZE = struct.Struct("<Q")
_EXTENT = struct.Struct("<QQ")  # offset and length


class JournaledFile(io.FileIO):
    """Opens, locked, as it was at its last `commit`.

    HDF5 updates its files in place, and one that met a full disk or a kill may never open again.
    So `<path>.undo` keeps the committed size, and then each run of bytes before it is overwritten.

    HDF5 cannot close a file once a write has failed, so writes never raise: from the first failure
    on they are dropped, and `check` raises it.
    """

    def __init__(self, path: Path) -> None:
        path.touch()
        super().__init__(path, "r+")
        self._path, self._undo_path = path, path.with_name(path.name + ".undo")
        self._failure: OSError | None = None
        try:
            self._lock()
            self._roll_back()
        except BaseException:
            self.close()
            raise

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        length = len(rest)
        try:
            if self._preserve(self.tell(), self.tell() + length):
                while rest:
                    rest = rest[super().write(rest) :]
        except OSError as error:
            self._failure = error
        return length

    def truncate(self, size: int | None = None) -> int:
        size = self.tell() if size is None else size
        try:
            if self._preserve(size, self._committed):
                super().truncate(size)
        except OSError as error:
            self._failure = error
        return size

    def check(self) -> None:
        if self._failure is not None:
            raise self._failure

    def commit(self) -> None:
        self._sync()
        self._reset_log()

    def clear(self) -> None:
        """Empty the file. This cannot be rolled back."""
        super().truncate(0)
        self._reset_log()

    def publish(self, target: Path) -> None:
        """Rename the file as it now stands."""
        self._sync()
        self._path.replace(target)
        self._reset_log()

    def _sync(self) -> None:
        self.check()
        os.fsync(self.fileno())

    def _reset_log(self) -> None:
        self._undo_path.unlink(missing_ok=True)
        self._committed = os.fstat(self.fileno()).st_size
        self._changed = False

    def _lock(self) -> None:
        try:
            taken = not lock_descriptor(self.fileno(), blocking=False)
        except OSError:  # some cluster file systems have no locks
            return
        if taken:
            raise InputError(f"{self._path}: another process is writing it. Wait, or stop that.")

    def _preserve(self, start: int, stop: int) -> bool:
        """Journal the committed bytes in this range, and tell whether they may now be changed."""
        if self._failure is not None:
            return False
        record = b"" if self._changed else _SIZE.pack(self._committed)
        if (length := min(stop, self._committed) - start) > 0:
            old = os.pread(self.fileno(), length, start)
            record += _EXTENT.pack(start, len(old)) + old
        if record:
            with self._undo_path.open("ab") as undo:
                undo.write(record)
            self._changed = True
        return True

    def _roll_back(self) -> None:
        journal = self._undo_path.read_bytes() if self._undo_path.exists() else b""
        # If the file is empty, any journal beside it belongs to an earlier file, since removed.
        if len(journal) >= _SIZE.size and os.fstat(self.fileno()).st_size:
            super().truncate(*_SIZE.unpack_from(journal))
            runs, position = [], _SIZE.size
            while position + _EXTENT.size <= len(journal):
                offset, length = _EXTENT.unpack_from(journal, position)
                position += _EXTENT.size + length
                runs.append((offset, journal[position - length : position]))
            with self._path.open("r+b") as file:
                for offset, old in reversed(runs):
                    file.seek(offset)
                    file.write(old)
        self._reset_log()
