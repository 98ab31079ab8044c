"""Finding the picture or video behind a result, and saving what the detector saw of it."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.pictures import open_picture, plain_size, save_picture
from cvae_grounding.core.io.stamps import may_be_same, stamp_of
from cvae_grounding.core.io.videos import Video
from cvae_grounding.core.segments import video_of
from cvae_grounding.data.formats.own.album import Album
from cvae_grounding.outputs.result import Result, SampleInfo
from cvae_grounding.outputs.stems import Stems

_PLAIN = (".jpg", ".jpeg", ".png")  # every trainer and labelling tool reads these
_SAME_SHAPE = 0.02  # the share by which a frame's proportions may differ from those of its boxes


class ImageFile(NamedTuple):
    """A picture, or one frame of a video.

    Attributes:
        source: The picture or video, if it was found.
        name: A file name for a copy. No two have the same stem.
        is_copied: Whether that copy is written, as for a frame or a picture that needs converting.
        seconds: The time at which a frame was extracted.
        timestamp: The time at which that frame begins to show.
    """

    source: Path | None = None
    name: str = ""
    is_copied: bool = False
    frame: int | None = None
    seconds: float | None = None
    timestamp: float | None = None
    shot: int = 0


class ImageFiles:
    """Finds the files that `predictions` refers to, in the folder `pictures` or where they were.

    Args:
        copies: The folder for frames and converted pictures. With None, no picture is needed.
    """

    def __init__(self, predictions: Path, pictures: Path | None, copies: Path | None) -> None:
        self.predictions, self.copies = predictions, copies
        self._album, self._stems = Album(pictures), Stems()

    def find(self, sample: SampleInfo, is_video: bool) -> Path | None:
        """Its picture or video, which must be the one that its boxes were found in."""
        file, folder = self._album.find_file(sample.id, is_video), self._album.folder
        if file is None and sample.file is not None:
            # `predict` may have run in another folder than this one, most likely above its output.
            places = Path(sample.file), self.predictions.absolute().parent.parent / sample.file
            file = next(filter(Path.is_file, places), None)
        if file is None and self.copies:
            place = f"in {folder}" if folder else f"at {sample.file or 'a known place'}"
            raise InputError(
                f"{self.predictions}: the picture or video of {sample.id!r} is not {place}. Name "
                "the folder that has it with --pictures."
            )
        if file and sample.stamp and not may_be_same(sample.stamp, stamp_of(file)):
            raise self._mismatch(file, "it has another size or hash")
        return file

    def picture(self, file: Path | None, result: Result) -> ImageFile:
        """Converted to upright 8-bit RGB, if another program could see it differently."""
        if file is None or self.copies is None:
            return ImageFile(file)
        is_plain = file.suffix.lower() in _PLAIN
        name = self._stems.take(result.sample.id) + (file.suffix.lower() if is_plain else ".jpg")
        size = plain_size(file) if is_plain else None
        if is_copied := size is None:
            save_picture(image := open_picture(file), self.copies / name)
            size = image.size
        if size != result.size:
            raise self._mismatch(file, f"its size is {size}, not {result.size}")
        return ImageFile(file, name, is_copied)

    def frames(
        self, file: Path | None, result: Result, times: Sequence[float]
    ) -> dict[float, ImageFile]:
        """The frame at each of the rising `times`, decoded in one pass.

        Times that show the same frame share the `ImageFile` of the earliest. A frame is named after
        its millisecond, so that a name means the same in every export.
        """
        if file is None:
            return {time: ImageFile(seconds=time) for time in times}
        frames, last = {}, ImageFile()
        with Video(file) as video:
            for time, (image, shot, timestamp) in zip(
                times, video.frames_in_shots(times), strict=True
            ):
                if timestamp != last.timestamp:
                    stem = self._stems.take(
                        video_of(result.sample.id), f"_{1000 * timestamp:08.0f}"
                    )
                    last = ImageFile(file, f"{stem}.jpg", True, None, time, timestamp, shot)
                    if self.copies:
                        save_picture(self._resized(image, file, result), self.copies / last.name)
                frames[time] = last
        return frames

    def _resized(self, frame: Image.Image, file: Path, result: Result) -> Image.Image:
        shapes = frame.width / frame.height, result.size[0] / result.size[1]
        if not math.isclose(*shapes, rel_tol=_SAME_SHAPE):
            raise self._mismatch(file, f"its size is {frame.size}, not {result.size}")
        return frame.resize(result.size, Image.Resampling.BICUBIC)

    def _mismatch(self, file: Path, cause: str) -> InputError:
        return InputError(
            f"{file}: is not the file that the boxes in {self.predictions} were found in: {cause}. "
            "Name the right folder with --pictures or, if it has been edited since, extract and "
            "predict again."
        )
