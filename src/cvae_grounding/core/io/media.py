"""Pictures and videos, in the forms in which a program may hold them."""

from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, TypeGuard

import numpy as np
from PIL import Image

from cvae_grounding.core.arrays import is_tensor, to_array
from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.files import require_file
from cvae_grounding.core.io.pictures import to_rgb, upright
from cvae_grounding.core.io.videos import VIDEO_SUFFIXES
from cvae_grounding.core.limits import check_picture

if TYPE_CHECKING:
    from torch import Tensor

Media: TypeAlias = "str | Path | Image.Image | np.ndarray | Tensor"
"""A picture or video file, or a picture in memory."""

_CHANNELS = (1, 3, 4)  # grey, RGB, RGBA
_WHITE = 255
_OVERSHOOT = 0.25  # of the range; bicubic resizing leaves values a little outside it


def resolve(media: Media) -> Path | Image.Image:
    """The full path of a file, or else the picture, upright and in RGB."""
    if isinstance(media, str | Path):
        return require_file(Path(media).expanduser()).absolute()
    if isinstance(media, Image.Image):
        check_picture(media.size, "The picture")
        return upright(media)
    if isinstance(media, np.ndarray) or is_tensor(media):
        return _from_array(to_array(media), prefer_channels_first=is_tensor(media))
    raise InputError(
        f"A {type(media).__name__} is not a picture. Give a path, a PIL image, or an array or "
        "tensor of pixels."
    )


def is_video(media: Path | Image.Image) -> TypeGuard[Path]:
    return isinstance(media, Path) and media.suffix.lower() in VIDEO_SUFFIXES


def _from_array(pixels: np.ndarray, prefer_channels_first: bool) -> Image.Image:
    """Read (H, W), (H, W, C) or (C, H, W). The preference settles a shape that fits both."""
    shape = pixels.shape
    may_be_channels_first = pixels.ndim == 3 and shape[0] in _CHANNELS
    if may_be_channels_first and (prefer_channels_first or shape[2] not in _CHANNELS):
        pixels = pixels.transpose(1, 2, 0)
    elif pixels.ndim == 2:
        pixels = pixels[:, :, None]
    if pixels.ndim != 3 or pixels.shape[2] not in _CHANNELS or not pixels.size:
        raise InputError(
            f"An array of shape {shape} is not a picture. Give (H, W), (H, W, 3) or (3, H, W), "
            "and several pictures as a list."
        )
    height, width, channels = pixels.shape
    check_picture((width, height), "The picture")
    pixels = _to_bytes(pixels)
    # The copy is ours, so a caller that reuses its array does not change what is drawn later.
    return to_rgb(Image.fromarray((pixels[:, :, 0] if channels == 1 else pixels).copy()))


def _to_bytes(pixels: np.ndarray) -> np.ndarray:
    """Integers run from 0 to 255, and floats from 0 to 1, as in torchvision and scikit-image."""
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype.kind not in "iuf":
        raise InputError(f"The picture: its pixels are of type {pixels.dtype}. Give numbers.")
    white, margin = (1, _OVERSHOOT) if pixels.dtype.kind == "f" else (_WHITE, 0)
    darkest, brightest = pixels.min(), pixels.max()
    if not (-margin <= darkest and brightest <= white + margin):  # NaN fails this too
        raise InputError(
            f"The picture: its {pixels.dtype} pixels run from {darkest:g} to {brightest:g}. Give "
            "integers from 0 to 255 or floats from 0 to 1, without normalising them."
        )
    return (pixels.astype(np.float32) * (_WHITE / white)).clip(0, _WHITE).round().astype(np.uint8)
