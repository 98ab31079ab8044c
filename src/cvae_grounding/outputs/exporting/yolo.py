"""A YOLO dataset, in the layout that Ultralytics reads."""

import filecmp
import logging
import shutil
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.files import read_lines, read_text, write_text
from cvae_grounding.core.io.outputs import OutputFolder
from cvae_grounding.data.formats.own.splits import split_by_hash
from cvae_grounding.data.formats.yolo import read_data_yaml
from cvae_grounding.outputs.exporting.dataset import Dataset, Label

log = logging.getLogger(__name__)

_SPLITS = ("train", "val", "test")
_KINDS = ("images", "labels", "tracks")
_DATA = "data.yaml"
_BOX_FIELDS = 6  # at most: a class, four numbers and a confidence


def write_yolo(dataset: Dataset, output: OutputFolder, split: str | None, copies: Path) -> None:
    """Add to any dataset that is there. To overwrite is to replace `split`, or else all splits.

    `copies` is the folder in which the frames and converted pictures wait.
    """
    names, path = list(dataset.category_ids), output.path / _DATA
    replaced = _replaced(output, split)
    present = (name for name in _SPLITS for k in _KINDS if any(output.path.glob(f"{k}/{name}/*")))
    staying = set(present) - set(replaced)
    adds = bool(staying) or (path.exists() and not output.overwrite)
    earlier = _earlier_data(path, names) if adds else {}
    superseded = [f"{kind}/{name}" for kind in _KINDS for name in replaced]
    _require_outside(dataset, [(output.path / folder).resolve() for folder in superseded])
    written = _write_images(dataset, output, staying, copies)
    shutil.rmtree(copies, ignore_errors=True)
    folders = {name: f"images/{name}" for name in _SPLITS if name in written}
    if new := {name: folder for name, folder in folders.items() if earlier.get(name) != folder}:
        changed = sorted(new.keys() & earlier.keys())
        if changed and not output.overwrite:
            raise output.refusal(path, f"its `{changed[0]}` would be replaced")
        text = read_text(path).rstrip() if earlier else ""
        if earlier and not changed and not text.lstrip().startswith("{"):
            text += f"\n{yaml.safe_dump(new, sort_keys=False)}"  # which keeps the user's comments
        else:
            data = earlier | new | {"nc": len(names), "names": names}
            text = yaml.safe_dump(data, sort_keys=False)
        write_text(output.stage / _DATA, text)
        superseded.append(_DATA)
    output.publish(_DATA, superseded)
    if lacking := [name for name in ("train", "val") if name not in earlier | folders]:
        log.info(
            f"{path}: has no {' and no '.join(lacking)} split. Ultralytics needs both train and "
            "val, and a later export into this folder can add them."
        )


def _earlier_data(path: Path, names: list[str]) -> dict[str, Any]:
    """The `data.yaml` that is there. Labels that stay must keep the meaning of their numbers."""
    if not path.is_file():
        raise InputError(
            f"{path.parent}: has pictures or labels but no {_DATA}, so their classes are unknown. "
            "Choose another --output."
        )
    if (earlier := read_data_yaml(path))["names"] != names:
        raise InputError(
            f"{path}: has other classes, on which its labels depend. To add to it, give it as "
            "--categories. To replace the whole dataset, pass --overwrite and no --split."
        )
    return earlier


def _require_outside(dataset: Dataset, deleted: Collection[Path]) -> None:
    for source in (image.file.source for image in (dataset if deleted else ())):
        if source and any(map(source.resolve().is_relative_to, deleted)):
            raise InputError(
                f"{source}: is an original that --overwrite would delete. Choose another --output."
            )


def _write_images(
    dataset: Dataset, output: OutputFolder, staying: set[str], copies: Path
) -> set[str]:
    """Stage each image with its labels, and return their splits.

    An image without a split gets the one that `fit` would give it. A label file has no room for
    track ids, so `tracks/` has a frame's lines again with those.
    """
    classes = {name: index for index, name in enumerate(dataset.category_ids)}
    by_hash, splits = split_by_hash({image.sample.id for image in dataset}), set()
    for sample, size, file, labels in dataset:
        splits.add(split := sample.split if sample.split in _SPLITS else by_hash[sample.id])
        image, stem = output.stage / "images" / split / file.name, Path(file.name).stem
        image.parent.mkdir(parents=True, exist_ok=True)
        if file.is_copied:
            (copies / file.name).rename(image)
        else:
            shutil.copyfile(str(file.source), image)
        for twin in (output.path / "images" / other / file.name for other in staying - {split}):
            if twin.is_file() and filecmp.cmp(twin, image, shallow=False):
                raise output.refusal(twin, f"would be in the {split} split too")
        for kind in ("labels",) if file.frame is None else ("labels", "tracks"):
            lines = (_line(label, classes, size, kind == "tracks") for label in labels)
            (folder := output.stage / kind / split).mkdir(parents=True, exist_ok=True)
            (folder / f"{stem}.txt").write_text("".join(lines))
    return splits


def _line(label: Label, classes: Mapping[str, int], size: tuple[int, int], with_id: bool) -> str:
    """The class, then the box's centre and size or a polygon, as fractions of the picture."""
    x, y, width, height = label.box
    points = [[x + width / 2, y + height / 2], [width, height]]
    if label.outline and not with_id:
        points = _one_polygon(label.outline.polygons)
    shape = " ".join(f"{x / size[0]:.6f} {y / size[1]:.6f}" for x, y in points)
    return f"{classes[label.category]} {shape}{f' {label.track_id}' if with_id else ''}\n"


def _one_polygon(parts: list[list[list[float]]]) -> list[list[float]]:
    """YOLO has one for each object, so further parts hang on lines of no width."""
    whole = parts[0]
    for part in parts[1:]:
        gaps = np.linalg.norm(np.array(whole)[:, None] - np.array(part), axis=-1)
        here, there = np.unravel_index(gaps.argmin(), gaps.shape)
        whole = whole[: here + 1] + part[there:] + part[: there + 1] + whole[here:]
    return whole


def require_same_kind(output: OutputFolder, split: str | None, masks: bool) -> None:
    """Ultralytics drops every polygon of a dataset that also has plain boxes."""
    replaced = _replaced(output, split)
    staying = (path for path in output.path.glob("labels/*/*") if path.parent.name not in replaced)
    for path in staying:
        if path.suffix == ".txt" and (lines := read_lines(path)):
            if (len(lines[0].split()) > _BOX_FIELDS) != masks:
                kinds = "boxes, not masks" if masks else "masks, not boxes"
                raise output.refusal(path, f"has {kinds}, and a dataset cannot have both")
            return


def _replaced(output: OutputFolder, split: str | None) -> Sequence[str]:
    return ([split] if split else _SPLITS) if output.overwrite else ()
