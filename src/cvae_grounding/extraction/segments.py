"""Reading where the segments of videos start and end."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from cvae_grounding.formats.own_captions import Span, read_spans
from cvae_grounding.io.files import expecting, read_text
from cvae_grounding.io.videos import FrameRule

Spans = dict[int, Span]
"""A video's segments by index. Empty if the whole video is one."""


def read_segments(path: Path) -> tuple[dict[str, Spans], FrameRule]:
    """Each video's segments, and the frame rule that goes with the kind of file.

    The file is YouCook2's annotations, ActivityNet Entities' or Captions', or a user's own.
    """
    data: Any = None
    with suppress(json.JSONDecodeError):
        data = json.loads(read_text(path))
    if not isinstance(data, dict) or not any(isinstance(value, dict) for value in data.values()):
        own = read_spans(path)
        return {video: dict(enumerate(spans)) for video, spans in own.items()}, "activitynet"
    with expecting(path, "a YouCook2 or ActivityNet annotation file with times"):
        videos: Any = data.get("database", data.get("annotations", data))
        segments = {
            video: {index: (float(start), float(end)) for index, (start, end) in times}
            for video, entry in videos.items()
            if (times := _times(entry))
        }
    return segments, "youcook2" if "database" in data else "activitynet"


def _times(video: dict[str, Any]) -> list[tuple[int, Any]]:
    if "annotations" in video:  # YouCook2
        return list(enumerate(entry["segment"] for entry in video["annotations"]))
    if "segments" in video:  # ActivityNet Entities
        return [(int(key), entry["timestamps"]) for key, entry in video["segments"].items()]
    return list(enumerate(video["timestamps"]))  # ActivityNet Captions
