"""Reading the feature store, whose format is in docs/feature-store.md."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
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
from cvae_grounding.features.origin import Origin
from cvae_grounding.features.sample import Classifier, Features, require_finite
from cvae_grounding.features.source import FeatureSource

FORMAT = "cvae-grounding-features"
VERSION = 1

# Each dataset's axes. A letter stands for the same length wherever it occurs.
_REQUIRED = {"ids": "N", "sizes": "N2", "counts": "N", "boxes": "NM4", "regions": "NMD"}
_OPTIONAL = {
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
    "appearance": "NMA",
    "global_appearance": "NA",
    "stamps": "N",
    "files": "N",
    "appearance_scale": "A",
    "global_appearance_scale": "A",
    "regions_scale": "D",
    "global_scale": "G",
    "grid_scale": "E",
    "classifier/names": "C",
    "classifier/weight": "CD",
    "classifier/bias": "C",
    "detector/fc7_weight": "HD",
    "detector/fc7_bias": "H",
    "detector/names": "K",
    "detector/weight": "KH",
    "detector/bias": "K",
}
_GROUPS = {
    "classifier": ("weight", "bias"),
    "detector": ("weight", "bias", "fc7_weight", "fc7_bias"),
}
_APPEARANCE = ("appearance", "global_appearance")
_FEATURES = ("regions", "global", "grid", *_APPEARANCE)
_TIMING = ("seconds", "shots", "frame_rates")
_STREAMED = ("boxes", "scores", "frames", *_FEATURES)
_HELD = ("sizes", "counts", "frame_counts", "grid_counts", "positions", *_TIMING)


class FeatureStore(FeatureSource):
    """One HDF5 file of features, read a sample at a time.

    Args:
        path: The file.
    """

    path: Path

    def __init__(self, path: str | Path) -> None:
        self.path = require_file(
            Path(path), "Check the path, or make a feature store with `cvae-ground extract`."
        )
        self._opened: tuple[int, dict[str, h5py.Dataset]] | None = None
        with self._reading(), h5py.File(self.path) as file:
            axes = self._check_structure(file)
            self._rows = {name: row for row, name in enumerate(_strings(file["ids"]))}
            self._held = {name: file[name][()] for name in _HELD if name in file}
            self._scales = {
                name: file[f"{name}_scale"][()].astype(np.float32)
                for name in _FEATURES
                if name in file and file[name].dtype == np.int8
            }
            self.layout = FeatureLayout(
                region_width=axes["D"],
                global_width=axes.get("G", 0),
                grid_width=axes.get("E", 0),
                video="frames" in file,
                positions="positions" in file,
                provenance=_text(file.attrs.get("provenance", "")),
                extractor=_text(file.attrs.get("extractor", "")),
                appearance_width=axes.get("A", 0),
            )
        self._check_values(axes)

    @property
    def ids(self) -> Collection[str]:
        return self._rows.keys()

    def read(self, sample_id: str, frames: Sequence[int] | None = None) -> Features:
        row, frame_count = self._row(sample_id), self.frame_count(sample_id)
        real = slice(0, int(self._held["counts"][row]))
        grid_counts, positions = self._held.get("grid_counts"), self._held.get("positions")
        with self._reading():
            datasets = self._datasets()
            chosen: slice | np.ndarray = real
            region_frames = None
            if self.layout.video:
                region_frames = datasets["frames"][row, real].astype(np.int64)
                if ((region_frames < 0) | (region_frames >= frame_count)).any():
                    raise self._malformed(
                        f"the `frames` of {sample_id!r} must lie between 0 and {frame_count - 1}"
                    )
                if frames is not None and (wanted := np.isin(region_frames, frames)).any():
                    chosen = np.flatnonzero(wanted)
            boxes, scores = datasets["boxes"], datasets.get("scores")
            features = Features(
                size=(int(self._held["sizes"][row, 0]), int(self._held["sizes"][row, 1])),
                boxes=boxes[row, real][chosen].astype(np.float32, copy=False),
                regions=self._feature("regions", row, chosen),
                scores=None if scores is None else scores[row, real][chosen].astype(np.float32),
                global_feature=self._feature("global", row, slice(None)),
                grid=self._feature(
                    "grid", row, slice(None if grid_counts is None else int(grid_counts[row]))
                ),
                frames=None if region_frames is None else region_frames[chosen],
                frame_count=frame_count,
                position=None if positions is None else positions[row].astype(np.float32),
                appearance=self._feature("appearance", row, chosen),
                global_appearance=self._feature("global_appearance", row, slice(None)),
                timing=self.timing(sample_id),
            )
        return require_finite(features, self.path, sample_id)

    def frame_count(self, sample_id: str) -> int:
        row = self._row(sample_id)
        if "frame_counts" in self._held:
            return int(self._held["frame_counts"][row])
        if not self.layout.video:
            return 1
        with self._reading():
            frames = self._datasets()["frames"][row, : int(self._held["counts"][row])]
            return int(frames.max(initial=0)) + 1

    def timing(self, sample_id: str) -> Timing | None:
        if "seconds" not in self._held:
            return None
        row, count = self._row(sample_id), self.frame_count(sample_id)
        seconds, shots = (tuple(self._held[n][row, :count].tolist()) for n in ("seconds", "shots"))
        if len(seconds) < count or not np.isfinite(seconds).all() or (np.diff(seconds) < 0).any():
            raise self._malformed(f"the `seconds` of {sample_id!r} must rise, one for each frame")
        return Timing(seconds, shots, float(self._held["frame_rates"][row]))

    @cached_property
    def origin(self) -> Origin:
        with self._reading(), h5py.File(self.path) as file:
            stamps, files = (
                dict(zip(self.ids, _strings(file[name]), strict=True)) if name in file else {}
                for name in ("stamps", "files")
            )
            now = str(self.path.parent.resolve())
            folders = _text(file.attrs.get("folder", now)), now
            return Origin(stamps, files, _text(file.attrs.get("shard", "")), folders)

    def has_regions(self, sample_id: str) -> bool:
        return sample_id in self._rows and bool(self._held["counts"][self._rows[sample_id]])

    def classifier(self) -> Classifier | None:
        with self._reading(), h5py.File(self.path) as file:
            group = next((name for name in _GROUPS if name in file), None)
            if group is None:
                return None
            names = _strings(file[group]["names"])
            arrays = [file[group][name][()].astype(np.float32) for name in _GROUPS[group]]
        if not all(np.isfinite(array).all() for array in arrays):
            raise self._malformed(f"`{group}` holds NaN or infinity")
        weight, bias, *fc7 = arrays
        return Classifier(names, weight, bias, (fc7[0], fc7[1]) if fc7 else None)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_opened": None}

    def _datasets(self) -> dict[str, h5py.Dataset]:
        """This process's own handles: HDF5's do not survive a fork."""
        if self._opened is None or self._opened[0] != os.getpid():
            file = h5py.File(self.path, rdcc_nbytes=0)  # a chunk cache would only add a copy
            self._opened = os.getpid(), {name: file[name] for name in _STREAMED if name in file}
        return self._opened[1]

    def _feature(self, name: str, row: int, part: slice | np.ndarray) -> Any:
        dataset = self._datasets().get(name)
        if dataset is None:
            return None
        if isinstance(part, slice):
            values = dataset[row, part]
        else:
            runs = np.split(part, np.flatnonzero(np.diff(part) > 1) + 1)
            values = np.concatenate([dataset[row, run[0] : run[-1] + 1] for run in runs])
        if name in self._scales:
            return values * self._scales[name]
        return values if values.dtype == np.float16 else values.astype(np.float32, copy=False)

    def _row(self, sample_id: str) -> int:
        if sample_id not in self._rows:
            known = ", ".join(map(repr, list(self._rows)[:3]))
            raise InputError(f"{self.path}: has no id {sample_id!r}. Its ids look like {known}.")
        return self._rows[sample_id]

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, KeyError, RuntimeError, ValueError) as error:
            raise InputError(
                f"{self.path}: cannot be read as a feature store ({error}). "
                "If the file is truncated or damaged, copy or extract it again."
            ) from None

    def _malformed(self, cause: str) -> InputError:
        return InputError(f"{self.path}: {cause}. Write it as docs/feature-store.md describes.")

    def _check_structure(self, file: h5py.File) -> dict[str, int]:
        """Check names, types and shapes, and return the length of each axis."""
        if _text(file.attrs.get("format", "")) != FORMAT:
            raise self._malformed(f"not a feature store (its `format` attribute is not {FORMAT!r})")
        if (version := file.attrs.get("version")) is None:
            raise self._malformed("the attribute `version` is missing")
        if _text(version) not in (str(VERSION), str(float(VERSION))):
            raise InputError(
                f"{self.path}: feature store version {version}, but this release reads version "
                f"{VERSION}. Upgrade cvae-grounding."
            )
        axes = {"2": 2, "4": 4}
        for name, letters in (_REQUIRED | _OPTIONAL).items():
            if not isinstance(file.get(name), h5py.Dataset):
                if name in file or _is_needed(name, file):
                    raise self._malformed(f"the dataset `{name}` is missing")
                continue
            if not _has_right_type(name, file[name].dtype):
                raise self._malformed(f"`{name}` cannot be of type {file[name].dtype}")
            shape = file[name].shape
            wanted = tuple(axes.get(letter, letter) for letter in letters)
            axes = dict(zip(letters, shape, strict=False)) | axes
            if shape != tuple(axes.get(letter) for letter in letters):
                raise self._malformed(f"`{name}` has shape {shape} where {wanted} is expected")
        return axes

    def _check_values(self, axes: dict[str, int]) -> None:
        if len(self._rows) != axes["N"]:
            raise self._malformed("some `ids` occur twice")
        for name, limit in (("counts", axes["M"]), ("grid_counts", axes.get("L", 0))):
            counts = self._held.get(name, np.zeros(1))
            if not ((counts >= 0) & (counts <= limit)).all():
                raise self._malformed(f"`{name}` must lie between 0 and {limit}")
        for name in ("sizes", "frame_counts"):
            values = self._held.get(name, np.ones(1))
            if not ((values >= 1) & np.isfinite(values)).all():
                raise self._malformed(f"`{name}` must be 1 or more")
        check_regions(int(self._held["counts"].max(initial=0)), self.path)


def _is_needed(name: str, file: h5py.File) -> bool:
    if name.endswith("_scale"):
        scaled = file.get(name.removesuffix("_scale"))
        return scaled is not None and scaled.dtype == np.int8
    for together in (_APPEARANCE, _TIMING):
        if name in together:
            return any(part in file for part in together)
    return name in _REQUIRED or ("/" in name and name.partition("/")[0] in file)


def _has_right_type(name: str, dtype: np.dtype) -> bool:
    if name in _FEATURES:
        return dtype.kind == "f" or dtype == np.int8
    return dtype.kind in ("OSiu" if name.endswith(("ids", "names", "stamps", "files")) else "fiu")


def _text(value: object) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _strings(dataset: h5py.Dataset) -> tuple[str, ...]:
    return tuple(map(_text, dataset[()].tolist()))
