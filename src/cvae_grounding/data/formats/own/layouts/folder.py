"""A folder with a text file or subtitles for each picture or video, named after it."""

from pathlib import Path

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.files import read_text_and_encoding
from cvae_grounding.core.io.folders import find_files
from cvae_grounding.data.formats.own.ids import IdMatcher
from cvae_grounding.data.formats.own.layouts.subtitles import SUBTITLE_SUFFIXES, cues, video_named
from cvae_grounding.data.formats.own.records import Reading, Record

SIDECAR_SUFFIXES = SUBTITLE_SUFFIXES | {".txt", ".caption"}


def read_folder(reading: Reading, matcher: IdMatcher) -> None:
    """Each line of a text file is a caption."""
    folder, encodings = reading.path, set()
    taken: dict[str | None, Path] = {}
    files = find_files(folder, SIDECAR_SUFFIXES).values()
    for path in files:
        stem = path.relative_to(folder).with_suffix("").as_posix()
        timed = path.suffix.lower() in SUBTITLE_SUFFIXES
        name = (video_named(stem, matcher, path) if timed else None) or stem
        if (found := matcher.find(name, path)) is None:
            kind = "Left out, files that are named after no picture or video"
            reading.notices.add(kind, str(path))
            continue
        if taken.setdefault(found, path) != path:
            raise InputError(f"{path}: is about {found!r}, as {taken[found]} is. Keep one of them.")
        text, encoding = read_text_and_encoding(path)
        encodings.add(encoding)
        if timed:
            reading.records += cues(path, text, name, reading.notices)
        else:
            reading.records += (
                Record(f"{path}, line {number}", {"file": name, "text": line})
                for number, line in enumerate(text.split("\n"), 1)
                if line.strip()
            )
    if not taken:
        raise InputError(
            f"{folder}: none of its files is named after a picture or video, as beach.txt is after "
            "beach.jpg. Name the folder of such files, or a file of captions."
        )
    reading.layout = "a file for each picture or video, with a caption a line"
    reading.encoding = " and ".join(sorted(encodings))
