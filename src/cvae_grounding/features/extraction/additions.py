"""The optional networks, which add to the detector's features."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from cvae_grounding.features.extraction.appearance import Appearance
from cvae_grounding.features.extraction.cnn import Cnn
from cvae_grounding.features.extraction.runtime import Runtime, batches
from cvae_grounding.features.extraction.settings import ExtractorSettings
from cvae_grounding.features.extraction.squashing import Squashed
from cvae_grounding.features.sample import Features


class Additions:
    """The CNN and the image-text model of the settings: both, one or neither.

    Attributes:
        names: The two names.
        sizes: The width and height at which each of them reads a picture.
    """

    def __init__(self, settings: ExtractorSettings, runtime: Runtime) -> None:
        self.names = cnn, appearance = settings.cnn, settings.appearance
        self.cnn = Cnn(cnn, runtime) if cnn else None
        self.appearance = (
            Appearance(appearance, runtime, settings.revisions.get(appearance))
            if appearance
            else None
        )
        self._networks = [network for network in (self.cnn, self.appearance) if network]
        self.sizes = [network.size for network in self._networks]

    def to_pictures(
        self, features: Sequence[Features], images: Sequence[Squashed]
    ) -> list[Features]:
        for network in self._networks:
            features = network.add_to(features, images)
        return list(features)

    def to_segment(
        self, segment: Features, images: Iterable[Squashed], batch_size: int
    ) -> Features:
        """`images` are the segment's frames, in order."""
        rows = [np.flatnonzero(segment.frames == frame) for frame in range(segment.frame_count)]
        frames: list[Features] = []
        for batch in batches(zip(map(segment.select, rows), images, strict=True), batch_size):
            frames += self.to_pictures(*zip(*batch, strict=True))
        if self.cnn:
            grid = np.stack([np.asarray(frame.global_feature) for frame in frames])
            segment = replace(segment, grid=grid, global_feature=grid.mean(0))
        if self.appearance:
            by_frame, whole = join_appearance(frames)
            in_order = by_frame[np.concatenate(rows).argsort()]
            segment = replace(segment, appearance=in_order, global_appearance=whole)
        return segment


def join_appearance(frames: Sequence[Features]) -> tuple[np.ndarray, np.ndarray]:
    """That of all the frames' regions, and that of their segment: the mean over the frames."""
    regions = np.concatenate([np.asarray(frame.appearance) for frame in frames])
    return regions, np.mean([np.asarray(frame.global_appearance) for frame in frames], 0)
