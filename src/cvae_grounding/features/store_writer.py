"""Writing a feature store, a sample at a time."""

import math
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal, Self

import h5py
import numpy as np

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.folders import path_text
from cvae_grounding.core.io.signals import uninterrupted
from cvae_grounding.features.journal import JournaledFile
from cvae_grounding.features.origin import SampleOrigin
from cvae_grounding.features.sample import Classifier, Features, require_usable
from cvae_grounding.features.store import AXES, FORMAT, REQUIRED, TEXTS, VERSIONS, read_origins

Dtype = Literal["float16", "float32", "int8"]

_COMMIT_EVERY = 32  # samples
_CHUNK_BYTES = 2**18
_NARROWED = ("regions", "global_feature", "grid", "appearance", "global_appearance")
_RAGGED = {name for name, axes in AXES.items() if axes[:2] in ("NM", "NR", "NL", "NF")}
_MOST_STEPS = 127  # of an int8, either side of 0


class StoreWriter:
    """Writes to `<path>.partial`, and renames that to `path` when the `with` block succeeds.

    After an error or a kill, a writer with the same arguments continues the partial file, having
    lost 32 samples at most.

    Args:
        path: The store to make.
        provenance: Free text that names the extractor.
        dtype: The type in which features are kept. With int8, each region's feature is rounded to
            255 steps of its own size, and the other features are float16.
        extractor: The settings with which `cvae-ground predict` can extract more such features.
        job: Whatever must be the same for a partial file to be continued. The default is
            `extractor`.
        shard: Which share of a larger extraction the store is, as `I/N`. A shard may be empty.
        overwrite: Discard a partial file of another job. Otherwise that is an error.

    Attributes:
        ids: The samples that it holds so far.
    """

    def __init__(
        self,
        path: str | Path,
        provenance: str,
        dtype: Dtype = "float16",
        extractor: str = "",
        job: str = "",
        shard: str = "",
        overwrite: bool = True,
    ) -> None:
        self.path = Path(path)
        self.ids: set[str] = set()
        self._partial = self.path.with_name(self.path.name + ".partial")
        self._dtype, self._extractor, self._overwrite = dtype, extractor, overwrite
        self._identity = {"provenance": provenance, "job": f"{dtype} {job or extractor}"}
        self._identity |= {"shard": shard} if shard else {}
        self._datasets: dict[str, h5py.Dataset] = {}
        self._consistent = True

    def __enter__(self) -> Self:
        if self.path.is_dir():
            raise InputError(f"{self.path}: this is a folder. Name a file, such as features.h5.")
        with ExitStack() as opened:
            with uninterrupted(), self._reporting():
                self.path.parent.mkdir(parents=True, exist_ok=True)
                self._disk = opened.enter_context(JournaledFile(self._partial))
                if not (continued := self._can_continue()):
                    self._disk.clear()
                file = h5py.File(self._disk, "r+" if continued else "w", rdcc_nbytes=0)
                self._file = opened.enter_context(file)
                version = VERSIONS[self._dtype == "int8"]
                file.attrs.update(self._identity, format=FORMAT, version=version)
                file.attrs["extractor"] = self._extractor
                self._datasets = {n: d for n, d in file.items() if isinstance(d, h5py.Dataset)}
                self.ids = set(file["ids"].asstr()[()] if continued else ())
            self._opened = opened.pop_all()
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        with uninterrupted(), self._opened:
            if kind is None:
                self._finish()
            else:
                with suppress(InputError):  # the first error is the one to report
                    self._commit()

    def add(self, sample_id: str, features: Features, origin: SampleOrigin | None = None) -> None:
        """Append a sample. All samples must have the same parts and widths."""
        if sample_id in self.ids:
            raise InputError(f"{self.path}: the id {sample_id!r} occurs twice. Rename one of them.")
        row, index = self._row(sample_id, features, origin), len(self.ids)
        given = {name: _shared_axes(name, value.shape) for name, value in row.items()}
        stored = {name: _shared_axes(name, d.shape[1:]) for name, d in self._datasets.items()}
        if stored and given != stored:
            name = min(name for name in given | stored if given.get(name) != stored.get(name))
            raise InputError(
                f"{self.path}: `{name}` is {given.get(name, 'absent')} in {sample_id!r} but "
                f"{stored.get(name, 'absent')} in earlier samples. Extract them all alike."
            )
        with self._changing():
            self._datasets = self._datasets or {name: self._create(name, row[name]) for name in row}
            for name, value in row.items():
                dataset = self._datasets[name]
                dataset.resize((index + 1, *map(max, dataset.shape[1:], value.shape)))
                dataset[index, *map(slice, value.shape)] = value[()]
            self.ids.add(sample_id)
        if len(self.ids) % _COMMIT_EVERY == 0:
            self._commit()

    def add_classifier(self, classifier: Classifier) -> None:
        """Store the detector's classifier, in place of any earlier one."""
        with self._changing():
            for name in ("classifier", "detector"):
                self._file.pop(name, None)
            group = self._file.create_group("classifier" if classifier.fc7 is None else "detector")
            group.create_dataset("names", data=list(classifier.names), dtype=h5py.string_dtype())
            group["weight"], group["bias"] = classifier.weight, classifier.bias
            if classifier.fc7 is not None:
                group["fc7_weight"], group["fc7_bias"] = classifier.fc7

    def origins(self) -> dict[str, SampleOrigin]:
        """By id, the origins that were given with the samples so far."""
        with uninterrupted():
            return read_origins(self._file)

    def remove(self, sample_ids: Collection[str]) -> None:
        """Drop samples. The last row moves into the place of each."""
        with self._changing():
            ids = self._file["ids"].asstr()[()]
            for index in reversed([i for i, name in enumerate(ids) if name in sample_ids]):
                self.ids.remove(ids[index])
                for dataset in self._datasets.values():
                    dataset[index] = dataset[len(self.ids)]
                    dataset.resize(len(self.ids), axis=0)

    def require_overwrite(self) -> None:
        """Call this before discarding what another job has left in the partial file."""
        if not self._overwrite:
            raise InputError(
                f"{self._partial}: holds the unfinished work of a command with other files or "
                "options. Run that command again to finish it, or delete this file."
            )

    def _row(
        self, sample_id: str, features: Features, origin: SampleOrigin | None
    ) -> dict[str, np.ndarray]:
        """The sample's entry in each dataset."""
        arrays = {name: a for name in _NARROWED if (a := getattr(features, name)) is not None}
        stepped = arrays.keys() & {"regions", "appearance"} if self._dtype == "int8" else set()
        dtypes = dict.fromkeys(arrays, "float16" if stepped else self._dtype)
        dtypes |= dict.fromkeys(stepped, "float32")
        with np.errstate(over="ignore"):  # `require_usable` reports it
            narrow = {name: a.astype(dtypes[name], copy=False) for name, a in arrays.items()}
        sample = require_usable(replace(features, **narrow), f"{self.path}: {sample_id!r}")
        seconds, shots, frame_rate = sample.timing or (None, None, None)
        entries = {
            "ids": (sample_id, object),
            "sizes": (sample.size, np.int32),
            "counts": (len(sample.regions), np.int32),
            "boxes": (sample.boxes, np.float32),
            "scores": (sample.scores, np.float32),
            "grid_counts": (None if sample.grid is None else len(sample.grid), np.int32),
            "frames": (sample.frames, np.int32),
            "frame_counts": (None if sample.frames is None else sample.frame_count, np.int32),
            "positions": (sample.position, np.float32),
            "seconds": (seconds, np.float64),
            "shots": (shots, np.int32),
            "frame_rates": (frame_rate, np.float64),
            "stamps": (origin and origin.to_text(), object),
            "files": (origin and path_text(origin.file), object),
        }
        row = {name: np.asarray(*entry) for name, entry in entries.items() if entry[0] is not None}
        row |= {name.removesuffix("_feature"): array for name, array in narrow.items()}
        for name in stepped:
            row[name], row[f"{name}_step"] = _in_steps(row[name])
        return row

    def _create(self, name: str, first: np.ndarray) -> h5py.Dataset:
        """Ragged rows are cut into chunks, so that their padding is never written."""
        if name in _RAGGED:
            rest, pieces = first.shape[1:], max(math.ceil(first.nbytes / _CHUNK_BYTES), 1)
            chunks = (1, max(math.ceil(len(first) / pieces), 8), *rest)
            shape, limit = (0, 0, *rest), (None, None, *rest)
        else:
            chunks = (1 if name.startswith("global") else 256, *first.shape)
            shape, limit = (0, *first.shape), (None, *first.shape)
        dtype = h5py.string_dtype() if name in TEXTS else first.dtype
        return self._file.create_dataset(name, shape, dtype, maxshape=limit, chunks=chunks)

    def _can_continue(self) -> bool:
        """Whether the partial file holds samples of this job."""
        if not self._partial.stat().st_size:
            return False
        with suppress(OSError), h5py.File(self._disk) as file:
            if "job" in file.attrs and str(file.attrs.get("format")) == FORMAT:
                found = {n: v for n, v in file.attrs.items() if n in ("provenance", "job", "shard")}
                has_samples = len(file.get("ids", ())) > 0
                if has_samples and found != self._identity:
                    self.require_overwrite()
                return has_samples and found == self._identity
        raise InputError(
            f"{self._partial}: is in the way, and is not an unfinished feature store. Move or "
            "delete it, or name another store."
        )

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """Wraps every change. Once one has failed half way, nothing more is committed.

        Signals wait: HDF5 calls back into Python to write, and cannot recover from one there.
        """
        if not self._consistent:
            raise InputError(f"{self._partial}: a write has failed. Run the same command again.")
        with uninterrupted(), self._reporting():
            self._consistent = False
            try:
                yield
            finally:
                self._disk.check()
            self._consistent = True

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"{self._partial}: could not be written ({error.strerror or error}). Free some "
                "disk space or choose another folder, then run the same command again."
            ) from None

    def _commit(self) -> None:
        with self._changing():
            self._file.flush()
            self._disk.commit()

    def _finish(self) -> None:
        with self._changing():
            del self._file.attrs["job"]
            if "files" in self._file:
                self._file.attrs["folder"] = path_text(self.path.parent.resolve())
            for name in () if self._datasets else REQUIRED:  # as in an empty shard
                shape = [int(axis) if axis.isdigit() else 0 for axis in AXES[name]]
                self._file.create_dataset(name, shape, "S1" if name in TEXTS else np.float32)
            self._file.close()
            if not self.ids and "shard" not in self._identity:
                self._disk.clear()
                self._partial.unlink()
                raise InputError(f"{self.path}: there was no sample to write. Check the source.")
            self._disk.publish(self.path)


def _in_steps(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(M, D) int8 values, and the (M,) steps that multiply them."""
    steps = np.abs(rows).max(1) / _MOST_STEPS
    return np.rint(rows / np.where(steps > 0, steps, 1)[:, None]).astype(np.int8), steps


def _shared_axes(name: str, row_shape: tuple[int, ...]) -> tuple[int, ...]:
    """The lengths that all samples must share. A ragged row's first one may vary."""
    return row_shape[1:] if name in _RAGGED else row_shape
