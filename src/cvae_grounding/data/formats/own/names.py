"""What the name of a field says about its meaning."""

# ruff: noqa: SIM905

import re
from functools import lru_cache

from cvae_grounding.core.errors import InputError

MEANINGS = ("id", "caption", "split", "start", "end", "width", "height", "boxes", "phrases")

# In each list, an earlier name is preferred. Names are in the form that `plain` gives.
_FILES = "filename file image picture photo video img imagename imagepath imagefile filepath path"
_MEDIUM = "(?:image|img|picture|pic|photo|video|vid|clip|media|file)"
_PICTURES = [
    re.compile(pattern)
    for pattern in (
        *_FILES.split(),
        f"{_MEDIUM}(?:file)?(?:name|path)?",
        "imageid",
        "videoid",
        f"{_MEDIUM}(?:id|key)",
        "id",
        "name",
        "key",
    )
]
FIRST_ID_RANK = len(_FILES.split()) + 1
"""From this `picture_rank` on, a field may only number the rows."""

_CAPTIONS = (
    "caption sentence text description comment captionstr captiontext raw narration encap script "
    "token"
).split()
_CAPTION = re.compile(rf"\d*({'|'.join(_CAPTIONS)})s?\d*")
_TIME = re.compile(
    r"(?:segment|clip)?(?:time|t)?(start|begin|end|stop|finish)(?:timestamp|time)?(?:in)?([a-z]*)"
)
_SECONDS = {
    **dict.fromkeys(["", "s", "sec", "secs", "second", "seconds", "mmss", "hhmmss"], 1.0),
    **dict.fromkeys(["ms", "msec", "msecs", "millis", "millisecond", "milliseconds"], 0.001),
    **dict.fromkeys(["min", "mins", "minute", "minutes"], 60.0),
}
OTHERS = {
    "split": ("split", "subset", "setname"),
    "width": ("width",),
    "height": ("height",),
    "boxes": ("boxes",),
    "phrases": ("phrases",),
    "coco_id": ("cocoid",),
}
FLAGS = ("isprecanned", "isrejected", "precanned", "rejected", "iscanned", "canned")
_TRUE = ("true", "1", "1.0", "yes")
FOLDERS = ("folder", "directory", "dir", "filepath", "path")
SPLITS = {
    **dict.fromkeys(("train", "training", "restval"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_CACHED_NAMES = 4096


class FieldNames:
    """The fields that the user has named, which stand in for our own guesses.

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

    def is_picture(self, name: str) -> bool:
        return self._is("id", name, picture_rank(name) is not None)

    def is_caption(self, name: str) -> bool:
        return self._is("caption", name, caption_rank(name) is not None)

    def is_start(self, name: str) -> bool:
        return self._is("start", name, time_meaning(name) == "start")

    def _is(self, meaning: str, name: str, guess: bool) -> bool:
        if meaning not in self.named:
            return guess
        return any(is_spelling(name, named) for named in self.named[meaning])


def is_set(flag: object) -> bool:
    """Whether one of the `FLAGS` is true, as JSON or a table spells that."""
    return isinstance(flag, str | int | float) and str(flag).strip().lower() in _TRUE


def is_spelling(name: str, other: str) -> bool:
    return name == other or plain(name) == plain(other) != ""


@lru_cache(_CACHED_NAMES)
def plain(name: str) -> str:
    """Without case, spaces, punctuation or a remark in brackets."""
    return re.sub(r"\([^()]*\)|[\W_]", "", name.lower())


@lru_cache(_CACHED_NAMES)
def picture_rank(name: str) -> int | None:
    """The lower, the likelier that the field names the picture or video."""
    return next((n for n, pattern in enumerate(_PICTURES) if pattern.fullmatch(plain(name))), None)


@lru_cache(_CACHED_NAMES)
def caption_rank(name: str) -> int | None:
    """Numbered fields, such as `caption_1` and `caption_2`, share a rank."""
    match = _CAPTION.fullmatch(plain(name))
    return _CAPTIONS.index(match[1]) if match else None


def time_meaning(name: str) -> str | None:
    """`start`, `end` or None."""
    match = _TIME.fullmatch(plain(name))
    if match is None or match[2] not in _SECONDS:
        return None
    return "start" if match[1] in ("start", "begin") else "end"


def may_be_start(name: str) -> bool:
    return re.search(r"start|begin|onset|^from$|^time", plain(name)) is not None


def seconds_per_unit(name: str) -> float | None:
    """By the unit that ends a time field's name, as in `start (ms)`. None for a count of frames."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    if any(word.endswith(("frame", "frames")) for word in words):
        return None
    match = _TIME.fullmatch("".join(words))
    unit = match[2] if match and match[2] in _SECONDS else words[-1] if words else ""
    return _SECONDS.get(unit, 1.0)
