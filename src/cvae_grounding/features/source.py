"""The interface of feature stores and of GVD's feature folders."""

import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.layout import FeatureLayout
from cvae_grounding.core.timing import Timing
from cvae_grounding.features.origin import Origin
from cvae_grounding.features.sample import Classifier, Features

MOST_CHECKED_EARLY = 2_000
"""The most samples of a split that are read before training."""

_BYTES_CHECKED_EARLY = 2**30


class FeatureSource(ABC):
    """Features by sample id. A source can be forked and pickled, so it opens files per process.

    Attributes:
        path: Its name in error messages, usually its file or folder.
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

    def size(self, sample_id: str) -> tuple[int, int]:
        """The width and height of a sample's picture."""
        return self.read(sample_id).size

    def timing(self, sample_id: str) -> Timing | None:
        """When a segment's frames are shown, if that is known."""
        return None

    def has_regions(self, sample_id: str) -> bool:
        """Whether the sample is there, and its detector found anything in it."""
        return sample_id in self.ids

    def check(self, sample_ids: Sequence[str]) -> None:
        """Read the samples now, so that a damaged one is named before training starts.

        To keep start-up short, of many samples or past 1 GiB only an even spread is read. `read`
        checks the others when their turn comes.
        """
        if sample_ids:
            fitting = _BYTES_CHECKED_EARLY // self.read(sample_ids[0]).regions.nbytes + 1
            for sample_id in sample_ids[:: len(sample_ids) // min(fitting, MOST_CHECKED_EARLY) + 1]:
                self.read(sample_id)


class Hdf5Source(FeatureSource):
    """A source whose samples are the rows of an HDF5 file."""

    path: Path
    _hdf5_path: Path
    _rows: dict[str, int]
    _chunk_cache_bytes: int | None = None  # the default is HDF5's
    _handles: tuple[int, dict[str, Any]] | None = None  # a process's id, and its open datasets

    @property
    def ids(self) -> Collection[str]:
        return self._rows.keys()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_handles": None}

    def _row(self, sample_id: str) -> int:
        if sample_id not in self._rows:
            known = ", ".join(map(repr, list(self._rows)[:3]))
            raise InputError(f"{self.path}: has no id {sample_id!r}. Its ids look like {known}.")
        return self._rows[sample_id]

    def _dataset(self, name: str) -> Any:
        """None if there is none. Each process opens the file, as handles do not survive a fork."""
        if self._handles is None or self._handles[0] != os.getpid():
            file = h5py.File(self._hdf5_path, rdcc_nbytes=self._chunk_cache_bytes)
            self._handles = os.getpid(), dict(file.items())
        return self._handles[1].get(name)


@contextmanager
def reading(path: Path, kind: str = "GVD's features") -> Iterator[None]:
    """Report a failure inside the block as `path` being damaged."""
    try:
        yield
    except (OSError, EOFError, KeyError, RuntimeError, ValueError) as error:
        raise InputError(
            f"{path}: cannot be read as {kind} ({error}). "
            "If it is truncated or damaged, copy, unpack or extract it again."
        ) from None
