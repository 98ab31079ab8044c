"""Reading the feature store, whose format is in docs/feature-store.md."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.files import require_file
from cvae_grounding.core.layout import FeatureLayout
from cvae_grounding.core.limits import check_regions
from cvae_grounding.core.timing import Timing
from cvae_grounding.features.origin import Origin, SampleOrigin
from cvae_grounding.features.sample import Classifier, Features, require_finite
from cvae_grounding.features.source import Hdf5Source, reading

FORMAT = "cvae-grounding-features"
VERSIONS = (1, 2)
"""A store has the second only if it has steps, which the first lacks."""

AXES = {
    "ids": "N",
    "sizes": "N2",
    "counts": "N",
    "boxes": "NM4",
    "regions": "NMD",
    "regions_step": "NM",
    "scores": "NM",
    "global": "NG",
    "grid": "NLE",
    "frames": "NM",
    "frame_counts": "N",
    "grid_counts": "N",
    "positions": "N4",
    "seconds": "NF",
    "shots": "NF",
    "frame_rates": "N",
    "appearance": "NRA",
    "appearance_step": "NR",
    "global_appearance": "NA",
    "stamps": "N",
    "files": "N",
    "classifier/names": "C",
    "classifier/weight": "CD",
    "classifier/bias": "C",
    "detector/names": "K",
    "detector/weight": "KH",
    "detector/bias": "K",
    "detector/fc7_weight": "HD",
    "detector/fc7_bias": "H",
}
"""Each dataset's axes. A letter stands for the same length wherever it occurs."""

FEATURES = ("regions", "global", "grid", "appearance", "global_appearance")
"""Those that may be float16, or int8 with a scale for each channel or a step for each row."""

REQUIRED = ("ids", "sizes", "counts", "boxes", "regions")
TEXTS = ("ids", "stamps", "files", "classifier/names", "detector/names")

_SCALES = {f"{name}_scale": AXES[name][-1] for name in FEATURES}
_TIMING = ("seconds", "shots", "frame_rates")
_CLASSIFIERS = {g: [n for n in AXES if n.startswith(f"{g}/")] for g in ("classifier", "detector")}
_ALL_OR_NONE = (_TIMING, ("appearance", "global_appearance"), *_CLASSIFIERS.values())
_IN_MEMORY = ("sizes", "counts", "frame_counts", "grid_counts", "positions", *_TIMING, *_SCALES)


