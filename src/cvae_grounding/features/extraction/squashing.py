"""Pictures at the sizes that the networks read. None is kept at its full size."""

from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from cvae_grounding.core.io.pictures import Unturned, count_pixels, open_unturned, to_rgb

Size = tuple[int, int]
"""Width and height."""

_THREADS = 4
_MOST_PIXELS_IN_PARALLEL = 13_000_000  # of each picture; a phone's usual 12 megapixels are within


class Squashed(NamedTuple):
    """A picture's own size, and its (H, W, 3) pixels at each network's size."""

    size: Size
    pixels: dict[Size, np.ndarray]


def squash(picture: Path | Image.Image | Squashed, sizes: Iterable[Size]) -> Squashed:
    """A picture in memory is taken to be upright already."""
    if isinstance(picture, Squashed):
        return picture
    whole = open_unturned(picture) if isinstance(picture, Path) else Unturned(to_rgb(picture))
    return Squashed(whole.size, {size: np.asarray(whole.resized(size)) for size in sizes})


class Decoder:
    """Opens and squashes files in the background, for use in a `with` block.

    Large pictures all go to one thread, which bounds the memory: a thread keeps what it has freed.
    """

    def __init__(self, sizes: Sequence[Size]) -> None:
        self._sizes = sizes
        self._any, self._large = ThreadPoolExecutor(_THREADS), ThreadPoolExecutor(1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for pool in (self._any, self._large):
            pool.shutdown(cancel_futures=True)

    def submit(self, path: Path) -> Future[Squashed]:
        return self._any.submit(self._route, path)

    def _route(self, path: Path) -> Squashed:
        if count_pixels(path) > _MOST_PIXELS_IN_PARALLEL:
            return self._large.submit(squash, path, self._sizes).result()
        return squash(path, self._sizes)
