"""The picture files that go with a dataset's labels."""

import math
import shutil
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.pictures import open_picture, plain_size, save_picture
from cvae_grounding.core.io.videos import Video
from cvae_grounding.core.segments import video_of
from cvae_grounding.data.formats.stems import Stems
from cvae_grounding.outputs.exporting.dataset import Dataset, Picture

_PLAIN = (".jpg", ".jpeg", ".png")  # every trainer and labelling tool reads these
_SAME_SHAPE = 0.02  # the share by which a frame's proportions may differ from those of its boxes


class ImageFile(NamedTuple):
    """A picture or frame as the detector saw it.

    Attributes:
        name: A plain name for a copy. No two have the same stem.
        content: A file that any program reads rightly, or else the pixels: upright, in 8-bit RGB.
    """

    picture: Picture
    name: Path
    content: Path | Image.Image

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        if isinstance(self.content, Path):
            shutil.copyfile(self.content, folder / self.name)
        else:
            save_picture(self.content, folder / self.name)


def image_files(dataset: Dataset) -> Iterator[ImageFile]:
    """Of all its pictures, whose files must have been found. Each video is decoded in one pass."""
    stems = Stems()
    for (file, is_video), group in groupby(dataset, lambda p: (p.file, p.frame is not None)):
        assert file is not None
        if is_video:
            yield from _frames(file, sorted(group, key=lambda own: own.seconds or 0), stems)
        else:
            yield from (_still(file, picture, stems) for picture in group)


def _still(file: Path, picture: Picture, stems: Stems) -> ImageFile:
    suffix = file.suffix.lower()
    content: Path | Image.Image = file
    if suffix not in _PLAIN or (size := plain_size(file)) is None:
        content = open_picture(file)
        size, suffix = content.size, suffix if suffix in _PLAIN else ".jpg"
    if size != picture.size:
        raise _another_size(file, size, picture)
    return ImageFile(picture, Path(stems.take(picture.id) + suffix), content)


def _frames(file: Path, pictures: list[Picture], stems: Stems) -> Iterator[ImageFile]:
    """A frame is named after its millisecond, so that a name means the same in every export."""
    with Video(file) as video:
        images = video.frames(picture.seconds or 0 for picture in pictures)
        for picture, image in zip(pictures, images, strict=True):
            if image.size != picture.size:
                shapes = (width / height for width, height in (image.size, picture.size))
                if not math.isclose(*shapes, rel_tol=_SAME_SHAPE):
                    raise _another_size(file, image.size, picture)
                image = image.resize(picture.size, Image.Resampling.BICUBIC)
            stem = stems.take(video_of(picture.id), f"_{1000 * (picture.timestamp or 0):08.0f}")
            yield ImageFile(picture, Path(f"{stem}.jpg"), image)


def _another_size(file: Path, size: tuple[int, int], picture: Picture) -> InputError:
    return InputError(
        f"{file}: is {size[0]} × {size[1]}, but its boxes were found in a picture of "
        f"{picture.size[0]} × {picture.size[1]}. Name the right folder with --pictures, or extract "
        "and predict again."
    )


def name_within(file: Path, folder: Path) -> str:
    """Its path within the folder or, if it lies elsewhere, its full path."""
    for path, base in ((file.absolute(), folder.absolute()), (file.resolve(), folder.resolve())):
        if path.is_relative_to(base) and ".." not in path.relative_to(base).parts:
            return path.relative_to(base).as_posix()
    return str(file.resolve())