class FeatureStore(Hdf5Source):
    """One HDF5 file of features, read a sample at a time.

    Args:
        path: The file.

    Attributes:
        has_steps: Whether its regions are int8 with a step for each.
    """

    _chunk_cache_bytes = 0  # a chunk holds part of one sample, so a cache would only add a copy

    def __init__(self, path: str | Path) -> None:
        remedy = "Check the path, or make a feature store with `cvae-ground extract`."
        self.path = self._hdf5_path = require_file(Path(path), remedy)
        with self._reading(), h5py.File(self.path) as file:
            lengths = self._check_structure(file)
            self.has_steps = "regions_step" in file
            self._rows = {name: row for row, name in enumerate(_strings(file["ids"]))}
            self._small = {name: file[name][()] for name in _IN_MEMORY if name in file}
            self.layout = FeatureLayout(
                region_width=lengths["D"],
                global_width=lengths.get("G", 0),
                grid_width=lengths.get("E", 0),
                video="frames" in file,
                positions="positions" in file,
                provenance=_text(file.attrs.get("provenance", "")),
                extractor=_text(file.attrs.get("extractor", "")),
                appearance_width=lengths.get("A", 0),
            )
        self._check_values(lengths)

    def read(self, sample_id: str, frames: Sequence[int] | None = None) -> Features:
        row, frame_count = self._row(sample_id), self.frame_count(sample_id)
        small = {name: self._small[name][row] for name in self._small if name not in _SCALES}
        regions: slice | np.ndarray = slice(int(small["counts"]))
        cells = slice(int(small["grid_counts"]) if "grid_counts" in small else None)
        if (region_frames := self._region_frames(row)) is not None:
            if ((region_frames < 0) | (region_frames >= frame_count)).any():
                raise self._malformed(
                    f"the `frames` of {sample_id!r} must lie between 0 and {frame_count - 1}"
                )
            if frames is not None and (wanted := np.isin(region_frames, frames)).any():
                regions, region_frames = np.flatnonzero(wanted), region_frames[wanted]
        with self._reading():
            features = Features(
                size=self.size(sample_id),
                boxes=self._floats("boxes", row, regions),
                regions=self._floats("regions", row, regions),
                scores=self._floats("scores", row, regions),
                global_feature=self._floats("global", row),
                grid=self._floats("grid", row, cells),
                frames=region_frames,
                frame_count=frame_count,
                position=small["positions"].astype(np.float32) if "positions" in small else None,
                appearance=self._floats("appearance", row, regions),
                global_appearance=self._floats("global_appearance", row),
                timing=self.timing(sample_id),
            )
        return require_finite(features, self.path, sample_id)

    def project(self, sample_id: str, weights: np.ndarray) -> np.ndarray:
        """`read(sample_id).regions @ weights`, without reading the rest of the sample."""
        row = self._row(sample_id)
        with self._reading():
            return self._floats("regions", row, slice(int(self._small["counts"][row]))) @ weights

    def size(self, sample_id: str) -> tuple[int, int]:
        width, height = self._small["sizes"][self._row(sample_id)]
        return int(width), int(height)

    def frame_count(self, sample_id: str) -> int:
        row = self._row(sample_id)
        if "frame_counts" in self._small:
            return int(self._small["frame_counts"][row])
        frames = self._region_frames(row)
        return 1 if frames is None else int(frames.max(initial=0)) + 1

    def timing(self, sample_id: str) -> Timing | None:
        if "seconds" not in self._small:
            return None
        row, count = self._row(sample_id), self.frame_count(sample_id)
        seconds, shots = (tuple(self._small[n][row, :count].tolist()) for n in ("seconds", "shots"))
        if len(seconds) < count or not np.isfinite(seconds).all() or (np.diff(seconds) < 0).any():
            raise self._malformed(f"the `seconds` of {sample_id!r} must rise, one for each frame")
        return Timing(seconds, shots, float(self._small["frame_rates"][row]))

    @cached_property
    def origin(self) -> Origin:
        with self._reading(), h5py.File(self.path) as file:
            now = str(self.path.parent.resolve())
            folders = _text(file.attrs.get("folder", now)), now
            return Origin(read_origins(file), _text(file.attrs.get("shard", "")), folders)

    def has_regions(self, sample_id: str) -> bool:
        return sample_id in self._rows and bool(self._small["counts"][self._rows[sample_id]])

    def classifier(self) -> Classifier | None:
        with self._reading(), h5py.File(self.path) as file:
            if (group := next((name for name in _CLASSIFIERS if name in file), None)) is None:
                return None
            names = _strings(file[group]["names"])
            arrays = [file[name][()].astype(np.float32) for name in _CLASSIFIERS[group][1:]]
        if not all(np.isfinite(array).all() for array in arrays):
            raise self._malformed(f"`{group}` holds NaN or infinity")
        weight, bias, *fc7 = arrays
        return Classifier(names, weight, bias, (fc7[0], fc7[1]) if fc7 else None)

    def _region_frames(self, row: int) -> np.ndarray | None:
        if not self.layout.video:
            return None
        with self._reading():
            return self._dataset("frames")[row, : int(self._small["counts"][row])].astype(np.int64)

    def _floats(self, name: str, row: int, part: slice | np.ndarray = slice(None)) -> Any:
        """Part of a dataset's row, or None. It is float32, except that float16 features stay so."""
        if (dataset := self._dataset(name)) is None:
            return None
        if isinstance(part, slice):
            values = dataset[row, part]
        elif name not in FEATURES:  # so small that one read is fastest
            values = dataset[row, : part[-1] + 1][part]
        else:
            runs = np.split(part, np.flatnonzero(np.diff(part) > 1) + 1)
            values = np.concatenate([dataset[row, run[0] : run[-1] + 1] for run in runs])
        if name in FEATURES and values.dtype == np.int8:
            if (steps := self._floats(f"{name}_step", row, part)) is not None:
                return values * steps[:, None]
            return values * self._small[f"{name}_scale"].astype(np.float32)
        stays = name in FEATURES and values.dtype == np.float16
        return values if stays else values.astype(np.float32, copy=False)

    def _reading(self) -> AbstractContextManager[None]:
        return reading(self.path, "a feature store")

    def _malformed(self, cause: str) -> InputError:
        return InputError(f"{self.path}: {cause}. Write it as docs/feature-store.md describes.")

    def _check_structure(self, file: h5py.File) -> dict[str, int]:
        """Check names, types and shapes, and return the length of each axis."""
        if _text(file.attrs.get("format", "")) != FORMAT:
            raise self._malformed(f"not a feature store (its `format` attribute is not {FORMAT!r})")
        if (version := file.attrs.get("version")) is None:
            raise self._malformed("the attribute `version` is missing")
        if _text(version).removesuffix(".0") not in map(str, VERSIONS):
            raise InputError(
                f"{self.path}: feature store version {version}, but this release reads up to "
                f"{VERSIONS[-1]}. Upgrade cvae-grounding."
            )
        needed = {*REQUIRED}.union(*(g for g in _ALL_OR_NONE if any(name in file for name in g)))
        lengths = {"2": 2, "4": 4}
        for name, axes in (AXES | _SCALES).items():
            if name not in file and name not in needed:
                continue
            if not isinstance(dataset := file.get(name), h5py.Dataset):
                raise self._malformed(f"the dataset `{name}` is missing")
            kinds = "OSiu" if name in TEXTS else "f" if name in FEATURES else "fiu"
            if name in FEATURES and dataset.dtype == np.int8:
                needed.add(f"{name}_step" if f"{name}_step" in file else f"{name}_scale")
            elif dataset.dtype.kind not in kinds:
                raise self._malformed(f"`{name}` cannot be of type {dataset.dtype}")
            shape, expected = dataset.shape, tuple(lengths.get(axis, axis) for axis in axes)
            lengths = dict(zip(axes, shape, strict=False)) | lengths
            if shape != tuple(map(lengths.get, axes)):
                raise self._malformed(f"`{name}` has shape {shape} where {expected} is expected")
        return lengths

    def _check_values(self, lengths: dict[str, int]) -> None:
        if len(self._rows) != lengths["N"]:
            raise self._malformed("some `ids` occur twice")
        if (described := lengths.get("R", lengths["M"])) != lengths["M"] and (
            self.layout.video or not 0 < described < lengths["M"]
        ):
            raise self._malformed(f"`appearance` has {described} regions, not {lengths['M']}")
        for name, limit in (("counts", lengths["M"]), ("grid_counts", lengths.get("L", 0))):
            counts = self._small.get(name, np.zeros(1))
            if not ((counts >= 0) & (counts <= limit)).all():
                raise self._malformed(f"`{name}` must lie between 0 and {limit}")
        for name in ("sizes", "frame_counts"):
            values = self._small.get(name, np.ones(1))
            if not ((values >= 1) & np.isfinite(values)).all():
                raise self._malformed(f"`{name}` must be 1 or more")
        check_regions(int(self._small["counts"].max(initial=0)), self.path)


def read_origins(file: h5py.File) -> dict[str, SampleOrigin]:
    """By id. Some older stores have stamps but no paths."""
    if "stamps" not in file:
        return {}
    ids, stamps = _strings(file["ids"]), _strings(file["stamps"])
    paths = _strings(file["files"]) if "files" in file else [""] * len(ids)
    return dict(zip(ids, map(SampleOrigin.from_text, paths, stamps), strict=True))


def _text(value: object) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _strings(dataset: h5py.Dataset) -> tuple[str, ...]:
    return tuple(map(_text, dataset[()].tolist()))
