"""The ids of video segments: `<video>_segment_<index>`, as ActivityNet Entities spells them."""

import re

Span = tuple[float, float]
"""A segment's start and end, in seconds."""

_SEGMENT_ID = re.compile(r"(?P<video>.*)_segment_(?P<index>\d+)", re.DOTALL)


def segment_id(video: str, index: int) -> str:
    return f"{video}_segment_{index:02d}"


def split_segment_id(sample_id: str) -> tuple[str, int]:
    """The video and the segment's index in it. Any other id stands for a video of one segment."""
    match = _SEGMENT_ID.fullmatch(sample_id)
    return (match["video"], int(match["index"])) if match else (sample_id, 0)


def video_of(sample_id: str) -> str:
    return split_segment_id(sample_id)[0]


def is_segment_id(sample_id: str) -> bool:
    return video_of(sample_id) != sample_id
