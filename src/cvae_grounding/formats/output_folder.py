"""A folder in which a command replaces and removes only what a command has written."""

import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from cvae_grounding.core.errors import InputError
from cvae_grounding.formats.output_marks import recognise_outputs
from cvae_grounding.formats.own.ids import without_suffix
from cvae_grounding.io.files import read_lines, write_text
from cvae_grounding.io.signals import uninterrupted

MANIFEST = ".cvae-grounding-files"
"""A line of JSON for each file written: its name and its SHA-256. A name's last line counts."""

EXPORTS_MANIFEST = ".cvae-grounding-exports"
"""`export` has its own, so that it cannot replace the predictions that it reads."""

_LONGEST_STEM = 50


class OutputFolder:
    """Files are named by their path within it. One that the user has edited is the user's.

    Args:
        option: The option that chose the folder, for messages.
    """

    def __init__(self, path: Path, option: str = "--output_dir", manifest: str = MANIFEST) -> None:
        self.path, self._option, self._manifest = path, option, path / manifest
        self._is_compact = False

    def owns(self, name: str) -> bool:
        return name in self._hashes and self._hashes[name] == _hash(self.path / name) != ""

    def is_free(self, name: str) -> bool:
        """Whether writing that file would destroy nothing of the user's."""
        return not os.path.lexists(self.path / name) or self.owns(name)

    def require_free(self, *names: str) -> None:
        for name in names:
            if not self.is_free(name):
                raise InputError(
                    f"{self.path / name}: would be replaced, but cvae-ground did not write it, or "
                    f"it has been edited since. Move it, or choose another {self._option}."
                )

    @contextmanager
    def writing(self, *names: str) -> Iterator[None]:
        """The block may write any of these files. From then on they count as ours."""
        self.require_free(*names)
        with uninterrupted():
            try:
                yield
            finally:
                hashes = {name: _hash(self.path / name) for name in names}
                self._record({name: value for name, value in hashes.items() if value})

    def remove(self, name: str) -> None:
        """Delete the file if it is ours."""
        if self.owns(name):
            with suppress(OSError):
                (self.path / name).unlink()

    def remove_others(self, prefix: str, kept: Container[str]) -> None:
        """Delete our files whose names begin so, except those that are `kept`."""
        for name in self._hashes:
            if name.startswith(prefix) and name not in kept and ".." not in Path(name).parts:
                self.remove(name)

    @cached_property
    def _hashes(self) -> dict[str, str]:
        if not os.path.lexists(manifest := self._manifest):
            names = recognise_outputs(self.path) if manifest.name == MANIFEST else ()
            return {name: _hash(self.path / name) for name in names}
        hashes = {}
        for line in read_lines(manifest):
            with suppress(ValueError, TypeError):  # a line that a kill has cut short
                name, value = json.loads(line)
                hashes[str(name)] = str(value)
        return hashes

    def _record(self, hashes: dict[str, str]) -> None:
        """The first time, the manifest is written afresh. After that, lines are added."""
        if not hashes:
            return
        manifest = self._manifest
        self._hashes.update(hashes)
        if not self._is_compact:
            kept = {n: value for n, value in self._hashes.items() if os.path.lexists(self.path / n)}
            write_text(manifest, _lines(kept))
            self._is_compact = True
            return
        try:
            with manifest.open("a", encoding="utf-8") as file:
                file.write(_lines(hashes))
        except OSError as error:
            raise InputError(
                f"{manifest}: could not be written ({error.strerror}). Free some disk space."
            ) from None


class Stems:
    """Plain names for the files of samples, of which no two are the same in any case."""

    def __init__(self) -> None:
        self._uses: Counter[str] = Counter()
        self._taken: set[str] = set()

    def take(self, sample_id: str, ending: str = "") -> str:
        """A name that is asked for again gets `-2`, `-3` and so on."""
        stem = re.sub(r"[^\w-]+", "_", without_suffix(sample_id))[-_LONGEST_STEM:] + ending
        while True:
            self._uses[stem.casefold()] += 1
            number = self._uses[stem.casefold()]
            name = stem if number == 1 else f"{stem}-{number}"
            if name.casefold() not in self._taken:
                self._taken.add(name.casefold())
                return name


def _lines(hashes: dict[str, str]) -> str:
    return "".join(f"{json.dumps(entry)}\n" for entry in hashes.items() if entry[1])


def _hash(path: Path) -> str:
    """Empty for anything but a readable file."""
    with suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return ""
