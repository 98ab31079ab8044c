"""What a set of features holds."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FeatureLayout:
    """The widths of the features, and how they were made. An absent feature has width 0.

    Attributes:
        video: Regions have frames, and the grid is a sequence in time.
        positions: Segments know their place in their video.
        provenance: Free text that names the extractor.
        extractor: The settings, as JSON, if `cvae-ground extract` made the features.
        appearance_width: Of an image-text model's vectors, for each region and for the whole.
    """

    region_width: int
    global_width: int = 0
    grid_width: int = 0
    video: bool = False
    positions: bool = False
    provenance: str = ""
    extractor: str = ""
    appearance_width: int = 0
