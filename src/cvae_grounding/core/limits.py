"""The largest inputs accepted. Each is far beyond real use, and is checked before heavy work."""

from collections.abc import Sized
from numbers import Integral

from cvae_grounding.core.errors import InputError

MAX_CAPTION_WORDS = 1_000
"""Of one caption. The longest in ActivityNet Entities has 91."""

MAX_CAPTION_CHARACTERS = 100_000
"""Of one caption, or of any other field that is used."""

MAX_FIELDS = 1_000
"""Columns of a table of captions, or different keys of its records."""

MAX_TEXT_BYTES = 2_000_000_000
"""Of a captions or annotations file. COCO's training captions take under 100 MB."""

MAX_CONFIG_BYTES = 1_000_000

MAX_CONFIG_VALUES = 100_000
"""Of one config, counting what a YAML alias stands for each time that it is used."""

MAX_CONFIG_DEPTH = 50
"""Lists and mappings within one another."""

MAX_REGIONS = 50_000
"""Of one picture, or of one segment over all its frames. YouCook2's longest has 5,280."""

MAX_FPS = 240
"""Frames looked at in each second of video."""

MAX_PICTURE_PIXELS = 150_000_000
"""Of one picture or frame."""

MAX_PICTURE_METADATA_BYTES = 64 * 2**20
"""Of a PNG's colour profile or text, once it is decompressed."""


def check_text(text: str, where: object) -> None:
    """Refuse far too long a text, before any time is spent on splitting it into words."""
    if len(text) > MAX_CAPTION_CHARACTERS:
        raise InputError(
            f"{where}: a text of {len(text):,} characters; the limit is "
            f"{MAX_CAPTION_CHARACTERS:,}. Check for a missing line break, or split it."
        )


def check_caption(tokens: Sized, where: object) -> None:
    """Refuse too long a caption. `where`, such as a file and line, starts the message."""
    if len(tokens) > MAX_CAPTION_WORDS:
        raise InputError(
            f"{where}: a caption of {len(tokens):,} words; the limit is {MAX_CAPTION_WORDS:,}. "
            "Split it into sentences."
        )


def check_regions(count: int, where: object) -> None:
    """Refuse a picture or segment with too many regions."""
    if count > MAX_REGIONS:
        raise InputError(
            f"{where}: {count:,} regions in one sample; the limit is {MAX_REGIONS:,}. "
            "Keep fewer regions, lower --fps, or cut the video into shorter segments."
        )


def check_picture(size: tuple[int, int], where: object) -> None:
    """Refuse too large a picture, given its width and height."""
    if size[0] * size[1] > MAX_PICTURE_PIXELS:
        raise InputError(
            f"{where}: {size[0]:,} × {size[1]:,} pixels; the limit is "
            f"{MAX_PICTURE_PIXELS:,} in all. Scale it down."
        )


def check_fps(fps: float | None) -> None:
    """Refuse a number of frames a second that no video can give."""
    if fps is not None and not 0 < fps <= MAX_FPS:
        raise InputError(
            f"fps: {fps:g} frames a second. Choose more than 0 and up to {MAX_FPS}, such as 2."
        )


def check_top(top: int, name: str) -> None:
    """Refuse a number of results that is no count."""
    if not isinstance(top, Integral) or top < 1:
        raise InputError(f"{name}: {top!r}. Give a whole number from 1 up, such as 20.")


def check_confidence(value: float, name: str) -> None:
    """Refuse a threshold that no confidence can be compared with, such as a percentage."""
    if not 0 <= value <= 1:
        raise InputError(f"{name}: {value:g} is not a chance. Give one from 0 to 1, such as 0.7.")
