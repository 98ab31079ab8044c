"""Pictures and videos to features. Running an `Extractor` needs the `extract` extra."""

from typing import TYPE_CHECKING, Any

from cvae_grounding.extraction.pictures import PICTURE_SUFFIXES
from cvae_grounding.extraction.settings import Settings
from cvae_grounding.extraction.videos import VIDEO_SUFFIXES

if TYPE_CHECKING:
    from cvae_grounding.extraction.extractor import Extractor

__all__ = ["PICTURE_SUFFIXES", "VIDEO_SUFFIXES", "Extractor", "Settings"]


def __getattr__(name: str) -> Any:
    if name == "Extractor":  # on first use, as it imports torch
        from cvae_grounding.extraction.extractor import Extractor

        return Extractor
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
