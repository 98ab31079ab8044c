"""Finding the pictures or videos in a folder, and giving them ids."""

import logging
import os
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from cvae_grounding.core.errors import InputError, counted, listed

log = logging.getLogger(__name__)


class Listing:
    """The files in a folder, at any depth. The source may also be one file."""

    def __init__(self, source: Path) -> None:
        if not source.exists():
            raise InputError(f"{source}: no such folder or file. Check the path.")
        self._source = source
        self._folder = source if source.is_dir() else source.parent
        self._files = [] if source.is_dir() else [Path(source.name)]
        self._hidden: list[Path] = []
        self._unlisted: list[str] = []
        if source.is_dir():
            self._walk()

    def find(self, suffixes: Collection[str]) -> dict[str, Path]:
        """The files with these lower-case extensions, by id. Hidden ones are left out.

        An id is the path within the source, without its extension unless two files differ only in
        that.
        """
        found = sorted(path for path in self._files if path.suffix.lower() in suffixes)
        stems = [path.with_suffix("") for path in found]
        uses = Counter(stems)
        return {
            path_text(path if uses[stem] > 1 else stem): self._folder / path
            for path, stem in zip(found, stems, strict=True)
        }

    def report_passed_over(self, suffixes: Collection[str], used: Collection[Path] = ()) -> None:
        """Warn of everything that `find(suffixes)` leaves out, except the files in `used`."""
        known = {path.absolute() for path in used}
        others = [
            path
            for path in self._files
            if path.suffix.lower() not in suffixes and (self._folder / path).absolute() not in known
        ]
        # The rarest kinds come first, so that a thousand sidecar files do not hide a raw photo.
        kinds = Counter(path.suffix.lower() for path in others)
        others.sort(key=lambda path: (kinds[path.suffix.lower()], path))
        hidden = sorted(path for path in self._hidden if path.suffix.lower() in suffixes)
        for noun, cause, names in (
            ("file", " of another kind", [*map(path_text, others)]),
            ("hidden file", "", [*map(path_text, hidden)]),
            ("folder", "", self._unlisted),
        ):
            if names:
                what = f"{counted(len(names), noun)}{cause}"
                log.warning(f"{self._source}: passed over {what}: {listed(names)}")

    def _walk(self) -> None:
        def pass_over(folder: str | Path, cause: str | None) -> None:
            self._unlisted.append(f"{path_text(Path(folder).relative_to(self._folder))} ({cause})")

        seen = set()
        for parent, folders, names in os.walk(
            self._source, onerror=lambda e: pass_over(e.filename, e.strerror), followlinks=True
        ):
            if (real := Path(parent).resolve()) in seen:
                pass_over(parent, "a link makes it the same as another")
                folders.clear()
                continue
            seen.add(real)
            for name in sorted(name for name in folders if name.startswith(".")):
                pass_over(Path(parent, name), "hidden")
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            within = Path(parent).relative_to(self._folder)
            for name in names:
                if not name.startswith("._"):  # macOS keeps a file's attributes under this prefix
                    (self._hidden if name.startswith(".") else self._files).append(within / name)


def find_files(source: Path, suffixes: Collection[str]) -> dict[str, Path]:
    return Listing(source).find(suffixes)


def path_text(path: Path | str) -> str:
    """Ids and stored paths are UTF-8, which a file's name need not be."""
    return os.fsencode(path).replace(os.sep.encode(), b"/").decode(errors="backslashreplace")
