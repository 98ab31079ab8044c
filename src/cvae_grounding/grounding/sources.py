"""From what a user hands to a `Grounder` to features, and the pictures to draw on."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeAlias

from PIL import Image

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.media import Media, is_video, resolve
from cvae_grounding.core.io.videos import AUTO_FPS, Video
from cvae_grounding.data.schema import Schema
from cvae_grounding.features.extraction.extractor import Extractor
from cvae_grounding.features.extraction.settings import ExtractorSettings
from cvae_grounding.features.sample import Features, require_usable
from cvae_grounding.outputs.plotting.frames import Frames

_SPARSE = 2.0  # seconds between frames, beyond which nothing that moves can be followed

Source: TypeAlias = "Media | Features"
"""A picture or video, or its features."""

Backdrop: TypeAlias = "Media | Sequence[Media] | None"
"""What features are drawn on: their picture, their video or its frames."""


class Prepared(NamedTuple):
    """A source's features, and what each of its frames shows."""

    features: Features
    frames: Frames


class SourceReader:
    """Checks features against a model's schema, and extracts them where it is given media.

    Attributes:
        fps: The frames to look at in each second of a video. The default is the extractor's choice.
    """

    def __init__(self, schema: Schema, device: str) -> None:
        self._schema, self._device = schema, device
        self.fps: float | None = None

    @cached_property
    def extractor(self) -> Extractor:
        """The one that made the model's training features."""
        layout = self._schema.layout
        if not layout.extractor:
            raise InputError(
                f"This model cannot read pictures or videos, as its features ({layout.provenance}) "
                "were not made by `cvae-ground extract`. Give it a feature store made the same "
                "way: docs/predict.md shows how."
            )
        settings = ExtractorSettings.from_json(layout.extractor)
        if not layout.appearance_width:
            settings = replace(settings, appearance=None)
        extractor = Extractor(settings, self._device)
        self._schema.check(extractor.layout, extractor.settings.detector)
        return extractor

    def read(
        self,
        sources: Sequence[Source],
        backdrops: Sequence[Backdrop],
        names: Sequence[str],
        fps: float | None = None,
        classes: Collection[str] = (),
    ) -> list[Prepared]:
        """Pictures pass through the extractor together. An error starts with the source's name.

        A video's frames keep only their best regions, among which are those of any `classes`.
        """
        prepared: dict[int, Prepared] = {}
        pictures: dict[int, Path | Image.Image] = {}
        for index, (source, backdrop) in enumerate(zip(sources, backdrops, strict=True)):
            with naming(names[index]):
                if isinstance(source, Features):
                    if fps is not None:
                        raise InputError("Features have their frames already. Leave `fps` out.")
                    prepared[index] = Prepared(self._checked(source), frames_of(backdrop, source))
                elif backdrop is not None:
                    raise InputError("`picture` goes only with features. Leave it out.")
                elif is_video(media := resolve(source)):
                    prepared[index] = self.segment(media, None, fps, classes)
                else:
                    pictures[index] = media
        if pictures:
            extracted = self.extractor.pictures(pictures.values())
            for (index, picture), features in zip(pictures.items(), extracted, strict=True):
                prepared[index] = Prepared(features, Frames([picture]))
        return [prepared[index] for index in range(len(sources))]

    def segment(
        self,
        video: Path,
        span: tuple[float, float] | None = None,
        fps: float | None = None,
        classes: Collection[str] = (),
    ) -> Prepared:
        """A video file from and to these seconds, or all of it."""
        settings, fps = self.extractor.settings, self.fps if fps is None else fps
        if fps is None and settings.fps is None and settings.frames == "activitynet":
            with Video(video) as opened:
                times = self.extractor.frame_times(opened, span or (opened.start, opened.duration))
            fps = AUTO_FPS if times[1] - times[0] > _SPARSE else None
        features = self.extractor.ranking_by(classes).video(video, span, fps)
        return Prepared(features, Frames.of_video(video, features))

    def _checked(self, features: Features) -> Features:
        require_usable(features, "The sample")
        # Features do not say who made them, so there is no provenance to compare.
        found = replace(features.layout, provenance=self._schema.layout.provenance)
        self._schema.check(found, "The sample")
        return features


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Start the message of any `InputError` with `name`, unless that is empty."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}" if name else str(error)) from None


def frames_of(backdrop: Backdrop, features: Features) -> Frames:
    """What each frame of the features shows."""
    if backdrop is None:
        return Frames((), features.timing)
    if isinstance(backdrop, Sequence) and not isinstance(backdrop, str):
        return Frames(list(map(resolve, backdrop)), features.timing)
    if is_video(media := resolve(backdrop)):
        return Frames.of_video(media, features)
    return Frames([media], features.timing)
