"""The work of `export`."""

from contextlib import closing
from pathlib import Path
from typing import Literal, get_args

from tqdm import tqdm

from cvae_grounding.core.errors import InputError, counted, listed
from cvae_grounding.core.io.outputs import OutputFolder
from cvae_grounding.core.io.stamps import may_be_same, stamp_of
from cvae_grounding.core.limits import check_confidence
from cvae_grounding.data.formats.own.album import Album
from cvae_grounding.outputs.exporting.categories import Categories, Given
from cvae_grounding.outputs.exporting.coco import write_coco
from cvae_grounding.outputs.exporting.dataset import Dataset, ExportSummary
from cvae_grounding.outputs.exporting.moments import joined_in_time
from cvae_grounding.outputs.exporting.predictions import Predicted, PredictionsFile
from cvae_grounding.outputs.exporting.table import write_csv
from cvae_grounding.outputs.exporting.yolo import write_yolo

Format = Literal["coco", "yolo", "csv"]

MIN_CONFIDENCE = 0.7
"""The default, from which about four labels in five are right."""


def export(
    predictions: str | Path,
    format: Format,
    output: str | Path,
    min_confidence: float = MIN_CONFIDENCE,
    categories: Given = None,
    pictures: str | Path | None = None,
    split: str | None = None,
    overwrite: bool = False,
) -> ExportSummary:
    """Write a label for each object that the captions name. docs/export.md has the rules.

    Args:
        predictions: The folder that `cvae-ground predict` wrote, or its `predictions.jsonl`.
        output: The file to write or, for YOLO, the folder.
        min_confidence: Drop the objects that have less, once their boxes are merged.
        categories: Keep only these: a file, a list, or a mapping as `{"person": ["man", "woman"]}`.
        pictures: The folder of pictures or videos, if they have moved. Names are relative to it.
        split: Write only the pictures that the captions file gave this split.
        overwrite: Replace what is at `output`. Otherwise that is only ever added to.
    """
    if format not in get_args(Format):
        raise InputError(f"There is no format {format!r}. Choose {listed(get_args(Format))}.")
    check_confidence(min_confidence, "min_confidence")
    output = Path(output).expanduser()
    file = PredictionsFile(Path(predictions).expanduser())
    folder = _folder(output, format, file.path, overwrite)
    if min_confidence and not file.is_rated:
        raise InputError(
            f"{file.path}: its boxes have no `confidence`. Run `cvae-ground predict` again or, to "
            "export them all without scores, pass --min_confidence 0."
        )
    album = Album(None if pictures is None else Path(pictures).expanduser())
    least, chosen = min_confidence if file.is_rated else None, Categories(categories)
    with folder.writing() as stage, closing(Dataset(chosen, least, split, stage)) as dataset:
        for samples in tqdm(file, "Merging", unit="", leave=False, disable=None):
            _add(samples, dataset, album, file.path, needs_pictures=format != "csv")
        _require_labels(dataset.summary, file.path, split, categories)
        if format == "yolo":
            write_yolo(dataset, folder, split)
        else:
            write = write_coco if format == "coco" else write_csv
            write(dataset, folder, output.name, album.folder)
    return dataset.summary


def _folder(output: Path, format: Format, predictions: Path, overwrite: bool) -> OutputFolder:
    is_folder = format == "yolo"
    if output.exists() and output.is_dir() != is_folder:
        found, wanted = ("a file", "a folder") if is_folder else ("a folder", "a file")
        raise InputError(f"{output}: is {found}, but {format} is written as {wanted}. Name one.")
    if output.exists() and output.samefile(predictions):
        raise InputError(f"{output}: is the predictions themselves. Choose another --output.")
    return OutputFolder(output if is_folder else output.parent, "--output", overwrite)


def _add(
    samples: list[Predicted], dataset: Dataset, album: Album, path: Path, needs_pictures: bool
) -> None:
    """One picture, or the segments of one video, from the predictions at `path`."""
    first, file = samples[0], None
    if any(map(dataset.wants, samples)):
        file = _find(first, album, path)
        if file is None and needs_pictures:
            raise InputError(
                f"{path}: the picture or video of {first.id!r} is not "
                + (f"in {album.folder}" if album.folder else f"at {first.file or 'a known place'}")
                + ". Name the folder that has it with --pictures."
            )
    is_timed = all(own.seconds is not None and None not in own.seconds.values() for own in samples)
    if is_timed:
        for joined, timestamps in joined_in_time(samples, file):
            dataset.add(joined, file, timestamps)
        return
    if needs_pictures and any(own.seconds for own in samples):
        raise InputError(
            f"{path}: does not say when the frames of {first.id!r} are shown. Run `cvae-ground "
            "predict` on the video itself, or give it the videos' folder as --pictures."
        )
    for predicted in samples:
        dataset.add(predicted, file, {})


def _find(predicted: Predicted, album: Album, path: Path) -> Path | None:
    """Its picture or video, which must be the one that its boxes were found in."""
    file = album.find_file(predicted.id, predicted.seconds is not None)
    if file is None and predicted.file is not None:
        # `predict` may have run in another folder than this one, most likely above its output.
        places = (folder / predicted.file for folder in (Path(), path.absolute().parent.parent))
        file = next(filter(Path.is_file, places), None)
    if file is not None and predicted.stamp and not may_be_same(predicted.stamp, stamp_of(file)):
        raise InputError(
            f"{file}: is not the file that the boxes in {path} were found in. Name the right "
            "folder with --pictures or, if it has been edited since, extract and predict again."
        )
    return file


def _require_labels(summary: ExportSummary, path: Path, split: str | None, given: Given) -> None:
    """A dataset without any would teach that its pictures show nothing."""
    if summary.kept:
        return
    if split is not None and not summary.pictures:
        raise InputError(
            f"{path}: has no picture of the split {split!r}. Choose train, val or test, if the "
            "captions file names them."
        )
    if summary.below:
        raise InputError(
            f"{path}: none of its {counted(summary.below.total(), 'label')} is sure enough. Train "
            "on these pictures, or lower --min_confidence and check the labels."
        )
    if given is not None and summary.unlisted:
        names = [name for name, _ in summary.unlisted.most_common()]
        raise InputError(
            f"{given if isinstance(given, str | Path) else 'categories'}: no phrase names any of "
            f"these categories. The phrases name {listed(names, 10)}. Map them, as in `dog: puppy`."
        )
    raise InputError(f"{path}: has no box of a thing. Check the captions, and predict again.")
