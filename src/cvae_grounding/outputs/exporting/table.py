"""A CSV file with a row for each label."""

import csv
from pathlib import Path

from cvae_grounding.core.io.files import inert, replacing
from cvae_grounding.core.io.outputs import OutputFolder
from cvae_grounding.outputs.exporting.dataset import Dataset
from cvae_grounding.outputs.exporting.images import name_within

_OF_PICTURE = ("file_name", "id", "coco_id", "split", "picture_width", "picture_height")
_OF_LABEL = ("category", "x", "y", "width", "height", "confidence", "phrases")
_OF_VIDEO = ("frame", "seconds", "track_id")


def write_csv(dataset: Dataset, output: OutputFolder, name: str, pictures: Path | None) -> None:
    with (
        replacing(output.stage / name) as scratch,
        scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow([*_OF_PICTURE, *_OF_LABEL, *_OF_VIDEO])
        for picture in dataset:
            found = picture.file and name_within(picture.file, pictures or output.path)
            for label in picture.labels:
                row = (
                    *(
                        found or picture.name,
                        picture.id,
                        picture.coco_id,
                        picture.split,
                        *picture.size,
                    ),
                    *(label.category, *label.box, label.confidence, " | ".join(label.phrases)),
                    *(picture.frame, picture.seconds, label.track_id),
                )
                writer.writerow(inert(cell) if isinstance(cell, str) else cell for cell in row)
    output.publish(name)
