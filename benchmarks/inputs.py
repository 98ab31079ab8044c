"""How the cost of reading a user's files grows: many captions, and very large photos."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.speed import alone
from cvae_grounding.core.segments import segment_id
from cvae_grounding.data.formats.own.samples import read_captions

_COUNTS = (50_000, 500_000)
_CAPTIONS_EACH = 5
_REPEATS = 3
_PHOTOS, _PHOTO_SIZE = 24, (8000, 6000)
_SIDEWAYS = 0x0112, 6  # the EXIF tag and value of a phone held upright

Dataset = tuple[str, list[str]]
"""The text of a captions file, and the ids of its store."""


def _caption(number: int) -> str:
    return f"A dog in a red coat runs after ball number {number} on the grass"


def _table(count: int) -> Dataset:
    """No name is spelt as its id is, and every folder has the same few file names."""
    ids = [f"trip{number // 10}/img_{number % 10}" for number in range(count // _CAPTIONS_EACH)]
    rows = (f"Photos/{ids[n // _CAPTIONS_EACH].upper()}.JPG,{_caption(n)}" for n in range(count))
    return "\n".join(["image,caption", *rows]), ids


def _coco(count: int) -> Dataset:
    ids = [f"train/{number:012d}" for number in range(count // _CAPTIONS_EACH)]
    images = [{"id": number, "file_name": f"{number:012d}.jpg"} for number in range(len(ids))]
    annotations = [
        {"id": n, "image_id": n // _CAPTIONS_EACH, "caption": _caption(n)} for n in range(count)
    ]
    return json.dumps({"images": images, "annotations": annotations}), ids


def _one_video(count: int) -> Dataset:
    rows = (f"film.mp4,{n},{n + 1},{_caption(n)}" for n in reversed(range(count)))
    ids = [segment_id("film", index) for index in range(count)]
    return "\n".join(["video,start,end,caption", *rows]), ids


_FILES = {
    "CSV, names spelt otherwise": _table,
    "COCO JSON": _coco,
    "CSV, segments of one video": _one_video,
}


def reading_seconds(make: Callable[[int], Dataset], count: int, path: Path) -> float:
    text, ids = make(count)
    path.write_text(text)
    known, start = set(ids), time.perf_counter()
    file = read_captions(path, known, video=make is _one_video)
    seconds = time.perf_counter() - start
    assert {sample.id for sample in file.samples} == known
    assert sum(len(sample.sentences) for sample in file.samples) == count
    return seconds


def write_photos(folder: Path, suffix: str) -> None:
    small = Image.fromarray(np.random.default_rng(0).integers(256, size=(60, 80, 3), dtype="uint8"))
    exif = Image.Exif()
    exif[_SIDEWAYS[0]] = _SIDEWAYS[1]
    photo = small.resize(_PHOTO_SIZE, Image.Resampling.BICUBIC)
    folder.mkdir()
    photo.save(folder / f"0{suffix}", exif=exif)
    for number in range(1, _PHOTOS):
        (folder / f"{number}{suffix}").hardlink_to(folder / f"0{suffix}")


def extract_gigabytes(photos: Path) -> float:
    """The peak resident memory of the command, with its default options on the CPU."""
    options = ["--output", str(photos.with_suffix(".h5")), "--device", "cpu"]
    command = [sys.executable, "-m", "cvae_grounding", "extract", str(photos), *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        _, _, usage = os.wait4(process.pid, 0)
        assert f"Wrote {_PHOTOS} samples" in process.communicate()[0]
    return usage.ru_maxrss * 1024 / 1e9  # Linux counts KiB


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print("| Captions | {:,}, s | {:,}, s | Ratio |\n|---|--:|--:|--:|".format(*_COUNTS))
        for name, make in _FILES.items():
            path = Path(scratch, "captions")
            few, many = (
                min(alone(reading_seconds, make, count, path) for _ in range(_REPEATS))
                for count in _COUNTS
            )
            print(f"| {name} | {few:.2f} | {many:.1f} | {many / few:.1f} |")
        for suffix in (".jpg", ".png"):
            alone(write_photos, photos := Path(scratch, suffix[1:]), suffix)
            print(
                f"extract, {_PHOTOS} {suffix} of 48 megapixels: {extract_gigabytes(photos):.2f} GB"
            )


if __name__ == "__main__":
    main()
