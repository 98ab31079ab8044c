"""What the name of a field says about its meaning."""

import re
from collections.abc import Collection, Iterable
from functools import lru_cache
from pathlib import Path

from cvae_grounding.core.errors import InputError

MEANINGS = ("id", "caption", "split", "start", "end", "width", "height", "boxes", "phrases")
"""Those that a user may assign to a field."""

BARE_IDS = ("id", "name", "key")  # these do not say of what, and may well be a row's
FLAGS = ("isprecanned", "isrejected", "precanned", "rejected", "iscanned", "canned")
SPLITS = {
    **dict.fromkeys(("train", "training", "restval"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}

_MEDIUM = "(image|img|picture|pic|photo|video|vid|clip|media|file)"
_FILES = (
    "filename file image picture photo video img imagename imagepath imagefile filepath path "
    f"{_MEDIUM}(file)?(name|path)?"
)
_CAPTIONS = (
    "caption sentence text description comment captionstr captiontext raw narration encap script "
    "assistant token tag keyword label"
)
_MILLISECONDS, _MINUTES = "ms|msecs?|millis|milliseconds?", "mins?|minutes?"
_UNITS = f"s|secs?|seconds?|(hh)?mmss|{_MILLISECONDS}|{_MINUTES}"
_TIME = f"(segment|clip)?(time|t)?(%s)(timestamp|time)?(in)?({_UNITS})?"
# By meaning, patterns for a name as `plain` gives it. An earlier pattern is preferred.
PATTERNS = {
    "caption": [*(rf"\d*{name}s?\d*" for name in _CAPTIONS.split()), "phrase"],
    "split": ["split", "subset", "setname"],
    "start": [_TIME % "start|begin"],
    "end": [_TIME % "end|stop|finish"],
    "duration": ["duration.*"],
    **{meaning: [meaning] for meaning in ("width", "height", "boxes", "phrases")},
    "coco_id": ["cocoid"],
    "flag": ["|".join(FLAGS)],
    "id": [*_FILES.split(), "imageid", "videoid", f"{_MEDIUM}(id|key)", "id", "name", "key"],
}
_CACHED_NAMES = 16_384


class FieldNames:
    """The meanings that the user has assigned, which replace our guesses.

    Args:
        option: Such as `id=img,caption=en,caption=de`. `split=` says that no field is the split.
            A nested field is called by its path, as in `caption=regions.phrase`.
    """

    def __init__(self, option: str | None = None) -> None:
        self.named: dict[str, tuple[str, ...]] = {}
        for part in re.split(r",(?=\s*\w+\s*=)", option) if option else ():
            meaning, equals, name = map(str.strip, part.partition("="))
            if not equals or meaning not in MEANINGS:
                raise InputError(
                    f"fields: {part[:60]!r} is not understood. Write MEANING=FIELD, as in "
                    f"id=photo,caption=alt_text. The meanings are {', '.join(MEANINGS)}."
                )
            self.named[meaning] = self.named.get(meaning, ()) + ((name,) if name else ())

    def may_mean(self, meaning: str, name: str) -> bool:
        if meaning in self.named:
            return plain(name) in map(plain, self.named[meaning])
        return rank(meaning, name) is not None

    def any_means(self, meaning: str, fields: Iterable[str]) -> bool:
        return any(self.may_mean(meaning, name) for name in fields)

    def has_start(self, fields: Collection[str]) -> bool:
        """Whether the fields have times, even if the user has asked to ignore them."""
        return self.any_means("start", fields) or any(rank("start", n) is not None for n in fields)

    def is_named(self, name: str) -> bool:
        return any(self.may_mean(meaning, name) for meaning in self.named)

    def is_above_named(self, path: str, *meanings: str) -> bool:
        """Whether the user has named a field within this one, for one of `meanings` or for any."""
        given = (name for m in meanings or self.named for name in self.named.get(m, ()))
        above = (name[: dot.start()] for name in given for dot in re.finditer(r"\.", name))
        return plain(path) in map(plain, above)


@lru_cache(_CACHED_NAMES)
def plain(name: str) -> str:
    """Without case, spaces, punctuation or a remark in brackets."""
    return re.sub(r"\([^()]*\)|[\W_]", "", name.lower())


@lru_cache(_CACHED_NAMES)
def rank(meaning: str, name: str) -> int | None:
    """The index of the first of the meaning's `PATTERNS` that the name fits."""
    patterns = enumerate(PATTERNS[meaning])
    return next((index for index, pattern in patterns if re.fullmatch(pattern, plain(name))), None)


def names_file(name: str) -> bool:
    """True of `image` or `file_name`, and false of `id` or `image_id`, which may count rows."""
    return rank("id", name) in range(len(_FILES.split()))


def split_among(file: Path) -> str | None:
    """The split that the innermost such folder of a relative path names."""
    return next(filter(None, (SPLITS.get(part.lower()) for part in file.parent.parts[::-1])), None)


def is_set(flag: object) -> bool:
    """Whether one of the `FLAGS` is true, as JSON or a table spells that."""
    return str(flag).strip().lower() in ("true", "1", "1.0", "yes")


@lru_cache(_CACHED_NAMES)
def seconds_per_unit(name: str) -> float | None:
    """By the unit that ends a time field's name, as in `start (ms)`. None for a count of frames."""
    words = " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)).lower()
    if re.search(r"frames?\b", words):
        return None
    unit = r"(\b|start|begin|end|stop|finish|time|stamp|in)(%s)$"
    if re.search(unit % _MILLISECONDS, words):
        return 0.001
    return 60 if re.search(unit % _MINUTES, words) else 1
