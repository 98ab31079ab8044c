"""The CPU seconds of `export` on made-up predictions for a video, and for one ten times as long.

The video is tiny and has only the frames that are labelled, so that decoding hides no growth.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import cvae_grounding as cg
from cvae_grounding.core.io.mp4 import write_mp4
from cvae_grounding.core.segments import segment_id

FORMATS = ("coco", "yolo", "csv")
SIZE, FPS = (96, 64), 2
CAPTION = "a man and a dog watch birds"
_POSITIONS = {"man": 1, "dog": 4, "bird": 6}
_APPEARANCE = 8  # frames of one track. The birds have one throughout, whose members come and go.
_SUBTITLE, _OVERLAP = 8, 2  # frames


def cases(frames: int) -> dict[str, list[range]]:
    """The frames of each caption."""
    starts = range(0, frames, _SUBTITLE)
    subtitles = [range(start, start + _SUBTITLE) for start in starts]
    return {
        "Whole video": [range(frames)] * 2,
        "Subtitles": subtitles,
        "Overlapping subtitles": [range(n, min(n + _SUBTITLE + _OVERLAP, frames)) for n in starts],
        "Whole video and subtitles": [range(frames), *subtitles],
    }


def _words(frames: range, random: np.random.Generator) -> Iterator[dict[str, Any]]:
    def point(frame: int, left: int, members: int) -> dict[str, Any]:
        boxes = [[left, 15 * n, left + 25, 15 * n + 12] for n in range(members + 1)]
        box, *others = (boxes + random.random((len(boxes), 4))).round(1).tolist()
        place = {"frame": frame - frames.start, "seconds": (frame + 0.5) / FPS}
        return place | {"box": box, "members": others, "confidence": random.uniform(0.7, 1)}

    for column, (label, position) in enumerate(_POSITIONS.items()):
        is_group = label == "bird"
        length = len(frames) if is_group else _APPEARANCE
        for start in range(0, len(frames), length):
            seen = frames[start : start + length]
            track = [point(n, 30 * column, is_group * (2 + n // 3 % 2)) for n in seen]
            word = {"word": label, "label": label, "position": position, "probability": 0.9}
            yield word | track[0] | {"track": track}


def write_predictions(path: Path, video: Path, captions: list[range]) -> None:
    random, segments = np.random.default_rng(0), {f: n for n, f in enumerate(captions)}
    with path.open("w") as file:
        for frames in captions:
            line = {"id": segment_id(video.stem, segments[frames]), "source": str(video)}
            line |= {"caption": CAPTION, "size": SIZE, "words": list(_words(frames, random))}
            print(json.dumps(line), file=file)


def export_seconds(folder: Path, frames: int, case: str, format: Any) -> float:
    if not (video := folder / f"{frames}.mp4").exists():
        write_mp4(video, [Image.new("RGB", SIZE)] * frames, SIZE, Fraction(FPS))
    write_predictions(path := folder / "predictions.jsonl", video, cases(frames)[case])
    output, started = Path(tempfile.mkdtemp(dir=folder), "labels"), time.process_time()
    cg.export(path, format, output)
    return time.process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=2, help="of the shorter video")
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    options = parser.parse_args()
    frames = 60 * FPS * options.minutes
    with tempfile.TemporaryDirectory() as scratch:
        export_seconds(Path(scratch), _SUBTITLE, "Subtitles", "coco")  # to warm up
        for case in cases(frames):
            for format in options.formats:
                short, long = (
                    export_seconds(Path(scratch), n * frames, case, format) for n in (1, 10)
                )
                print(f"{case}, {format}: {short:.2f} s, {long:.1f} s, {long / short:.1f} times")


if __name__ == "__main__":
    main()
