"""The picture files that go with a dataset's labels."""

import logging
import shutil
from collections.abc import Iterator
from pathlib import Path

from cvae_grounding.core.errors import InputError, counted
from cvae_grounding.exporting.dataset import Dataset, Picture
from cvae_grounding.formats.output_folder import OutputFolder, Stems
from cvae_grounding.io.files import replacing
from cvae_grounding.io.pictures import open_unturned, save_picture
from cvae_grounding.io.videos import Video

log = logging.getLogger(__name__)

_COPIED = (".jpg", ".jpeg", ".png")  # every trainer and labelling tool reads these


def with_file_names(dataset: Dataset) -> Iterator[tuple[Picture, Path]]:
    """Each picture with a plain name for its copy. No two have the same stem."""
    stems = Stems()
    for picture in dataset:
        stem = stems.take(picture.id, "" if picture.frame is None else f"_{picture.frame:04d}")
        suffix = picture.file.suffix.lower() if picture.file else ""
        yield picture, Path(stem + (suffix if suffix in _COPIED else ".jpg"))


class ImageWriter:
    """Writes pictures upright, as their boxes have them. Not every reader heeds EXIF data."""

    def __init__(self, output: OutputFolder) -> None:
        self._output = output
        self._failures, self._first_failure = 0, ""

    def write(self, picture: Picture, name: str) -> bool:
        """Whether it could be read."""
        target = self._output.path / name
        try:
            if picture.file is None or (picture.frame is not None and picture.seconds is None):
                raise InputError(f"{picture.name}: not found. Name its folder with --pictures.")
            if picture.seconds is not None:
                with Video(picture.file) as video:
                    (image,) = video.frames([picture.seconds])
                is_copy = False
            else:
                stored = open_unturned(picture.file)
                is_copy = stored.turn is None and picture.file.suffix.lower() in _COPIED
                image = stored.image if is_copy else stored.upright()
        except InputError as error:
            self._failures += 1
            self._first_failure = self._first_failure or str(error)
            return False
        with self._output.writing(name):
            if is_copy:
                with replacing(target) as scratch:
                    shutil.copyfile(picture.file, scratch)
            else:
                save_picture(image, target)
        return True

    def report(self) -> None:
        if self._failures:
            what = counted(self._failures, "picture")
            log.warning(f"Only the labels of {what} were written. {self._first_failure}")
