"""`make appearances`: is a thing found each time that it comes back, and only then?

J-HMDB's clips are joined into videos of five. The first, third and fifth show the thing.
"""

import argparse
import json
import random
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, cycle, islice
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from benchmarks.commands import read_lines, run
from benchmarks.results import markdown, rewrite
from benchmarks.video import CLIP_RATE, Clip
from cvae_grounding.metrics.boxes import HIT_ABOVE, iou

SAME_FILM, OTHER_FILMS, OBJECT = "An actor, in one film", "A man or a woman, in three", "An object"
APPEARANCES, VIDEOS_OF_OTHER_FILMS = 3, 8
SEXES = {"man": "male", "boy": "male", "woman": "female", "girl": "female"}
OBJECTS = {
    "climb_stairs": "stairs",
    "golf": "a golf club",
    "shoot_ball": "a basketball",
    "shoot_bow": "a bow",
    "shoot_gun": "a gun",
    "swing_baseball": "a baseball bat",
}
_ACTIONS = "brush_hair|climb_stairs|kick_ball|shoot_ball|shoot_bow|shoot_gun|swing_baseball|[a-z]+"
_ID = re.compile(rf"(?P<film>.*?)_(?P<action>{_ACTIONS})_[fhlu]_[cn]m_np")


class Joined(NamedTuple):
    """A video's clips, and by each kind of query the phrase to look for."""

    name: str
    clips: Sequence[Clip]
    phrases: dict[str, str]


def plan(clips: Sequence[Clip], split: str) -> Iterator[Joined]:
    """The clips in between have an actor of the other sex, who does something else."""
    draw, films = random.Random(0), defaultdict(list)
    clips = [c | _ID.match(c["id"]).groupdict() for c in clips if c["split"] == split]
    for clip in (clips := [clip for clip in clips if clip["actor"] in SEXES]):
        films[clip["film"], clip["action"], SEXES[clip["actor"]]].append(clip)
    wanted = [(SAME_FILM, _filled(own)) for own in films.values()]
    for actor in ("man", "woman"):
        firsts = [own[0] for own in films.values() if own[0]["actor"] == actor]
        wanted += [
            (OTHER_FILMS, draw.sample(firsts, APPEARANCES)) for _ in range(VIDEOS_OF_OTHER_FILMS)
        ]
    for number, (kind, own) in enumerate(wanted):
        actor, action = own[0]["actor"], own[0]["action"]
        others = [c for c in clips if SEXES[c["actor"]] != SEXES[actor] and c["action"] != action]
        between = draw.sample(others, APPEARANCES - 1)
        phrases = {kind: f"a {actor}"}
        if kind == SAME_FILM and action in OBJECTS:
            phrases[OBJECT] = OBJECTS[action]
        order = [clip for pair in zip(own, between, strict=False) for clip in pair] + own[-1:]
        yield Joined(f"{split}-{number}", order, phrases)


def _filled(own: Sequence[Clip]) -> list[Clip]:
    """A film with too few clips shows them again, mirrored."""
    again = [clip | {"mirrored": True} for clip in own]
    return list(islice(cycle([*own, *again]), APPEARANCES))


def write_video(joined: Joined, videos: Path, path: Path) -> None:
    with av.open(str(path), "w") as output:
        stream = output.add_stream("libx264", CLIP_RATE, {"crf": "18"}, width=320, height=240)
        for clip in joined.clips:
            with av.open(str(videos / f"{clip['id']}.mp4")) as source:
                for frame in islice(source.decode(video=0), len(clip["track"])):
                    pixels = frame.to_ndarray(format="rgb24")
                    pixels = pixels[:, ::-1].copy() if clip.get("mirrored") else pixels
                    output.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        output.mux(stream.encode())


def judge(joined: Joined, words: Sequence[dict], has_boxes: bool) -> np.ndarray:
    """The appearances that are found; all of them; the tracks in other clips; all tracks.

    An actor is found if a track has the true box on at least half of its frames in that clip.
    """
    ends = list(accumulate(len(clip["track"]) for clip in joined.clips))
    found, false = set(), 0
    for word in words:
        hits = defaultdict(list)
        for point in word["track"]:
            frame = min(int(point["seconds"] * CLIP_RATE + 1e-6), ends[-1] - 1)
            clip = joined.clips[index := int(np.searchsorted(ends, frame, "right"))]
            true = np.array(clip["track"][frame - ends[index]], float)
            if clip.get("mirrored"):
                true[[0, 2]] = 319 - true[[2, 0]]
            hits[index].append(not has_boxes or iou(np.array(point["box"]), true) > HIT_ABOVE)
        found |= {index for index, right in hits.items() if np.mean(right) >= 0.5}
        false += any(index % 2 for index in hits)
    return np.array([sum(index % 2 == 0 for index in found), APPEARANCES, false, len(words)])


def extracted(videos: Sequence[Joined], clips: Path, folder: Path) -> Path:
    """The store of these videos, with the default settings. Their phrases lie beside it."""
    (folder / "videos").mkdir(parents=True, exist_ok=True)
    rows = [{"id": v.name, "caption": text} for v in videos for text in v.phrases.values()]
    (captions := folder / "captions.jsonl").write_text("".join(json.dumps(r) + "\n" for r in rows))
    if not (store := folder / "features.h5").exists():
        for joined in videos:
            write_video(joined, clips, folder / "videos" / f"{joined.name}.mp4")
        run("extract", folder / "videos", f"--captions={captions}", f"--output={store}")
    return store


def measure(videos: Sequence[Joined], store: Path) -> dict[str, np.ndarray]:
    """By kind of query, the sums of `judge`."""
    output, captions = store.parent / "predictions", store.parent / "captions.jsonl"
    flags = f"--captions={captions}", f"--output_dir={output}", "--overwrite"
    run("predict", store, "--untrained", *flags)
    lines, sums = iter(read_lines(output / "predictions.jsonl")), defaultdict(int)
    for joined in videos:
        for kind in joined.phrases:
            sums[kind] += judge(joined, next(lines)["words"], has_boxes=kind != OBJECT)
    return {kind: sums[kind] for kind in (SAME_FILM, OTHER_FILMS, OBJECT)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, required=True, help="has annotations.jsonl and videos")
    parser.add_argument("--runs", type=Path, default=Path("runs/appearances"))
    options = parser.parse_args()
    clips, rows = read_lines(options.root / "annotations.jsonl"), []
    for split in ("val", "test"):
        videos = list(plan(clips, split))
        sums = measure(videos, extracted(videos, options.root / "videos", options.runs / split))
        for kind, (found, wanted, false, tracks) in (sums | {"All": sum(sums.values())}).items():
            rows.append([split, kind, f"{found} of {wanted}", f"{false} of {tracks}"])
    columns = ["Split", "Thing", "Appearances found", "Tracks in a clip without it"]
    rewrite("appearances", markdown(columns, rows))


if __name__ == "__main__":
    main()
