"""Features of pictures and video segments."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.media import Media, resolve
from cvae_grounding.core.io.videos import Video, frame_times
from cvae_grounding.core.layout import FeatureLayout
from cvae_grounding.core.limits import check_fps, check_regions
from cvae_grounding.core.timing import Timing
from cvae_grounding.features.extraction.additions import Additions, join_appearance
from cvae_grounding.features.extraction.decoding import noting_shots
from cvae_grounding.features.extraction.detector import Detector
from cvae_grounding.features.extraction.runtime import Runtime, batches
from cvae_grounding.features.extraction.settings import ExtractorSettings
from cvae_grounding.features.extraction.squashing import Squashed, squash
from cvae_grounding.features.sample import Classifier, Features

_OVERRUN = 5.0  # seconds; a copy of a video is often a little shorter than its annotations say
_WHOLE_VIDEO = (0, 1, 0, 1)  # as a `Features.position`: segment 0 of 1, from start to end


class Extractor:
    """Makes the features that a store holds. Boxes are in the pixels of the pictures given.

    Args:
        settings: Which features to make.
        device: A torch device. The default is the GPU if there is one.
        batch_size: Pictures or frames that pass through the networks at once.

    Attributes:
        layout: What its features hold, with its settings as JSON.
        input_sizes: The width and height at which each of its networks reads a picture.
        runs_in: Its arithmetic and device, such as `int8 on cpu`.
    """

    def __init__(
        self,
        settings: ExtractorSettings = ExtractorSettings(),
        device: str | None = None,
        batch_size: int = 8,
    ) -> None:
        if batch_size < 1:
            raise InputError(f"batch_size: {batch_size}. Choose 1 or more.")
        settings = settings.with_full_paths()
        self.settings, self.batch_size = settings, batch_size
        runtime = Runtime(device, settings.precision)
        self._detector = Detector(settings, runtime)
        self._additions = Additions(settings, runtime)
        self.input_sizes = [(settings.size, settings.size), *self._additions.sizes]
        self.runs_in = str(runtime)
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

    def pictures(self, pictures: "Iterable[Media | Squashed]") -> list[Features]:
        """The features of each picture: a path, a PIL image, an array or a tensor."""
        if isinstance(pictures, str | Path | Image.Image):
            raise InputError("`pictures` takes a list. Put a single picture in one.")
        features = self._each(pictures)
        if self.settings.video:
            return [_join([picture], _WHOLE_VIDEO) for picture in features]
        return features

    def video(
        self, path: str | Path, span: tuple[float, float] | None = None, fps: float | None = None
    ) -> Features:
        """The features of a video file, or of one segment of it, from and to these seconds.

        `fps` is how many frames of each second to look at, in place of the settings' choice.
        """
        shots: list[int] = []
        with Video(Path(path).expanduser()) as video:
            span = span or (video.start, video.duration)
            times = self.frame_times(video, span, fps)
            frames = noting_shots(video.frames_in_shots(times), shots)
            features = self.frames(frames, (0, 1, *video.fractions(span)))
        return replace(features, timing=Timing(tuple(times), tuple(shots), video.frame_rate))

    def frame_times(
        self, video: Video, span: tuple[float, float], fps: float | None = None
    ) -> list[float]:
        """The seconds at which a segment's frames are taken."""
        if not 0 <= span[0] <= span[1] <= video.duration + _OVERRUN or span[0] >= video.duration:
            raise InputError(
                f"{video.path}: lasts {video.duration:g} s, so it has no segment from {span[0]:g} "
                f"to {span[1]:g} s. Check the times, and that the video is whole."
            )
        check_fps(fps)
        times = frame_times(span, video.duration, self.settings.frames, fps or self.settings.fps)
        check_regions(len(times) * self.settings.regions, video.path)
        return times

    def frames(
        self, images: Iterable[Image.Image | Squashed], position: Sequence[float]
    ) -> Features:
        """The features of the segment with these frames, of which one batch is held at a time."""
        return _join(self._each(squash(image, self.input_sizes) for image in images), position)

    def classifier(self, names: Sequence[str]) -> Classifier:
        """The detector's class layer for any names."""
        return self._detector.classifier(names)

    def _squashed(self, picture: "Media | Squashed") -> Squashed:
        return squash(
            picture if isinstance(picture, Squashed) else resolve(picture), self.input_sizes
        )

    def _each(self, pictures: "Iterable[Media | Squashed]") -> list[Features]:
        features = []
        for batch in batches(map(self._squashed, pictures), self.batch_size):
            features += self._additions.to_pictures(self._detector.detect(batch), batch)
        return features


def _join(frames: Sequence[Features], position: Sequence[float]) -> Features:
    """One segment. Its grid is its frames' global features, and its global feature their mean."""
    size = frames[0].size
    grid = np.stack([np.asarray(frame.global_feature) for frame in frames])
    segment = Features(
        size=size,
        boxes=np.concatenate([frame.resized(size).boxes for frame in frames]),
        regions=np.concatenate([frame.regions for frame in frames]),
        scores=np.concatenate([np.asarray(frame.scores) for frame in frames]),
        global_feature=grid.mean(0),
        grid=grid,
        frames=np.repeat(np.arange(len(frames)), [len(frame.boxes) for frame in frames]),
        frame_count=len(frames),
        position=np.array(position, np.float32),
    )
    if frames[0].appearance is None:
        return segment
    appearance, whole = join_appearance(frames)
    return replace(segment, appearance=appearance, global_appearance=whole)
