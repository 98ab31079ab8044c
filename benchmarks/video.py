"""`make video`: from the clips of J-HMDB Sentences to scores, by the commands that a user types."""

import argparse
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.commands import read_lines, run
from benchmarks.results import markdown, rewrite
from cvae_grounding import FeatureStore, TrackPoint, tokenize
from cvae_grounding.core.segments import segment_id
from cvae_grounding.metrics.boxes import HIT_ABOVE, as_array, iou
from cvae_grounding.outputs.plotting.motion import point_at

FPS, CLIP_RATE = 5, 30
JUMP_BELOW = 0.1  # the IoU of consecutive boxes
SYSTEMS = {
    "Detector, `--untrained`": (),
    "Soft attention": ("own-video.yaml", "soft-attention.yaml"),
    "The paper's model": ("own-video.yaml",),
    "Ours": ("own-data.yaml",),
}

Clip = dict[str, Any]


def write_captions(clips: Sequence[Clip], path: Path) -> None:
    """The actor's boxes go by the videos' own frame numbers."""
    with path.open("w", encoding="utf-8") as file:
        for clip in clips:
            row = {key: clip[key] for key in ("id", "split", "caption")}
            if clip.get("actor"):
                word = {"word": clip["actor"], "occurrence": 1}
                boxes = enumerate(clip["track"])
                row["boxes"] = [word | {"video_frame": n, "box": box} for n, box in boxes]
            file.write(json.dumps(row) + "\n")


def actor_position(clip: Clip) -> int:
    return tokenize(clip["caption"]).index(clip["actor"])


def linked_track(clip: Clip, line: Mapping[str, Any]) -> list[TrackPoint]:
    """That of the word or phrase that holds the actor word, in a line of `predictions.jsonl`."""
    position = actor_position(clip)
    for word in line["words"]:
        start = len(tokenize(line["text"][: word["span"][0]]))
        if start <= position < start + len(tokenize(word["phrase"])):
            return [TrackPoint(p["frame"], p["box"], p["seconds"]) for p in word["track"]]
    return []


def scored_track(
    clip: Clip, submission: Mapping[str, Any], seconds: Sequence[float]
) -> list[TrackPoint]:
    """The best box of each frame, from the file that `test` writes."""
    entry = submission["results"][clip["id"]]["0"]
    boxes = entry["bbox_for_all_frames"][entry["idx_in_sent"].index(actor_position(clip))]
    return [TrackPoint(frame, boxes[frame], time) for frame, time in enumerate(seconds)]


def judge(clip: Clip, track: Sequence[TrackPoint], step: float) -> tuple[float, bool]:
    """The share of the clip's frames on which the drawn box is right, and whether it jumps."""
    points = (point_at(track, (n + 0.5) / CLIP_RATE, step) for n in range(len(clip["track"])))
    right = [
        point is not None and iou(np.array(point.box), np.array(true)) > HIT_ABOVE
        for point, true in zip(points, clip["track"], strict=True)
    ]
    boxes = as_array([point.box for point in track])
    return float(np.mean(right)), bool((iou(boxes[1:], boxes[:-1]) < JUMP_BELOW).any())


def cells(
    clips: Sequence[Clip], tracks: Sequence[Sequence[TrackPoint]], store: FeatureStore
) -> list[str]:
    steps = (2 * store.timing(segment_id(clip["id"], 0)).seconds[0] for clip in clips)
    right, jumps = zip(*map(judge, clips, tracks, steps), strict=True)
    return [f"{100 * np.mean(right):.1f}", f"{sum(jumps)} of {len(jumps)}"]


def measure(folder: Path, configs: Sequence[str], clips: Sequence[Clip]) -> dict[str, list[str]]:
    """By split, the cells of one system, which is trained unless `folder` has it."""
    place = folder / (Path(configs[-1]).stem if configs else "untrained")
    root, store = f"--trainer.default_root_dir={place}", FeatureStore(folder / "features.h5")
    if configs and not any(place.glob("*/checkpoints/last.ckpt")):
        run("fit", *(f"--config={config}" for config in configs), f"--data.root={folder}", root)
    model = [f"--ckpt_path={path}" for path in place.glob("*/checkpoints/last.ckpt")]
    flags = f"--captions={folder / 'captions.jsonl'}", f"--output_dir={place / 'predictions'}"
    run("predict", store.path, *(model or ["--untrained"]), *flags)
    lines = {line["id"]: line for line in read_lines(place / "predictions/predictions.jsonl")}
    found = {}
    for split in ("val", "test"):
        own = [clip for clip in clips if clip["split"] == split and clip["actor"]]
        ids = [segment_id(clip["id"], 0) for clip in own]
        linked = list(map(linked_track, own, map(lines.get, ids)))
        found[split] = [*cells(own, linked, store), "", "", ""]
        if configs:
            flags = f"--data.test_split={split}", "--java=false", f"--output_dir={place / split}"
            run("test", root, *flags)
            boxes, scores = (
                json.loads((place / split / name).read_bytes())
                for name in ("grounding-gt.json", "metrics.json")
            )
            pairs = zip(own, map(store.timing, ids), strict=True)
            apart = [scored_track(clip, boxes, timing.seconds) for clip, timing in pairs]
            found[split][2:] = [*cells(own, apart, store), f"{100 * scores['cider']:.1f}"]
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, required=True, help="has annotations.jsonl and videos")
    parser.add_argument("--runs", type=Path, default=Path("runs/video"))
    options = parser.parse_args()
    folder, clips = options.runs, read_lines(options.root / "annotations.jsonl")
    folder.mkdir(parents=True, exist_ok=True)
    write_captions(clips, captions := folder / "captions.jsonl")
    if not (store := folder / "features.h5").exists():
        flags = f"--captions={captions}", f"--fps={FPS}", f"--output={store}"
        run("extract", options.root / "videos", "--size=512", "--box_bias=plain", *flags)
    found = {name: measure(folder, configs, clips) for name, configs in SYSTEMS.items()}
    rows = [[split, name, *found[name][split]] for split in ("val", "test") for name in found]
    columns = ["Frames right", "Tracks that jump", "Unlinked: right", "Unlinked: jump", "CIDEr"]
    rewrite("video", markdown(["Split", "System", *columns], rows))


if __name__ == "__main__":
    main()
