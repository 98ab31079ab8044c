"""GVD's features of Flickr30k."""

from collections.abc import Mapping, Sequence

import numpy as np

from cvae_grounding.core.layout import FeatureLayout
from cvae_grounding.features.gvd.download import Download
from cvae_grounding.features.gvd.source import GvdFeatures, open_array
from cvae_grounding.features.sample import Features, require_finite
from cvae_grounding.features.source import reading

_PREFIX = "flickr30k_detection_vg_X-101-64x4d-FPN_2x"


class ImageFeatures(GvdFeatures):
    """Regions only: GVD computes its grid and global features from the pictures as it trains.

    Args:
        download: Where the files are.
        sizes: Each picture's width and height, which the feature files do not state.
    """

    regions_name = f"{_PREFIX}_feature"
    proposals_name = f"{_PREFIX}_feat_map_100prop_box_only.h5"
    counts_name = "nms_num"

    def __init__(self, download: Download, sizes: Mapping[str, tuple[int, int]]) -> None:
        super().__init__(download, sizes)
        self._sizes = sizes
        with reading(self._hdf5_path):
            if self._shape[2:] != (6,) or self._counts.max() > self._shape[1]:
                raise ValueError(f"`dets_labels` has shape {self._shape}; expected (N, 100, 6)")
        first = open_array(self.path / f"{next(iter(self.ids))}.npy", axes=2)
        self.layout = FeatureLayout(
            region_width=first.shape[-1],
            provenance="GVD's Flickr30k Entities download: ResNeXt-101 Faster R-CNN fc6",
        )

    def read(self, sample_id: str, frames: Sequence[int] | None = None) -> Features:
        row = self._row(sample_id)
        real = np.arange(self._counts[row])
        proposals = self._proposals(row)[real]
        features = Features(
            size=self._sizes[sample_id],
            boxes=proposals[:, :4],
            regions=self._regions(sample_id, 2, real),
            scores=proposals[:, -1],
        )
        return require_finite(features, self.path, sample_id)

    def frame_count(self, sample_id: str) -> int:
        return 1
