"""Matching the names in a user's files to ids."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.pictures import PICTURE_SUFFIXES
from cvae_grounding.core.io.videos import VIDEO_SUFFIXES

_SUFFIXES = PICTURE_SUFFIXES | VIDEO_SUFFIXES
_NUMBER = re.compile(r"(\d+)(?:\.0)?")
_NO_BREAK_SPACE = re.compile("[\u00a0\u202f]")  # macOS puts the second into screenshots' names
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # Label Studio puts this before a file's name
_DEEPEST = 32  # parts of a path that are compared
_LONGEST_STEM = 50
_END = "/"  # follows the last part of a whole path in an index

Parts = tuple[str, ...]
"""A path's parts, file first, normalised so that different spellings are equal."""


class IdMatcher:
    """Finds the id that a name means.

    Failing an exact match, these do not count: the extension, case, the kind of slash or space, how
    accents are encoded, leading folders that only one of the two has, and last of all a number's
    leading zeros, which spreadsheets drop. Nor does the prefix of an upload to Label Studio.

    Args:
        prefix: A name that is not found is also tried without this.
    """

    def __init__(self, ids: Iterable[str], prefix: str = "") -> None:
        self.ids = set(ids)
        self._prefix = prefix

    def find(self, name: str, where: object) -> str | None:
        """The id, or None. A name that fits several equally well is an error at `where`."""
        fitting = self.fitting(name)
        if len(fitting) > 1:
            raise InputError(
                f"{where}: {name!r} could mean {fitting[0]!r} or {fitting[1]!r}. Write it in full."
            )
        return fitting[0] if fitting else None

    def exact(self, name: str) -> str | None:
        """The id that is the name, with or without its extension."""
        if name in self.ids:
            return name
        return stem if (stem := without_suffix(name)) in self.ids else None

    def fitting(self, name: str) -> list[str]:
        """The ids that fit best."""
        if (exact := self.exact(name)) is not None:
            return [exact]
        parts = _parts(name)
        found = _look_up(self._by_spelling, parts) or _look_up(self._by_number, _unpadded(parts))
        if not found and "upload" in parts[1:]:
            found = _look_up(self._by_spelling, (_UPLOAD_PREFIX.sub("", parts[0]),))
        return found or _look_up(self._by_spelling, _parts(name.removeprefix(self._prefix)))

    @cached_property
    def folders(self) -> set[str]:
        """Those with which an id begins, at every depth."""
        return {known[: slash.start()] for known in self.ids for slash in re.finditer("/", known)}

    @cached_property
    def _by_spelling(self) -> dict[Parts, list[str]]:
        return _index((known, _parts(known)) for known in sorted(self.ids))

    @cached_property
    def _by_number(self) -> dict[Parts, list[str]]:
        paths = ((known, _parts(known)) for known in sorted(self.ids))
        return _index((known, _unpadded(p)) for known, p in paths if _NUMBER.fullmatch(p[0]))


def _index(paths: Iterable[tuple[str, Parts]]) -> dict[Parts, list[str]]:
    """The ids by their whole paths, and by their paths without some leading folders."""
    index = defaultdict(list)
    for known, parts in paths:
        for key in ((*parts, _END), *(parts[:length] for length in range(1, len(parts)))):
            index[key].append(known)
    return index


def _look_up(index: dict[Parts, list[str]], parts: Parts) -> list[str]:
    """The ids with the same path; else with more leading folders; else with the next fewer."""
    shorter = ((*parts[:length], _END) for length in range(len(parts) - 1, 0, -1))
    return next((index[key] for key in ((*parts, _END), parts, *shorter) if key in index), [])


def without_suffix(name: str) -> str:
    """A name without its extension, if that is a picture's or a video's."""
    stem, dot, suffix = name.rpartition(".")
    return stem if stem and dot + suffix.lower() in _SUFFIXES else name


def safe_stem(sample_id: str) -> str:
    """What a file that is written for a sample is called, unless another has that name."""
    return re.sub(r"[^\w-]+", "_", without_suffix(sample_id))[-_LONGEST_STEM:]


def has_suffix(name: object) -> bool:
    return isinstance(name, str) and without_suffix(name) != name


def counts_rows(names: Sequence[str]) -> bool:
    """Whether the names are 0, 1, 2 and so on, or 1, 2, 3."""
    numbers = [name.removesuffix(".0") for name in names]
    return any(numbers == [*map(str, range(first, first + len(names)))] for first in (0, 1))


def are_different_files(name: str, other: str) -> bool:
    """Whether two names that found the same id disagree in a part that both of them state."""
    parts, others = _parts(name), _parts(other)
    if any(a != b for a, b in zip(parts[1:], others[1:], strict=False)):
        return True
    if not (has_suffix(name) and has_suffix(other)):
        return False
    suffixes = {spelling.rpartition(".")[2].lower() for spelling in (name, other)}
    return len(suffixes) > 1 or parts[0] != others[0]


def _parts(name: str) -> Parts:
    plain = unicodedata.normalize("NFC", without_suffix(name)).casefold()
    plain = _NO_BREAK_SPACE.sub(" ", plain)
    return tuple(plain.replace("\\", "/").removeprefix("./").split("/")[: -_DEEPEST - 1 : -1])


def _unpadded(parts: Parts) -> Parts:
    number = _NUMBER.fullmatch(parts[0])
    return (number[1].lstrip("0") or "0", *parts[1:]) if number else parts
