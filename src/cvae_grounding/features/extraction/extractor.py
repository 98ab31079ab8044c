"""Features of pictures and video segments."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.media import Media, resolve
from cvae_grounding.core.io.pictures import Squashed, squash
from cvae_grounding.core.io.videos import Video, frame_times
from cvae_grounding.core.layout import FeatureLayout
from cvae_grounding.core.limits import check_fps, check_regions
from cvae_grounding.core.segments import Span
from cvae_grounding.core.timing import Timing
from cvae_grounding.features.extraction.additions import (
    Additions,
    with_frame_appearance,
    with_frame_grid,
)
from cvae_grounding.features.extraction.detector import OwlVit
from cvae_grounding.features.extraction.runtime import Runtime, batches
from cvae_grounding.features.extraction.settings import ExtractorSettings
from cvae_grounding.features.extraction.text_encoder import text_encoder
from cvae_grounding.features.sample import Classifier, Features

_OVERRUN = 5.0  # seconds; a copy of a video is often a little shorter than its annotations say
_WHOLE_VIDEO = (0, 1, 0, 1)  # as a `Features.position`: segment 0 of 1, from start to end


class SegmentFrame(NamedTuple):
    """A decoded frame, with its segment's `Features.position` and its video's frame rate."""

    picture: Squashed
    seconds: float
    shot: int
    position: tuple[float, ...]
    frame_rate: float


class Extractor:
    """Makes the features that a store holds. Boxes are in the pixels of the pictures given.

    Args:
        settings: Which features to make.
        device: A torch device. The default is the GPU if there is one.
        batch_size: Pictures or frames in one pass. None chooses what suits the device.

    Attributes:
        layout: What its features hold, with its settings as JSON.
        input_sizes: The width and height at which each of its networks reads a picture.
        runtime: Its device and arithmetic.
    """

    def __init__(
        self,
        settings: ExtractorSettings = ExtractorSettings(),
        device: str | None = None,
        batch_size: int | None = 8,
    ) -> None:
        if batch_size is not None and batch_size < 1:
            raise InputError(f"batch_size: {batch_size}. Choose 1 or more.")
        self.settings = settings = settings.with_full_paths()
        self.runtime = runtime = Runtime(device, settings.precision)
        self.batch_size = batch_size or runtime.batch_size
        self._detector = OwlVit(settings, runtime)
        self._additions = Additions(settings, runtime, settings.best_regions)
        self.input_sizes = [(settings.size, settings.size), *self._additions.sizes]
        cnn, appearance = self._additions.cnn, self._additions.appearance
        width = cnn.width if cnn else self._detector.width
        self.layout = FeatureLayout(
            region_width=self._detector.width,
            global_width=width,
            grid_width=width if cnn or settings.video else 0,
            video=settings.video,
            positions=settings.video,
            provenance=settings.provenance,
            extractor=settings.to_json(),
            appearance_width=appearance.width if appearance else 0,
        )

    @classmethod
    def from_json(cls, text: str, device: str | None = None, batch_size: int = 8) -> Self:
        """The extractor that a `FeatureLayout.extractor` records."""
        return cls(ExtractorSettings.from_json(text), device, batch_size)

    def pictures(self, pictures: "Iterable[Media]") -> list[Features]:
        """The features of each picture: a path, a PIL image, an array or a tensor."""
        if isinstance(pictures, str | Path | Image.Image):
            raise InputError("`pictures` takes a list. Put a single picture in one.")
        squashed = (squash(resolve(picture), self.input_sizes) for picture in pictures)
        found = [
            each for batch in batches(squashed, self.batch_size) for each in self.detect(batch)
        ]
        return [_join([each], _WHOLE_VIDEO) for each in found] if self.settings.video else found

    def video(
        self, path: str | Path, span: Span | None = None, fps: float | None = None
    ) -> Features:
        """The features of a video file, or of one segment of it, from and to these seconds.

        `fps` is how many frames of each second to look at, in place of the settings' choice.
        """
        with Video(Path(path).expanduser()) as video:
            return self.segment(self.decode(video, span, fps))

    def ranking_by(self, names: Collection[str]) -> Self:
        """With these names too among those that choose the best regions. It shares the networks."""
        if not names:
            return self
        other = copy(self)
        other._detector = self._detector.ranking_by((*self.settings.names, *names))
        return other

    def classifier(self, names: Sequence[str]) -> Classifier:
        """The detector's class layer for any names."""
        return text_encoder(self.settings).classifier(names)

    def frame_times(self, video: Video, span: Span, fps: float | None = None) -> list[float]:
        """The seconds at which a segment's frames are taken."""
        if not 0 <= span[0] <= span[1] <= video.duration + _OVERRUN or span[0] >= video.duration:
            raise InputError(
                f"{video.path}: lasts {video.duration:g} s, so it has no segment from {span[0]:g} "
                f"to {span[1]:g} s. Check the times, and that the video is whole."
            )
        check_fps(fps)
        times = frame_times(span, video.duration, self.settings.frames, fps or self.settings.fps)
        check_regions(len(times) * self.settings.best_regions, video.path)
        return times

    def decode(
        self,
        video: Video,
        span: Span | None,
        fps: float | None = None,
        index: int = 0,
        segments: int = 1,
    ) -> Iterator[SegmentFrame]:
        """The frames of segment `index` of a video's `segments`. No span means the whole video."""
        span = span or (video.start, video.duration)
        times = self.frame_times(video, span, fps)
        position = (index, segments, *video.fractions(span))
        for seconds, frame in zip(times, video.frames_in_shots(times), strict=True):
            picture = squash(frame.image, self.input_sizes)
            yield SegmentFrame(picture, seconds, frame.shot, position, video.frame_rate)

    def segment(self, frames: Iterable[SegmentFrame]) -> Features:
        """The features of the frames that `decode` gives, of which one batch is held at a time."""
        found, times = [], []
        for batch in batches(frames, self.batch_size):
            found += self.detect([frame.picture for frame in batch], as_frames=True)
            times += [(frame.seconds, frame.shot) for frame in batch]
        (seconds, shots), last = zip(*times, strict=True), batch[-1]
        return replace(_join(found, last.position), timing=Timing(seconds, shots, last.frame_rate))

    def detect(self, pictures: Sequence[Squashed], as_frames: bool = False) -> list[Features]:
        """Pass one batch through all the networks. Frames keep only their best regions."""
        found = self._detector.detect(pictures, self.settings.keeps_all and not as_frames)
        return self._additions.to_pictures(found, pictures)


def _join(frames: Sequence[Features], position: Sequence[float]) -> Features:
    """The segment that has these frames."""
    segment = Features(
        size=frames[0].size,
        boxes=np.concatenate([frame.resized(frames[0].size).boxes for frame in frames]),
        regions=np.concatenate([frame.regions for frame in frames]),
        scores=np.concatenate([np.asarray(frame.scores) for frame in frames]),
        frames=np.repeat(np.arange(len(frames)), [len(frame.boxes) for frame in frames]),
        frame_count=len(frames),
        position=np.array(position, np.float32),
    )
    segment = with_frame_grid(segment, frames)
    return segment if frames[0].appearance is None else with_frame_appearance(segment, frames)
