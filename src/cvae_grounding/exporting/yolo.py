"""A YOLO dataset, in the layout that Ultralytics reads."""

from collections.abc import Iterator, Mapping

import yaml

from cvae_grounding.exporting.dataset import Dataset, Label, Picture
from cvae_grounding.exporting.images import ImageWriter, with_file_names
from cvae_grounding.formats.output_folder import OutputFolder
from cvae_grounding.formats.own.splits import split_by_hash
from cvae_grounding.io.files import write_text

_SPLITS = ("train", "val", "test")
_DATA = "data.yaml"


def write_yolo(dataset: Dataset, output: OutputFolder) -> None:
    """A label file has no room for track ids, so `tracks/` has its lines again with those."""
    output.require_free(_DATA)
    for _, files in _files(dataset):
        output.require_free(*files.values())
    classes = {name: index for index, name in enumerate(dataset.category_ids)}
    writer, written, splits = ImageWriter(output), {_DATA}, set()
    for picture, files in _files(dataset):
        if not writer.write(picture, image := files.pop("images")):
            output.remove(image)
        for kind, name in files.items():
            lines = (
                _line(label, classes, picture)
                + (f" {label.track_id}\n" if kind == "tracks" else "\n")
                for label in picture.labels
            )
            with output.writing(name):
                write_text(output.path / name, "".join(lines))
        written |= {image, *files.values()}
        splits.add(image.split("/")[1])
    folders = {split: f"images/{split}" for split in _SPLITS if split in splits}
    for folder in folders.values():
        (output.path / folder).mkdir(parents=True, exist_ok=True)
    # Ultralytics insists on both, and takes paths to be relative to this file.
    needed = dict.fromkeys(("train", "val"), next(iter(folders.values())))
    data = needed | folders | {"nc": len(classes), "names": list(classes)}
    with output.writing(_DATA):
        write_text(output.path / _DATA, yaml.safe_dump(data, sort_keys=False))
    for kind in ("images", "labels", "tracks"):
        output.remove_others(f"{kind}/", written)
    writer.report()


def _files(dataset: Dataset) -> Iterator[tuple[Picture, dict[str, str]]]:
    """By their kind. A picture without a split gets the one that `fit` would give it."""
    drawn = split_by_hash({picture.id for picture in dataset})
    for picture, file in with_file_names(dataset):
        split = picture.split if picture.split in _SPLITS else drawn[picture.id]
        kinds = ["labels"] if picture.frame is None else ["labels", "tracks"]
        texts = {kind: f"{kind}/{split}/{file.stem}.txt" for kind in kinds}
        yield picture, {"images": f"images/{split}/{file}"} | texts


def _line(label: Label, classes: Mapping[str, int], picture: Picture) -> str:
    """The class, and the box's centre and size as fractions of the picture."""
    x, y, width, height = label.box
    values = zip((x + width / 2, y + height / 2, width, height), picture.size * 2, strict=True)
    return " ".join([str(classes[label.category]), *(f"{v / side:.6f}" for v, side in values)])
