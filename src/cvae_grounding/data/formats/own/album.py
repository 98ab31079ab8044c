"""Finding the picture or video behind a sample."""

from contextlib import suppress
from pathlib import Path

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.folders import find_files
from cvae_grounding.core.io.pictures import PICTURE_SUFFIXES
from cvae_grounding.core.io.videos import VIDEO_SUFFIXES
from cvae_grounding.core.segments import video_of
from cvae_grounding.data.formats.own.ids import IdMatcher


class Album:
    """The pictures and videos in a folder, by the ids of a store's samples.

    Attributes:
        lacking: The ids for which no file was found.
    """

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self.lacking: dict[str, None] = {}
        self._pictures = find_files(folder, PICTURE_SUFFIXES) if folder else {}
        self._videos = find_files(folder, VIDEO_SUFFIXES) if folder else {}
        self._matchers = IdMatcher(self._pictures), IdMatcher(self._videos)

    def find(self, sample_id: str, frame_count: int) -> Path | list[Path] | None:
        """A picture, a segment's video, or its frames as the demo or ActivityNet names them."""
        for names in (
            [f"{sample_id}-{frame}" for frame in range(frame_count)],
            [f"{sample_id}/{frame + 1:02d}" for frame in range(frame_count)],
        ):
            if frame_count > 1 and all(name in self._pictures for name in names):
                return [self._pictures[name] for name in names]
        return self.find_file(sample_id, frame_count > 1)

    def find_file(self, sample_id: str, is_video: bool) -> Path | None:
        """The sample's picture, or its video if it has no picture or `is_video`."""
        with suppress(InputError):  # several files fit
            if not is_video and (name := self._matchers[0].find(sample_id, self.folder)):
                return self._pictures[name]
            if name := self._matchers[1].find(video_of(sample_id), self.folder):
                return self._videos[name]
        if self.folder is not None:
            self.lacking[sample_id] = None
        return None
