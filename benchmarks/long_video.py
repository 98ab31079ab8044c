"""Peak memory of `predict` on subtitled videos of 1 and 10 minutes, joined from J-HMDB."""

import argparse
import tempfile
import time
from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path

from PIL import Image

from benchmarks.commands import read_lines, run
from benchmarks.video import CLIP_RATE, Clip
from cvae_grounding.core.io.mp4 import write_mp4
from cvae_grounding.core.io.videos import Video

MINUTES = (1, 10)
SIZE = (320, 240)
FPS = 1


def join(root: Path, clips: Sequence[Clip], minutes: float, path: Path) -> int:
    """Write the video and, beside it, a subtitle for each clip. Gives their number."""
    cues: list[str] = []

    def frames() -> Iterator[Image.Image]:
        done = 0
        for clip in clips:
            if done >= minutes * 60 * CLIP_RATE:
                return
            with Video(root / "videos" / f"{clip['id']}.mp4") as video:
                count = round(video.duration * CLIP_RATE)
                yield from video.frames((n + 0.5) / CLIP_RATE for n in range(count))
            cues.append(f"{_stamp(done)} --> {_stamp(done + count)}\n{clip['caption']}")
            done += count

    write_mp4(path, frames(), SIZE, Fraction(CLIP_RATE))
    path.with_suffix(".vtt").write_text("\n\n".join(["WEBVTT", *cues]) + "\n", "utf-8")
    return len(cues)


def _stamp(frame: int) -> str:
    minutes, seconds = divmod(frame / CLIP_RATE, 60)
    return f"00:{minutes:02.0f}:{seconds:06.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, required=True, help="has annotations.jsonl and videos")
    root = parser.parse_args().root
    clips = read_lines(root / "annotations.jsonl")
    for minutes in MINUTES:
        with tempfile.TemporaryDirectory() as folder:
            count = join(root, clips, minutes, video := Path(folder, "talk.mp4"))
            flags = f"--captions={video.with_suffix('.vtt')}", f"--output_dir={folder}/out"
            started = time.perf_counter()
            peak = run("predict", video, "--untrained", f"--fps={FPS}", *flags)
            seconds = time.perf_counter() - started
        print(f"{minutes} min, {count} subtitles: {peak:,.0f} MB, {seconds:.0f} s", flush=True)


if __name__ == "__main__":
    main()
