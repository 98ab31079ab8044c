"""WebVTT and SRT files, each of which is named after its video."""

import html
import io
import re
from collections.abc import Iterator
from pathlib import Path

import webvtt
from webvtt.errors import MalformedCaptionError, MalformedFileError

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.limits import check_text
from cvae_grounding.data.formats.own.ids import IdMatcher
from cvae_grounding.data.formats.own.records import Notices, Reading, Record

SUBTITLE_SUFFIXES = frozenset({".srt", ".vtt"})

_START = re.compile(r"\s*(?:WEBVTT|\d+ *\n[\d:.,]+ *-->)")
_NOT_CUES = ("WEBVTT", "NOTE", "STYLE", "REGION")
# Such as <i>, a word's <00:01.500>, and {\an8}, which moves a subtitle to the top. The library
# would also take the "< 3 and >" of a sentence for a tag.
_MARKUP = re.compile(r"</?[A-Za-z][^<>]*>|<\d+:[\d:.]+>|\{\\[^{}]*\}")


def is_subtitles(path: Path, text: str) -> bool:
    return path.suffix.lower() in SUBTITLE_SUFFIXES or _START.match(text) is not None


def read_subtitles(reading: Reading, text: str, matcher: IdMatcher) -> None:
    """If there is only one video, the file's name does not matter."""
    path = reading.path
    video = video_named(path.stem, matcher, path)
    if video is None:
        video = min(matcher.ids) if len(matcher.ids) == 1 else path.stem
    reading.layout = "subtitles"
    reading.records += cues(path, text, video, reading.notices)


def video_named(stem: str, matcher: IdMatcher, where: Path) -> str | None:
    """The file's stem, if that names a video. A language, as in `talk.en.vtt`, is taken off."""
    names = (stem, stem.rpartition(".")[0])
    return next((name for name in names if name and matcher.find(name, where)), None)


def cues(path: Path, text: str, video: str, notices: Notices) -> Iterator[Record]:
    lines = [line.strip() for line in text.split("\n")]
    check_text(max(lines, key=len), path)
    text = "\n".join(lines)
    kind = "vtt" if text.lstrip().startswith("WEBVTT") else "srt"
    try:
        parsed = webvtt.from_buffer(io.StringIO(text.lstrip()), format=kind).captions
    except (MalformedFileError, MalformedCaptionError, ValueError) as error:
        raise InputError(
            f"{path}: not subtitles ({error}). A WebVTT file begins with the line WEBVTT, and an "
            "SRT file with its first subtitle's number and times."
        ) from None
    _notice_unread(path, text, {line.strip() for cue in parsed for line in cue.lines}, notices)
    for cue in parsed:
        where = f"{path}, subtitle at {cue.start}"
        start, end = (time.in_milliseconds() / 1000 for time in (cue.start_time, cue.end_time))
        words = " ".join(html.unescape(_MARKUP.sub("", cue.raw_text)).split())
        if words and start < end:
            yield Record(where, {"video": video, "start": start, "end": end, "text": words})
        elif words:
            notices.add("Left out, subtitles that do not end after they start", where)


def _notice_unread(path: Path, text: str, read: set[str], notices: Notices) -> None:
    """The library passes over a block whose times it cannot read, and says nothing."""
    number = 1
    for block in text.split("\n\n"):
        last = block.strip().rpartition("\n")[2].strip()
        is_text = last and not last.isdigit() and "-->" not in last
        if is_text and last not in read and not block.lstrip().startswith(_NOT_CUES):
            notices.add("Left out, subtitles without readable times", f"{path}, line {number}")
        number += block.count("\n") + 2
