"""What a feature store and GVD's feature folders have in common."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from pathlib import Path

from cvae_grounding.core.layout import FeatureLayout
from cvae_grounding.core.timing import Timing
from cvae_grounding.features.origin import Origin
from cvae_grounding.features.sample import Classifier, Features

_BYTES_CHECKED_EARLY = 2**30


class FeatureSource(ABC):
    """Features by sample id. A source can be forked and pickled, so it opens files per process.

    Attributes:
        path: What errors call it, usually its file or folder.
        layout: What every sample holds.
    """

    path: Path | str
    layout: FeatureLayout

    @property
    @abstractmethod
    def ids(self) -> Collection[str]:
        """The samples that can be read."""

    @abstractmethod
    def read(self, sample_id: str, frames: Sequence[int] | None = None) -> Features:
        """One sample; with `frames`, only the regions on those frames."""

    @abstractmethod
    def frame_count(self, sample_id: str) -> int:
        """How many frames a sample has, without reading it."""

    @abstractmethod
    def classifier(self) -> Classifier | None:
        """The detector's classifier, over the detector's own classes."""

    @property
    def origin(self) -> Origin:
        """The files that the samples came from, as far as that is known."""
        return Origin()

    def timing(self, sample_id: str) -> Timing | None:
        """When a segment's frames are shown, if that is known."""
        return None

    def has_regions(self, sample_id: str) -> bool:
        """Whether the sample is there, and its detector found anything in it."""
        return sample_id in self.ids

    def check(self, sample_ids: Sequence[str]) -> None:
        """Read the samples now, so that a damaged one is named before training starts.

        To keep start-up short, past 1 GiB only an even spread of them is read. `read` checks the
        others when their turn comes.
        """
        if sample_ids:
            total = self.read(sample_ids[0]).regions.nbytes * len(sample_ids)
            for sample_id in sample_ids[:: total // _BYTES_CHECKED_EARLY + 1]:
                self.read(sample_id)
