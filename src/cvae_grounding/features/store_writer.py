"""Writing a feature store, a sample at a time."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from types import TracebackType
from typing import Literal, Self

import h5py
import numpy as np

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.folders import path_text
from cvae_grounding.core.io.signals import uninterrupted
from cvae_grounding.features.journal import JournaledFile
from cvae_grounding.features.origin import Origin
from cvae_grounding.features.sample import (
    Classifier,
    Features,
    require_finite,
    require_whole_appearance,
)
from cvae_grounding.features.store import FORMAT, VERSION

_COMMIT_EVERY = 32
_CHUNK_BYTES = 2**18
# A shard that got no file is written all the same, so that `join` knows that it is not missing.
_WITHOUT_SAMPLES = {
    "ids": (0,),
    "sizes": (0, 2),
    "counts": (0,),
    "boxes": (0, 0, 4),
    "regions": (0, 0, 0),
}
_TEXTS = ("ids", "stamps", "files")
_RAGGED = ("boxes", "regions", "scores", "frames", "grid", "appearance", "seconds", "shots")


class StoreWriter:
    """Writes to `<path>.partial`, and renames that to `path` when the `with` block succeeds.

    After an error or a kill, a writer with the same arguments carries on from the partial file,
    having lost 32 samples at most. `ids` tells what it already holds, and `changed` how many it
    has forgotten.

    Args:
        path: The store to make.
        provenance: Free text that names the extractor.
        dtype: The type in which features are kept.
        extractor: The settings with which `cvae-ground predict` can extract more such features.
        job: Whatever else, such as the source folder, must be the same for a partial file to be
            continued.
        origin: The files of the samples to come, and the shard that the store is. A partial file
            forgets the samples whose files have changed, and is continued even if `extractor`
            differs, so `job` must hold whatever matters of that.
        overwrite: Discard a partial file of another job. Otherwise that is an error.
    """

    def __init__(
        self,
        path: str | Path,
        provenance: str,
        dtype: Literal["float16", "float32"] = "float16",
        extractor: str = "",
        job: str = "",
        origin: Origin | None = None,
        overwrite: bool = True,
    ) -> None:
        self.path = Path(path)
        self.ids: set[str] = set()
        self.changed = 0
        self._partial = self.path.with_name(self.path.name + ".partial")
        self._dtype = np.dtype(dtype)
        self._origin, self._overwrite = origin or Origin(), overwrite
        self._attributes = {
            "format": FORMAT,
            "version": VERSION,
            "provenance": provenance,
            "extractor": extractor,
            "job": f"{dtype} {job}",
        } | ({"shard": self._origin.shard} if self._origin.shard else {})
        self._datasets: dict[str, h5py.Dataset] = {}
        self._whole = True

    def __enter__(self) -> Self:
        if self.path.is_dir():
            raise InputError(f"{self.path}: this is a folder. Name a file, such as features.h5.")
        with ExitStack() as opened:
            with uninterrupted():
                self._disk = opened.enter_context(self._open_partial())
                self._file = opened.enter_context(self._continue() or self._start())
                self._forget_changed()
            self._opened = opened.pop_all()
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        with uninterrupted(), self._opened:
            if error is None:
                self._finish()
            else:
                with suppress(InputError):  # the first error is the one to report
                    self._commit()

    def add(self, sample_id: str, features: Features) -> None:
        """Append a sample. All samples must have the same parts and widths."""
        if sample_id in self.ids:
            raise InputError(f"{self.path}: the id {sample_id!r} occurs twice. Rename one of them.")
        values = self._values(sample_id, features)
        self._check_parts(sample_id, values)
        with self._writing():
            if not self._datasets:
                self._datasets = {name: self._create(name, value) for name, value in values.items()}
            for name, value in values.items():
                self._append(name, value)
            self.ids.add(sample_id)
        if len(self.ids) % _COMMIT_EVERY == 0:
            self._commit()

    def add_classifier(self, classifier: Classifier) -> None:
        """Store the detector's classifier, in place of any earlier one."""
        with self._writing():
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
            stored = replace(
                features,
                regions=features.regions.astype(self._dtype, copy=False),
                global_feature=narrow(features.global_feature),
                grid=narrow(features.grid),
                appearance=narrow(features.appearance),
                global_appearance=narrow(features.global_appearance),
            )
        require_whole_appearance(stored, f"{self.path}: {sample_id!r}")
        require_finite(stored, self.path, sample_id)
        seconds, shots, frame_rate = stored.timing or (None, None, None)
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
            "seconds": (seconds, np.float64),
            "shots": (shots, np.int32),
            "frame_rates": (frame_rate, np.float64),
            "appearance": (stored.appearance, self._dtype),
            "global_appearance": (stored.global_appearance, self._dtype),
            "stamps": (self._origin.stamps.get(sample_id), h5py.string_dtype()),
            "files": (self._origin.files.get(sample_id), h5py.string_dtype()),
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
            pieces = max(math.ceil(value.nbytes / _CHUNK_BYTES), 1)
            chunks = (1, max(math.ceil(len(value) / pieces), 8), *rest)
            shape, limit = (0, 0, *rest), (None, None, *rest)
        else:
            chunks = (1 if name.startswith("global") else 256, *value.shape)
            shape, limit = (0, *value.shape), (None, *value.shape)
        dtype = h5py.string_dtype() if name in _TEXTS else value.dtype
        return self._file.create_dataset(name, shape, dtype, maxshape=limit, chunks=chunks)

    def _check_parts(self, sample_id: str, values: dict[str, np.ndarray]) -> None:
        for name in ("boxes", "scores", "frames"):
            if name in values and len(values[name]) != values["counts"]:
                raise InputError(
                    f"{self.path}: {sample_id!r} has {values['counts']} regions but "
                    f"{len(values[name])} {name}. Give one for each region."
                )
        got = {name: _fixed_axes(name, value.shape) for name, value in values.items()}
        wanted = {name: _fixed_axes(name, data.shape[1:]) for name, data in self._datasets.items()}
        if wanted and got != wanted:
            name = min(name for name in got | wanted if got.get(name) != wanted.get(name))
            raise InputError(
                f"{self.path}: `{name}` is {got.get(name, 'absent')} in {sample_id!r} but "
                f"{wanted.get(name, 'absent')} in earlier samples. Extract them all alike."
            )

    def _append(self, name: str, value: np.ndarray) -> None:
        dataset, row = self._datasets[name], len(self.ids)
        if name in _RAGGED:
            dataset.resize((row + 1, max(dataset.shape[1], len(value)), *value.shape[1:]))
            dataset[row, : len(value)] = value
        else:
            dataset.resize(row + 1, axis=0)
            dataset[row] = value[()]

    def _forget_changed(self) -> None:
        """The last row moves into the place of each one that is dropped."""
        if "stamps" not in self._datasets:
            return
        ids, stamps, files = (self._datasets[name].asstr()[()] for name in _TEXTS)
        wanted = self._origin
        for name, file in zip(ids, files, strict=True):
            if file and wanted.files.get(name) != file and Path(file).exists():
                self._require_overwrite()
        with self._writing():
            for row in reversed(range(len(ids))):
                if (stamps[row], files[row]) != (
                    wanted.stamps.get(ids[row]),
                    wanted.files.get(ids[row]),
                ):
                    self.ids.remove(ids[row])
                    self.changed += 1
                    for dataset in self._datasets.values():
                        dataset[row] = dataset[len(self.ids)]
                        dataset.resize(len(self.ids), axis=0)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """Wraps every change. After one that stopped half way, nothing more is committed.

        Signals wait: HDF5 calls back into Python to write, and does not recover from one there.
        """
        if not self._whole:
            raise InputError(f"{self._partial}: a write has failed. Run the same command again.")
        with uninterrupted():
            self._whole = False
            try:
                try:
                    yield
                finally:
                    self._disk.check()
            except OSError as error:
                raise self._unwritable(error) from None
            self._whole = True

    def _commit(self) -> None:
        with self._writing():
            self._file.flush()
            self._disk.commit()

    def _finish(self) -> None:
        with self._writing():
            del self._file.attrs["job"]
            if self._origin.files:
                self._file.attrs["folder"] = path_text(self.path.parent.resolve())
            if not self.ids and self._origin.shard and not self._origin.stamps:
                for name, shape in _WITHOUT_SAMPLES.items():
                    self._file.create_dataset(name, shape, np.float32 if name != "ids" else "S1")
            is_empty = "ids" not in self._file or (bool(self._datasets) and not self.ids)
            self._file.close()
            if is_empty:
                self._disk.clear()
                self._partial.unlink()
                raise InputError(f"{self.path}: there was no sample to write. Check the source.")
            self._disk.publish(self.path)

    def _open_partial(self) -> JournaledFile:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            return JournaledFile(self._partial)
        except BlockingIOError:
            raise InputError(
                f"{self._partial}: another process is writing it. Wait for that one, or stop it."
            ) from None
        except OSError as error:
            raise self._unwritable(error) from None

    def _continue(self) -> h5py.File | None:
        """Open the partial file if it belongs to the same job."""
        if not self._partial.stat().st_size:
            return None
        try:
            with h5py.File(self._disk) as file:
                is_ours = "job" in file.attrs and str(file.attrs.get("format")) == FORMAT
        except OSError:
            is_ours = False
        if not is_ours:
            raise InputError(
                f"{self._partial}: is in the way, and is not an unfinished feature store. Move or "
                "delete it, or name another store."
            )
        file = h5py.File(self._disk, "r+", rdcc_nbytes=0)
        renewed = {"extractor": self._attributes["extractor"]} if self._origin.stamps else {}
        if "ids" not in file or dict(file.attrs) | renewed != self._attributes:
            has_samples = "ids" in file and len(file["ids"])
            file.close()
            if has_samples:
                self._require_overwrite()
            return None
        file.attrs.update(renewed)
        self.ids = set(file["ids"].asstr()[()])
        self._datasets = {n: item for n, item in file.items() if isinstance(item, h5py.Dataset)}
        return file

    def _require_overwrite(self) -> None:
        if not self._overwrite:
            raise InputError(
                f"{self._partial}: holds the unfinished work of a command with other files or "
                "options. Run that command again to finish it, or delete this file."
            )

    def _start(self) -> h5py.File:
        self._disk.clear()
        file = h5py.File(self._disk, "w", rdcc_nbytes=0)
        file.attrs.update(self._attributes)
        return file

    def _unwritable(self, error: OSError) -> InputError:
        return InputError(
            f"{self._partial}: could not be written ({error.strerror or error}). Free some disk "
            "space or choose another folder, then run the same command again."
        )


def _fixed_axes(name: str, row_shape: tuple[int, ...]) -> tuple[int, ...]:
    """The lengths that all samples must share: a ragged row's first one may vary."""
    return row_shape[1:] if name in _RAGGED else row_shape
