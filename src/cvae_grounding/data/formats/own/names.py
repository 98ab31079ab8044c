"""What the name of a field says about its meaning."""

import re
from functools import lru_cache

from cvae_grounding.core.errors import InputError

MEANINGS = ("id", "caption", "split", "start", "end", "width", "height", "boxes", "phrases")
"""Those that a user may assign to a field."""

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
    "token tag keyword label"
)
_MILLISECONDS, _MINUTES = "ms|msecs?|millis|milliseconds?", "mins?|minutes?"
_UNITS = f"s|secs?|seconds?|(hh)?mmss|{_MILLISECONDS}|{_MINUTES}"
_TIME = f"(segment|clip)?(time|t)?(%s)(timestamp|time)?(in)?({_UNITS})?"
# By meaning, patterns for a name as `plain` gives it. An earlier pattern is preferred.
PATTERNS = {
    "caption": [rf"\d*{name}s?\d*" for name in _CAPTIONS.split()],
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
