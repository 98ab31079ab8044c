"""A YOLO dataset, in the layout that Ultralytics reads."""

import filecmp
import logging
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import yaml

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.files import expecting, read_text, read_yaml, write_text
from cvae_grounding.core.io.outputs import OutputFolder
from cvae_grounding.data.formats.own.splits import split_by_hash
from cvae_grounding.outputs.exporting.categories import yolo_names
from cvae_grounding.outputs.exporting.dataset import Dataset, Label, Picture
from cvae_grounding.outputs.exporting.images import image_files

log = logging.getLogger(__name__)

_SPLITS = ("train", "val", "test")
_KINDS = ("images", "labels", "tracks")
_DATA = "data.yaml"


def write_yolo(dataset: Dataset, output: OutputFolder, split: str | None) -> None:
    """Add to any dataset that is there. To overwrite is to replace `split`, or else all splits."""
    names, path = list(dataset.category_ids), output.path / _DATA
    replaced = ([split] if split else _SPLITS) if output.overwrite else ()
    staying = [own for own in _SPLITS if own not in replaced and _has_files(output.path, own)]
    adds = bool(staying) or (path.exists() and not output.overwrite)
    earlier = _earlier_data(output, names) if adds else {}
    folders = [f"{kind}/{own}" for kind in _KINDS for own in replaced]
    _require_outside(dataset, [output.path / folder for folder in folders])
    written = _write_pictures(dataset, output, staying)
    data = {own: f"images/{own}" for own in _SPLITS if own in written}
    for own in data.keys() & earlier.keys():
        if earlier[own] != data[own] and not output.overwrite:
            raise output.refusal(path, f"its `{own}` is {earlier[own]}, and would be replaced")
    if not earlier:
        text = yaml.safe_dump(data | {"nc": len(names), "names": names}, sort_keys=False)
    else:
        text = _extended(read_text(path), earlier, data)
    if not earlier or not data.items() <= earlier.items():
        write_text(output.stage / _DATA, text)
        folders.append(_DATA)
    output.publish(_DATA, folders)
    if lacking := [own for own in ("train", "val") if own not in earlier | data]:
        log.info(
            f"{path}: has no {' and no '.join(lacking)} split. Ultralytics needs both train and "
            "val, and a later export into this folder can add them."
        )


def _has_files(folder: Path, split: str) -> bool:
    return any(any((folder / kind / split).glob("*")) for kind in _KINDS)


def _earlier_data(output: OutputFolder, names: list[str]) -> dict[str, Any]:
    """The `data.yaml` that is there. Labels that stay must keep the meaning of their numbers."""
    if not (path := output.path / _DATA).is_file():
        raise InputError(
            f"{output.path}: has pictures or labels but no {_DATA}, so their classes are unknown. "
            "Choose another --output."
        )
    with expecting(path, "a YOLO dataset's data.yaml"):
        earlier: dict[str, Any] = read_yaml(path)
        is_same = yolo_names(earlier["names"]) == names
    if not is_same:
        raise InputError(
            f"{path}: has other classes, on which its labels depend. To add to it, give it as "
            "--categories. To replace the whole dataset, pass --overwrite and no --split."
        )
    return earlier


def _extended(text: str, earlier: dict[str, Any], data: dict[str, str]) -> str:
    """With further splits. They are appended if they can be, which keeps the user's comments."""
    new = {key: value for key, value in data.items() if earlier.get(key) != value}
    if new.keys() & earlier.keys() or text.lstrip().startswith("{"):
        return yaml.safe_dump(earlier | data, sort_keys=False)
    return f"{text.rstrip()}\n{yaml.safe_dump(new, sort_keys=False)}"


def _require_outside(dataset: Dataset, folders: Collection[Path]) -> None:
    places = [folder.resolve() for folder in folders if folder.exists()]
    for picture in dataset if places else ():
        if picture.file and any(map(picture.file.resolve().is_relative_to, places)):
            raise InputError(
                f"{picture.file}: is an original, which --overwrite would delete. Choose "
                "another --output."
            )


def _write_pictures(dataset: Dataset, output: OutputFolder, staying: Collection[str]) -> set[str]:
    """Returns their splits. A picture without one gets the one that `fit` would give it.

    A label file has no room for track ids, so `tracks/` has a frame's lines again with those.
    """
    classes = {name: index for index, name in enumerate(dataset.category_ids)}
    drawn, splits = split_by_hash({picture.id for picture in dataset}), set()
    for image in image_files(dataset):
        picture = image.picture
        splits.add(split := picture.split if picture.split in _SPLITS else drawn[picture.id])
        image.write(folder := output.stage / "images" / split)
        for other in (own for own in staying if own != split):
            twin = output.path / "images" / other / image.name
            if twin.is_file() and filecmp.cmp(twin, folder / image.name, shallow=False):
                raise output.refusal(twin, f"would be in the {split} split too")
        lines = [_line(label, classes, picture) for label in picture.labels]
        texts = {"labels": lines}
        if picture.frame is not None:
            pairs = zip(lines, picture.labels, strict=True)
            texts["tracks"] = [f"{line} {label.track_id}" for line, label in pairs]
        for kind, own in texts.items():
            (folder := output.stage / kind / split).mkdir(parents=True, exist_ok=True)
            (folder / f"{image.name.stem}.txt").write_text("".join(f"{row}\n" for row in own))
    return splits


def _line(label: Label, classes: Mapping[str, int], picture: Picture) -> str:
    """The class, and the box's centre and size as fractions of the picture."""
    x, y, width, height = label.box
    values = zip((x + width / 2, y + height / 2, width, height), picture.size * 2, strict=True)
    return " ".join([str(classes[label.category]), *(f"{v / side:.6f}" for v, side in values)])
