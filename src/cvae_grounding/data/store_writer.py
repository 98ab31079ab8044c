"""Writing a feature store, a sample at a time."""

from contextlib import suppress
from pathlib import Path
from types import TracebackType
from typing import Literal, Self

import h5py
import numpy as np

from cvae_grounding.data.features import Classifier, Features, require_finite
from cvae_grounding.data.store import FORMAT, VERSION
from cvae_grounding.errors import InputError

_FLUSH_EVERY = 32
_RAGGED = ("boxes", "regions", "scores", "frames", "grid")


class StoreWriter:
    """Writes to `<path>.partial`, and renames that to `path` when the `with` block succeeds.

    After an error or a kill, a writer with the same arguments carries on from the partial file.
    `ids` tells what it already holds.

    Args:
        path: The store to make.
        provenance: Free text that names the extractor.
        dtype: The type in which features are kept.
        extractor: The settings with which `cvae-ground predict` can extract more such features.
        job: Whatever else, such as the source folder, must be the same for a partial file to be
            continued.
    """

    def __init__(
        self,
        path: str | Path,
        provenance: str,
        dtype: Literal["float16", "float32"] = "float16",
        extractor: str = "",
        job: str = "",
    ) -> None:
        self.path = Path(path)
        self.ids: set[str] = set()
        self._partial = self.path.with_name(self.path.name + ".partial")
        self._dtype = np.dtype(dtype)
        self._attributes = {
            "format": FORMAT,
            "version": VERSION,
            "provenance": provenance,
            "extractor": extractor,
            "job": f"{dtype} {job}",
        }
        self._datasets: dict[str, h5py.Dataset] = {}

    def __enter__(self) -> Self:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            if not self._continue():
                self._file = h5py.File(self._partial, "w", rdcc_nbytes=0)
                self._file.attrs.update(self._attributes)
                self._flush()
        except OSError as error:
            raise self._unwritable(error) from None
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is not None:
            with suppress(OSError, RuntimeError):  # the first error is the one to report
                self._flush()
            with suppress(OSError, RuntimeError):
                self._file.close()
            return
        try:
            for dataset in self._datasets.values():
                dataset.resize(len(self.ids), axis=0)
            del self._file.attrs["job"], self._file.attrs["rows_written"]
            self._file.close()
        except (OSError, RuntimeError) as failure:
            raise self._unwritable(failure) from None
        if not self.ids:
            self._partial.unlink()
            raise InputError(f"{self.path}: there was no sample to write. Check the source.")
        self._partial.replace(self.path)

    def add(self, sample_id: str, features: Features) -> None:
        """Append a sample. All samples must have the same parts and widths."""
        if sample_id in self.ids:
            raise InputError(f"{self.path}: the id {sample_id!r} occurs twice. Rename one of them.")
        values = self._values(sample_id, features)
        try:
            if not self._datasets:
                self._datasets = {name: self._create(name, value) for name, value in values.items()}
            self._check_parts(sample_id, values)
            for name, value in values.items():
                self._write(self._datasets[name], len(self.ids), value)
            self.ids.add(sample_id)
            if len(self.ids) % _FLUSH_EVERY == 0:
                self._flush()
        except (OSError, RuntimeError) as error:
            raise self._unwritable(error) from None

    def add_classifier(self, classifier: Classifier) -> None:
        """Store the detector's classifier, in place of any earlier one."""
        for name in ("classifier", "detector"):
            self._file.pop(name, None)
        group = self._file.create_group("classifier" if classifier.fc7 is None else "detector")
        group.create_dataset("names", data=list(classifier.names), dtype=h5py.string_dtype())
        group["weight"], group["bias"] = classifier.weight, classifier.bias
        if classifier.fc7 is not None:
            group["fc7_weight"], group["fc7_bias"] = classifier.fc7

    def _values(self, sample_id: str, features: Features) -> dict[str, np.ndarray]:
        """One row of each dataset."""

        def narrow(values: np.ndarray | None) -> np.ndarray | None:
            return None if values is None else values.astype(self._dtype, copy=False)

        with np.errstate(over="ignore"):  # reported just below
            stored = Features(
                **vars(features)
                | {
                    name: narrow(vars(features)[name])
                    for name in ("regions", "global_feature", "grid")
                }
            )
        require_finite(stored, self.path, sample_id)
        parts = {
            "ids": (sample_id, h5py.string_dtype()),
            "sizes": (stored.size, np.int32),
            "counts": (len(stored.regions), np.int32),
            "boxes": (stored.boxes, np.float32),
            "regions": (stored.regions, self._dtype),
            "scores": (stored.scores, np.float32),
            "global": (stored.global_feature, self._dtype),
            "grid": (stored.grid, self._dtype),
            "grid_counts": (None if stored.grid is None else len(stored.grid), np.int32),
            "frames": (stored.frames, np.int32),
            "frame_counts": (None if stored.frames is None else stored.frame_count, np.int32),
            "positions": (stored.position, np.float32),
        }
        return {
            name: np.asarray(value, dtype)
            for name, (value, dtype) in parts.items()
            if value is not None
        }

    def _create(self, name: str, value: np.ndarray) -> h5py.Dataset:
        """Ragged rows are cut into chunks, so that their padding is never written."""
        if name in _RAGGED:
            rest = value.shape[1:]
            chunks = (1, min(max(len(value), 8), 256), *rest)
            shape, limit = (0, 0, *rest), (None, None, *rest)
        else:
            chunks = (1 if name == "global" else 256, *value.shape)
            shape, limit = (0, *value.shape), (None, *value.shape)
        dtype = h5py.string_dtype() if name == "ids" else value.dtype
        return self._file.create_dataset(name, shape, dtype, maxshape=limit, chunks=chunks)

    def _check_parts(self, sample_id: str, values: dict[str, np.ndarray]) -> None:
        got = {name: value.shape[name in _RAGGED :] for name, value in values.items()}
        wanted = {
            name: data.shape[1 + (name in _RAGGED) :] for name, data in self._datasets.items()
        }
        if got != wanted:
            name = min(name for name in got | wanted if got.get(name) != wanted.get(name))
            raise InputError(
                f"{self.path}: `{name}` is {got.get(name, 'absent')} in {sample_id!r} but "
                f"{wanted.get(name, 'absent')} in earlier samples. Extract them all alike."
            )

    @staticmethod
    def _write(dataset: h5py.Dataset, row: int, value: np.ndarray) -> None:
        if len(dataset) <= row:
            dataset.resize(row + _FLUSH_EVERY, axis=0)
        if dataset.name[1:] not in _RAGGED:
            dataset[row] = value[()]
        elif len(value):
            if dataset.shape[1] < len(value):
                dataset.resize(len(value), axis=1)
            dataset[row, : len(value)] = value

    def _flush(self) -> None:
        """The rows reach the disk before the count that vouches for them."""
        self._file.flush()
        self._file.attrs.modify("rows_written", len(self.ids))
        self._file.flush()

    def _continue(self) -> bool:
        """Open the partial file if it is sound and belongs to the same job."""
        try:
            file = h5py.File(self._partial, "r+", rdcc_nbytes=0)
        except BlockingIOError:
            raise InputError(
                f"{self._partial}: another process is writing it. Wait for that one, or stop it."
            ) from None
        except OSError:
            return False
        with suppress(OSError, KeyError, RuntimeError):
            if all(file.attrs[name] == value for name, value in self._attributes.items()):
                rows = int(file.attrs["rows_written"])
                ids = set(file["ids"].asstr()[:rows])
                datasets = {
                    name: item for name, item in file.items() if isinstance(item, h5py.Dataset)
                }
                if (
                    rows
                    and len(ids) == rows
                    and all(len(data) >= rows for data in datasets.values())
                ):
                    self._file, self.ids, self._datasets = file, ids, datasets
                    return True
        file.close()
        return False

    def _unwritable(self, error: Exception) -> InputError:
        return InputError(
            f"{self._partial}: could not be written ({error}). Free some disk space or choose "
            "another folder, then run the same command again."
        )
