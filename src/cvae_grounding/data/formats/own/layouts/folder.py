"""A folder with a text file or subtitles for each picture or video, or a folder for each class."""

from pathlib import Path

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.files import read_text_and_encoding
from cvae_grounding.core.io.folders import find_files
from cvae_grounding.core.io.pictures import PICTURE_SUFFIXES
from cvae_grounding.core.io.videos import VIDEO_SUFFIXES
from cvae_grounding.data.formats.own.ids import IdMatcher
from cvae_grounding.data.formats.own.layouts.subtitles import SUBTITLE_SUFFIXES, cues, video_named
from cvae_grounding.data.formats.own.names import SPLITS
from cvae_grounding.data.formats.own.records import Reading, Record

SIDECAR_SUFFIXES = SUBTITLE_SUFFIXES | {".txt", ".caption"}


def read_folder(reading: Reading, matcher: IdMatcher) -> None:
    """Each line of a text file is a caption."""
    folder, encodings = reading.path, set()
    taken: dict[str | None, Path] = {}
    files = find_files(folder, SIDECAR_SUFFIXES).values()
    if not files and _read_class_folders(reading, matcher):
        return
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
            "beach.jpg. Name the folder of such files, one with a folder of pictures for each "
            "class, or a file of captions."
        )
    reading.layout = "a file for each picture or video, with a caption a line"
    reading.encoding = " and ".join(sorted(encodings))


def _read_class_folders(reading: Reading, matcher: IdMatcher) -> bool:
    """A file's caption is its folder's name, as in `train/oil_tank/1.jpg`, if any two differ."""
    records = []
    for name, path in find_files(reading.path, PICTURE_SUFFIXES | VIDEO_SUFFIXES).items():
        folders = path.relative_to(reading.path).parts[:-1]
        splits = [folder for folder in folders if folder.lower() in SPLITS]
        classes = [folder for folder in folders if folder.lower() not in SPLITS]
        if classes and matcher.find(name, path) is not None:
            fields = {"file": name, "text": classes[-1].replace("_", " ")}
            records.append(Record(str(path), fields | ({"split": splits[-1]} if splits else {})))
    if len({record.fields["text"] for record in records}) < 2:
        return False
    reading.records, reading.layout = records, "a folder for each class, whose name is the caption"
    return True
