"""Opening pictures as they look in a viewer. This needs only Pillow."""

import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.limits import MAX_PICTURE_PIXELS, check_picture
from cvae_grounding.io.files import require_file

PICTURE_SUFFIXES = frozenset(
    ".avif .bmp .gif .heic .heif .jfif .jpe .jpeg .jpg .png .ppm .pgm .tif .tiff .webp".split()  # noqa: SIM905
)
"""In lower case. HEIC is listed so that such files are reported rather than passed over."""

_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "GIF", "BMP", "TIFF", "PPM")


def open_picture(path: str | Path) -> Image.Image:
    """A picture in RGB, turned upright as its EXIF data say. Of an animation, the first frame."""
    path = require_file(Path(path))
    Image.init()
    try:
        # Our own limit is checked instead of Pillow's, which is lower and only warns.
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            file = Image.open(path, formats=[name for name in _FORMATS if name in Image.OPEN])
        with file:
            check_picture(file.size, path)
            return to_rgb(ImageOps.exif_transpose(file))
    except Image.DecompressionBombError:
        raise InputError(
            f"{path}: too many pixels; the limit is {MAX_PICTURE_PIXELS:,}. Scale it down."
        ) from None
    except UnidentifiedImageError:
        raise InputError(
            f"{path}: not a picture in a format that can be read. Convert it to JPEG or PNG."
        ) from None
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise InputError(
            f"{path}: cannot be read as a picture ({error}). Copy or save it again."
        ) from None


def to_rgb(image: Image.Image) -> Image.Image:
    """8-bit RGB, with white behind whatever is transparent."""
    if image.mode == "F" or image.mode.startswith("I"):  # Pillow would clip these at 255
        values = np.nan_to_num(np.asarray(image, np.float32))
        white = next((top for top in (1, 255, 4095) if values.max() <= top), 65535)
        image = Image.fromarray((values * (255 / white)).clip(0, 255).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
