"""The work of `export`."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Literal, get_args

from tqdm import tqdm

from cvae_grounding.core.errors import InputError, counted, listed
from cvae_grounding.core.io.files import replacing
from cvae_grounding.core.io.outputs import OutputFolder
from cvae_grounding.core.io.pictures import open_picture
from cvae_grounding.core.limits import check_confidence
from cvae_grounding.core.predictions import INSTANCE_CONFIDENCE
from cvae_grounding.features.extraction.settings import DEFAULT_SEGMENTER
from cvae_grounding.outputs.exporting.categories import Categories, GivenCategories
from cvae_grounding.outputs.exporting.clips import clips_of
from cvae_grounding.outputs.exporting.dataset import Dataset, ExportSummary, LabelledImage
from cvae_grounding.outputs.exporting.files import write_coco, write_csv
from cvae_grounding.outputs.exporting.images import ImageFiles
from cvae_grounding.outputs.exporting.yolo import require_same_kind, write_yolo
from cvae_grounding.outputs.jsonl import PredictionsFile

if TYPE_CHECKING:
    from cvae_grounding.outputs.exporting.masks import Segmenter

Format = Literal["coco", "yolo", "csv"]

MIN_CONFIDENCE = 0.7
"""The default for captions, from which about four labels in five are right."""


def export(
    predictions: str | Path,
    format: Format,
    output: str | Path,
    min_confidence: float | None = None,
    categories: GivenCategories = None,
    pictures: str | Path | None = None,
    split: str | None = None,
    overwrite: bool = False,
    masks: bool = False,
    segmenter: str = DEFAULT_SEGMENTER,
    device: str | None = None,
) -> ExportSummary:
    """Write one label for each object that was found. docs/export.md has the rules.

    Args:
        predictions: The folder that `cvae-ground predict` wrote, or its `predictions.jsonl`.
        output: The file to write or, for YOLO, the folder.
        min_confidence: Drop labels whose chance of being right is less, once boxes are merged. The
            default is 0.7, and 0.25 for the results of `predict --classes`.
        categories: Keep only these: a file with one a line, alone or as in `dog: puppy`; a COCO
            file; or a data.yaml. In Python, also a list, or a mapping from each to its words.
        pictures: The folder of pictures or videos, if they have moved. Names are relative to it.
        split: Write only the pictures that the captions file gave this split.
        overwrite: Replace what is at `output`. Otherwise that is only ever added to.
        masks: Outline each object too. The first use downloads 375 MB.
        segmenter: The SAM that does so, on the Hugging Face hub or in a folder.
        device: Its torch device. The default is the GPU if there is one.
    """
    if format not in get_args(Format):
        raise InputError(f"There is no format {format!r}. Choose {listed(get_args(Format))}.")
    if masks and format == "csv":
        raise InputError("A CSV file has no room for masks. Choose coco or yolo.")
    check_confidence(min_confidence or 0, "min_confidence")
    output, file = Path(output).expanduser(), PredictionsFile(predictions)
    pictures = None if pictures is None else Path(pictures).expanduser()
    folder = _folder(output, format, file.path, overwrite)
    if categories is None and file.classes:
        categories = {"categories": [{"name": name, "id": n} for name, n in file.classes.items()]}
    chosen = Categories(categories)
    if min_confidence is None:
        min_confidence = INSTANCE_CONFIDENCE if file.classes else MIN_CONFIDENCE
    if min_confidence and not file.has_confidence:
        raise InputError(
            f"{file.path}: its boxes have no `confidence`. Run `cvae-ground predict` again or, to "
            "export them all without scores, pass --min_confidence 0."
        )
    if format == "yolo":
        require_same_kind(folder, split, masks)
    elif masks and output.exists() and not overwrite:  # now, and not after hours of work
        raise folder.refusal(output)
    segment = _segmenter(segmenter, device) if masks else None
    root, copies = pictures or folder.path, f"{output.stem}-frames"
    with (
        folder.writing() as stage,
        TemporaryFile(dir=stage) as scratch,
        TemporaryFile(dir=stage) as masked,
    ):
        dataset = Dataset(chosen, min_confidence if file.has_confidence else None, scratch)
        images = ImageFiles(file.path, pictures, None if format == "csv" else stage / copies)
        for results in tqdm(file, "Merging", unit="", leave=False, disable=None):
            is_wanted = split in (None, results[0].sample.split)
            for clip in clips_of(results, images, is_wanted):
                dataset.add(*clip, is_wanted)
        if not dataset.summary.kept:  # such a dataset would teach that its pictures show nothing
            raise _no_labels(dataset, file.path, split)
        if segment:
            dataset.rewrite(_outlined(dataset, segment, stage / copies), masked)
        if format == "yolo":
            write_yolo(dataset, folder, split, stage / copies)
            return dataset.summary
        with (
            replacing(stage / output.name) as partial,
            partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as text,
        ):
            if format == "coco":
                write_coco(dataset, text, root, folder.path / copies)
            else:
                write_csv(dataset, text, root)
        folder.publish(output.name)
    return dataset.summary


def _segmenter(name: str, device: str | None) -> "Segmenter":
    from cvae_grounding.outputs.exporting.masks import Segmenter  # imports torch

    return Segmenter(name, device)


def _outlined(dataset: Dataset, segment: "Segmenter", copies: Path) -> Iterator[LabelledImage]:
    for image in tqdm(dataset, "Masks", dataset.summary.pictures, unit=""):
        file, labels = image.file, image.labels
        if labels:
            picture = open_picture(copies / file.name if file.is_copied else str(file.source))
            pairs = zip(labels, segment(picture, [label.box for label in labels]), strict=True)
            labels = [label._replace(outline=outline) for label, outline in pairs]
        yield image._replace(labels=labels)


def _folder(output: Path, format: Format, predictions: Path, overwrite: bool) -> OutputFolder:
    is_folder = format == "yolo"
    if output.exists() and output.is_dir() != is_folder:
        found, wanted = ("a file", "a folder") if is_folder else ("a folder", "a file")
        raise InputError(f"{output}: is {found}, but {format} is written as {wanted}. Name one.")
    if output.exists() and output.samefile(predictions):
        raise InputError(f"{output}: is the predictions themselves. Choose another --output.")
    return OutputFolder(output if is_folder else output.parent, "--output", overwrite)


def _no_labels(dataset: Dataset, path: Path, split: str | None) -> InputError:
    summary = dataset.summary
    if split is not None and not summary.pictures:
        return InputError(
            f"{path}: has no picture of the split {split!r}. Choose train, val or test, if the "
            "captions file names them."
        )
    if summary.below:
        return InputError(
            f"{path}: none of its {counted(summary.below.total(), 'label')} is sure enough. Train "
            "on these pictures, or lower --min_confidence and check the labels."
        )
    if dataset.categories.ids and summary.unlisted:
        names = [name for name, _ in summary.unlisted.most_common()]
        return InputError(
            f"{dataset.categories.source}: no phrase names any of these categories. The phrases "
            f"name {listed(names, 10)}. Map them, as in `dog: puppy`."
        )
    return InputError(
        f"{path}: has no box of a thing. Check the captions or classes, and predict again."
    )
