"""The ActivityNet Entities grounding reference, and its box-less test skeletons."""

from pathlib import Path
from typing import Any

from cvae_grounding.core.io.files import expecting, read_json
from cvae_grounding.core.samples import Box, Mention, Sample, Sentence
from cvae_grounding.core.segments import segment_id


def read_reference(path: Path) -> tuple[tuple[str, ...], dict[str, list[Sample]]]:
    """The classes, and each video's segments in numeric order.

    The test skeleton gives mentions without boxes, and the hidden one no sentences.
    """
    with expecting(path, "an ActivityNet Entities reference"):
        data = read_json(path)
        if not isinstance(data["annotations"], dict):
            raise ValueError("its annotations are not keyed by video")
        videos = {
            video: [
                _sample(segment_id(video, int(key)), entry["segments"][key])
                for key in sorted(entry["segments"], key=int)
            ]
            for video, entry in data["annotations"].items()
        }
        return tuple(data["vocab"]), videos


def read_durations(path: Path) -> dict[str, float]:
    """Seconds by video, from a reference or from `anet_captions_all_splits.json`.

    References from before April 2020 state no durations, and give an empty result.
    """
    with expecting(path, "an ActivityNet annotation file"):
        data = read_json(path)
        return {
            video: float(entry["duration"])
            for video, entry in data.get("annotations", data).items()
            if "duration" in entry
        }


def _sample(name: str, segment: dict[str, Any]) -> Sample:
    try:
        tokens, times = tuple(segment["tokens"]), segment.get("timestamps")
        sentences = (Sentence(tokens, _mentions(segment)),) if tokens else ()
        return Sample(name, sentences, span=(float(times[0]), float(times[1])) if times else None)
    except (ValueError, IndexError) as error:
        raise ValueError(f"{name}: {error}") from None


def _mentions(segment: dict[str, Any]) -> tuple[Mention, ...]:
    """The file lists the words of each box; a mention holds the boxes of one word."""
    labels: dict[int, str] = {}
    boxes: dict[int, list[Box]] = {}
    frames: dict[int, list[int]] = {}
    words_by_box = zip(segment["process_idx"], segment["process_clss"], strict=True)
    for row, words in enumerate(words_by_box):
        for position, label in zip(*words, strict=True):
            labels.setdefault(position, label)
            if segment["frame_ind"]:
                x1, y1, x2, y2 = segment["process_bnd_box"][row]
                boxes.setdefault(position, []).append((x1, y1, x2, y2))
                frames.setdefault(position, []).append(segment["frame_ind"][row])
    return tuple(
        Mention(position, label, tuple(boxes.get(position, ())), tuple(frames.get(position, ())))
        for position, label in sorted(labels.items())
    )
