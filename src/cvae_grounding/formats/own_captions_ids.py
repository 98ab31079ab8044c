"""Matching the names in a user's files to ids."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from cvae_grounding.core.errors import InputError
from cvae_grounding.io.pictures import PICTURE_SUFFIXES
from cvae_grounding.io.videos import VIDEO_SUFFIXES

_SUFFIXES = PICTURE_SUFFIXES | VIDEO_SUFFIXES


class IdMatcher:
    """Finds the id that a name means.

    Failing an exact match, these do not count: the extension, case, the kind of slash, how accents
    are encoded, leading folders that only one of the two has, and last of all a number's leading
    zeros, which spreadsheets drop.
    """

    def __init__(self, ids: Iterable[str]) -> None:
        self._ids = set(ids)
        self._by_last: dict[str, list[tuple[str, list[str]]]] = defaultdict(list)
        for known in sorted(self._ids):
            parts = _parts(known)
            self._by_last[_number(parts[-1])].append((known, parts))

    def find(self, name: str, where: object) -> str | None:
        """The id, or None. A name that fits several equally well is an error at `where`."""
        for exact in (name, without_suffix(name)):
            if exact in self._ids:
                return exact
        wanted = _parts(name)
        fits = {
            known: (parts[-1] == wanted[-1], min(len(parts), len(wanted)), parts == wanted)
            for known, parts in self._by_last.get(_number(wanted[-1]), ())
            if all(a == b for a, b in zip(parts[-2::-1], wanted[-2::-1], strict=False))
        }
        closest = max(fits.values(), default=None)
        best = [known for known, fit in fits.items() if fit == closest]
        if len(best) > 1:
            raise InputError(
                f"{where}: {name!r} could mean {best[0]!r} or {best[1]!r}. Write it in full."
            )
        return best[0] if best else None


def without_suffix(name: str) -> str:
    """A name without its extension, if that is a picture's or a video's."""
    stem, dot, suffix = name.rpartition(".")
    return stem if stem and dot + suffix.lower() in _SUFFIXES else name


def _parts(name: str) -> list[str]:
    plain = unicodedata.normalize("NFC", without_suffix(name)).casefold()
    return plain.replace("\\", "/").removeprefix("./").split("/")


def _number(part: str) -> str:
    number = re.fullmatch(r"(\d+)(?:\.0)?", part)
    return (number[1].lstrip("0") or "0") if number else part
