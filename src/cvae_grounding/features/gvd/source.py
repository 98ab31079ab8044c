"""GVD's features: one HDF5 file of proposals, and a `.npy` file for each sample."""

from collections.abc import Collection
from pathlib import Path
from typing import ClassVar

import h5py
import numpy as np

from cvae_grounding.core.errors import InputError
from cvae_grounding.features.gvd.download import Download
from cvae_grounding.features.sample import Classifier
from cvae_grounding.features.source import Hdf5Source, reading


class GvdFeatures(Hdf5Source):
    """What the two datasets' files share.

    Args:
        download: Where the files are.
        complete: The samples that have all they need besides proposals and region features.

    Attributes:
        missing: The samples of the dictionary that cannot be read for want of a file.
    """

    regions_name: ClassVar[str]
    proposals_name: ClassVar[str]
    counts_name: ClassVar[str]
    remedy = "Unpack GVD's features in the first, or put a feature store there as features.h5."

    def __init__(self, download: Download, complete: Collection[str]) -> None:
        self._download = download
        self.path = download.require(self.regions_name, self.remedy)
        self._hdf5_path = download.require(self.proposals_name)
        remedy = "It comes with GVD's preprocessed annotations; unpack those in the first."
        dictionary_path = download.require(download.dictionary_name, remedy)
        listed = download.dictionary.ids if download.dictionary else ()
        with reading(self._hdf5_path), h5py.File(self._hdf5_path) as file:
            self._shape = file["dets_labels"].shape
            self._counts = file[self.counts_name][()].astype(np.int64)
        if not len(listed) == len(self._counts) == self._shape[0]:
            raise InputError(
                f"{self._hdf5_path}: has {self._shape[0]} rows, but {dictionary_path} lists "
                f"{len(listed)} samples. Take both files from the same release."
            )
        present = {name for name in array_names(self.path) if name in complete}
        self._rows = {
            name: row
            for row, name in enumerate(listed)
            if name in present and self._counts[row].any()
        }
        self.missing = [name for name in listed if name not in self._rows]
        if not self._rows:
            raise InputError(
                f"{self.path}: none of the samples in {dictionary_path} has both its annotations "
                "and all its feature files. Unpack the whole download."
            )

    def classifier(self) -> Classifier | None:
        return self._download.classifier(self.layout.region_width)

    def _proposals(self, row: int) -> np.ndarray:
        """One row, padding included."""
        with reading(self._hdf5_path):
            return self._dataset("dets_labels")[row].astype(np.float32)

    def _regions(self, sample_id: str, axes: int, wanted: np.ndarray) -> np.ndarray:
        """The features of the `wanted` proposals, which are counted through all frames."""
        path = self.path / f"{sample_id}.npy"
        stored = open_array(path, axes, self.layout.region_width)
        stored = stored.reshape(-1, stored.shape[-1])
        if wanted[-1] >= len(stored):
            raise InputError(
                f"{path}: holds {len(stored)} regions, fewer than {self._hdf5_path} gives "
                "that sample. Take both files from the same release."
            )
        if wanted[-1] + 1 == len(wanted):  # a slice saves a copy
            return np.array(stored[: len(wanted)], np.float32)
        return np.array(stored[wanted], np.float32)


def array_names(folder: Path) -> set[str]:
    """The names of a folder's `.npy` files, without that ending."""
    with reading(folder):
        return {path.stem for path in folder.iterdir() if path.suffix == ".npy"}


def open_array(path: Path, axes: int, width: int | None = None) -> np.ndarray:
    """A `.npy` file of features, mapped so that only the rows in use are read."""
    with reading(path):
        array = np.lib.format.open_memmap(path, mode="r")
        if array.ndim != axes or not array.size or width not in (None, array.shape[-1]):
            expected = f"{axes} axes" + (f", the last of length {width}" if width else "")
            raise ValueError(f"its shape is {array.shape}; expected {expected}")
    return array
