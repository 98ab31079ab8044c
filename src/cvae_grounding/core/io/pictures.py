"""Opening pictures as they look in a viewer. This needs only Pillow, and pi-heif for HEIC."""

import io
import struct
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, PngImagePlugin, UnidentifiedImageError

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.extra import needing_extra
from cvae_grounding.core.io.files import replacing, require_file
from cvae_grounding.core.limits import MAX_PICTURE_METADATA_BYTES, MAX_PICTURE_PIXELS, check_picture

PICTURE_SUFFIXES = frozenset(
    ".avif .bmp .gif .heic .heif .hif .jfif .jpe .jpeg .jpg .png .ppm .pgm .tif .tiff .webp".split()  # noqa: SIM905
)
"""In lower case."""

_HEIF_SUFFIXES = (".heic", ".heif", ".hif")
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "GIF", "BMP", "TIFF", "PPM")
_DAMAGE = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, TypeError, struct.error)
_TO_UPRIGHT = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SWAPPING_SIDES = [_TO_UPRIGHT[orientation] for orientation in (5, 6, 7, 8)]
_JPEG_END = b"\xff\xd9"
_JPEG_FILLERS = (b"\x55" * 64, b"\xaa" * 64)

Size = tuple[int, int]
"""Width and height."""


class Squashed(NamedTuple):
    """A picture's upright size, and its (H, W, 3) pixels at each size that a network reads."""

    size: Size
    pixels: dict[Size, np.ndarray]


def open_picture(path: str | Path) -> Image.Image:
    """A picture in RGB, turned upright as its EXIF data say. Of an animation, the first frame."""
    return _turned(*_load(Path(path)))


def upright(image: Image.Image) -> Image.Image:
    """A copy in RGB, turned as its EXIF data say, and without them."""
    return _turned(*_rgb_and_turn(image))


def squash(picture: Path | Image.Image, sizes: Iterable[Size]) -> Squashed:
    """Resize a file, or an upright picture in memory, to each size, whatever its proportions."""
    image, turn = _load(picture) if isinstance(picture, Path) else (to_rgb(picture), None)
    swap, pixels = turn in _SWAPPING_SIDES, {}
    for size in sizes:  # resizing before turning spares a copy at full size
        small = image.resize(size[::-1] if swap else size, Image.Resampling.BICUBIC, reducing_gap=3)
        pixels[size] = np.asarray(_turned(small, turn))
    return Squashed(image.size[::-1] if swap else image.size, pixels)


def plain_size(path: Path) -> tuple[int, int] | None:
    """The size of a JPEG or PNG that needs no turning or converting. None for any other file."""
    with _opened(path) as file:
        try:
            file.load()
        except OSError:
            return None
        is_plain = file.format in ("JPEG", "MPO", "PNG") and file.mode in ("RGB", "L")
        is_plain = is_plain and not file.has_transparency_data and _rgb_and_turn(file)[1] is None
        return file.size if is_plain else None


def save_picture(picture: Image.Image, path: Path) -> None:
    """Write a picture in the format that the path's extension names."""
    kind = Image.registered_extensions().get(path.suffix.lower())
    if kind not in Image.SAVE:
        raise InputError(f"{path}: not the name of a picture. End it in .png or .jpg.")
    with replacing(path) as scratch:
        picture.save(scratch, kind, **({"quality": 90, "subsampling": 0} if kind == "JPEG" else {}))


def upright_size(path: Path) -> Size:
    """From the file's header alone."""
    with _opened(path) as file:
        is_turned = file.format != "TIFF" and _turn_of(file) in _SWAPPING_SIDES
        return file.size[::-1] if is_turned else file.size


def count_pixels(path: Path) -> int:
    """From the file's header alone."""
    with _opened(path) as file:
        return file.width * file.height


def to_rgb(image: Image.Image) -> Image.Image:
    """8-bit RGB, with white behind whatever is transparent."""
    if image.mode == "F" or image.mode.startswith("I"):  # Pillow would clip these at 255
        values = np.nan_to_num(np.asarray(image, np.float32))
        white = next((top for top in (1, 255, 4095) if values.max() <= top), 65535)
        image = Image.fromarray((values * (255 / white)).clip(0, 255).round().astype(np.uint8))
    if image.has_transparency_data:
        layer = image if image.mode == "RGBA" else image.convert("RGBA")
        image = Image.new("RGB", image.size, "white")
        image.paste(layer, mask=layer)
    return image if image.mode == "RGB" else image.convert("RGB")


def _load(path: Path) -> tuple[Image.Image, Image.Transpose | None]:
    with _opened(path) as file:
        try:
            file.load()
        except OSError:
            if file.format not in ("JPEG", "MPO") or (whole := _with_end_marker(path)) is None:
                raise
            return _rgb_and_turn(whole)
        return _rgb_and_turn(file)


def _turned(image: Image.Image, turn: Image.Transpose | None) -> Image.Image:
    """A copy, without the EXIF data."""
    turned = image.copy() if turn is None else image.transpose(turn)
    turned.info = {}
    return turned


def _rgb_and_turn(image: Image.Image) -> tuple[Image.Image, Image.Transpose | None]:
    """The picture as it is stored, and the turn that sets it upright."""
    image.load()  # Pillow turns a TIFF itself, while it loads
    return to_rgb(image), _turn_of(image)


def _turn_of(image: Image.Image) -> Image.Transpose | None:
    """Only the orientation is read, so that no other tag's damage matters."""
    with suppress(*_DAMAGE):
        return _TO_UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return None


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    """The file, not yet decoded. Whatever goes wrong with it in the block is reported too."""
    if require_file(path).suffix.lower() in _HEIF_SUFFIXES:
        with needing_extra(purpose=f"{path}: reading HEIC"):
            import pi_heif  # noqa: F401
    try:
        # Pillow warns of odd metadata, and of sizes that are below our own limit.
        with warnings.catch_warnings(action="ignore"):
            file = Image.open(path, formats=_readable_formats())
        with file:
            check_picture(file.size, path)
            yield file
    except Image.DecompressionBombError:
        raise InputError(
            f"{path}: too many pixels; the limit is {MAX_PICTURE_PIXELS:,}. Scale it down."
        ) from None
    except UnidentifiedImageError:
        raise InputError(
            f"{path}: not a picture in a format that can be read. Convert it to JPEG or PNG."
        ) from None
    except _DAMAGE as error:
        if "MAX_TEXT" in str(error):
            raise InputError(
                f"{path}: its metadata exceed the limit of {MAX_PICTURE_METADATA_BYTES:,} bytes. "
                "Save it again without them."
            ) from None
        raise InputError(
            f"{path}: cannot be read as a picture ({str(error).strip()}). Copy or save it again."
        ) from None


@cache
def _readable_formats() -> list[str]:
    """Sets Pillow up, once."""
    Image.init()
    PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, MAX_PICTURE_METADATA_BYTES)
    if "HEIF" not in Image.OPEN:
        with suppress(ImportError):
            from pi_heif import register_heif_opener

            register_heif_opener()
    return [name for name in _FORMATS if name in Image.OPEN]


def _with_end_marker(path: Path) -> Image.Image | None:
    """The JPEG if it lacks only its end marker; None if pixels are missing too.

    Given the marker, a decoder accepts a file that was cut anywhere. So it is decoded twice, with
    different filler before the marker. The two agree only if no pixel came from the filler.
    """
    data = path.read_bytes().removesuffix(_JPEG_END[:1])
    first, second = (Image.open(io.BytesIO(data + fill + _JPEG_END)) for fill in _JPEG_FILLERS)
    return first if first.tobytes() == second.tobytes() else None
