"""The work of `export`."""

import logging
from contextlib import closing
from pathlib import Path
from typing import Literal, get_args

from tqdm import tqdm

from cvae_grounding.core.errors import InputError, listed
from cvae_grounding.core.limits import check_confidence
from cvae_grounding.core.predictions import DOUBTFUL_BELOW
from cvae_grounding.exporting.categories import Categories, Given
from cvae_grounding.exporting.coco import write_coco
from cvae_grounding.exporting.dataset import Dataset, ExportSummary
from cvae_grounding.exporting.predictions import Predicted, PredictionsFile
from cvae_grounding.exporting.table import write_csv
from cvae_grounding.exporting.yolo import write_yolo
from cvae_grounding.formats.output_folder import EXPORTS_MANIFEST, OutputFolder
from cvae_grounding.formats.own.album import Album

log = logging.getLogger(__name__)

Format = Literal["coco", "yolo", "csv"]


def export(
    predictions: str | Path,
    format: Format,
    output: str | Path,
    min_confidence: float = 0.0,
    categories: Given = None,
    pictures: str | Path | None = None,
    split: str | None = None,
) -> ExportSummary:
    """Write a label for each object that the captions name. docs/export.md has the rules.

    Args:
        predictions: The folder that `cvae-ground predict` wrote, or its `predictions.jsonl`.
        output: The file to write or, for YOLO, the folder.
        min_confidence: Drop the objects that have less, once their boxes are merged.
        categories: Keep only these: a file, a list, or a mapping as `{"person": ["man", "woman"]}`.
        pictures: The folder of pictures or videos. Names are then relative to it.
        split: Write only the pictures that the captions file gave this split.
    """
    if format not in get_args(Format):
        raise InputError(f"There is no format {format!r}. Choose {listed(get_args(Format))}.")
    check_confidence(min_confidence, "min_confidence")
    output = Path(output).expanduser()
    folder = _folder(output, format)
    file = PredictionsFile(Path(predictions).expanduser())
    album = Album(None if pictures is None else Path(pictures).expanduser())
    with closing(Dataset(Categories(categories), min_confidence, split)) as dataset:
        for predicted in tqdm(file, "Merging", unit="", leave=False, disable=None):
            dataset.add(predicted, *_name_and_file(predicted, album))
        if not dataset.summary.pictures:
            raise InputError(
                f"{file.path}: has no picture of the split {split!r}. Choose train, val or test, "
                "if the captions file names them."
            )
        if format == "yolo":
            write_yolo(dataset, folder)
        else:
            (write_coco if format == "coco" else write_csv)(dataset, folder, output.name)
        _notice(dataset, album, min_confidence)
    return dataset.summary


def _folder(output: Path, format: Format) -> OutputFolder:
    is_folder = format == "yolo"
    if output.exists() and output.is_dir() != is_folder:
        found, wanted = ("a file", "a folder") if is_folder else ("a folder", "a file")
        raise InputError(f"{output}: is {found}, but {format} is written as {wanted}. Name one.")
    folder = OutputFolder(output if is_folder else output.parent, "--output", EXPORTS_MANIFEST)
    folder.require_free("data.yaml" if is_folder else output.name)
    return folder


def _name_and_file(predicted: Predicted, album: Album) -> tuple[str, Path | None]:
    """What the dataset calls a picture or video, and where that is now."""
    is_video = predicted.seconds is not None
    if album.folder and (file := album.find_file(predicted.id, is_video)):
        return file.relative_to(album.folder).as_posix(), file
    if predicted.file is None:
        return predicted.id, None
    return predicted.file, file if (file := Path(predicted.file)).is_file() else None


def _notice(dataset: Dataset, album: Album, min_confidence: float) -> None:
    if album.lacking:
        log.warning(
            f"{album.folder}: lacks {len(album.lacking):,} pictures: {listed(album.lacking, 3)}"
        )
    labels = (label for picture in dataset for label in picture.labels)
    if not min_confidence and (count := sum(own.confidence < DOUBTFUL_BELOW for own in labels)):
        log.warning(
            f"{count:,} of the labels are more likely wrong than right. --min_confidence 0.7 "
            "leaves out the unsure ones."
        )
