"""A folder with a file for each picture or video, with metadata, or with a folder a class."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from pathlib import Path

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.files import read_text_and_encoding
from cvae_grounding.core.io.folders import find_files
from cvae_grounding.core.io.pictures import PICTURE_SUFFIXES
from cvae_grounding.core.io.videos import VIDEO_SUFFIXES
from cvae_grounding.data.formats.own.ids import IdMatcher
from cvae_grounding.data.formats.own.layouts.file import read_file
from cvae_grounding.data.formats.own.layouts.metadata import read_metadata
from cvae_grounding.data.formats.own.layouts.subtitles import SUBTITLE_SUFFIXES
from cvae_grounding.data.formats.own.layouts.transcripts import as_transcript, video_named
from cvae_grounding.data.formats.own.names import SPLITS, FieldNames, split_among
from cvae_grounding.data.formats.own.records import Notices, Reading, Record

TEXT_SUFFIXES = (".txt", ".caption")
DATA_SUFFIXES = (".json", ".jsonl", ".tsv", ".csv")  # transcripts, or else anything at all
SIDECAR_SUFFIXES = (*SUBTITLE_SUFFIXES, *DATA_SUFFIXES, *TEXT_SUFFIXES)
"""Of several files that have the same words for one video, the earliest kind here is read."""

_DOWNLOAD_DETAILS = (".info.json", ".live_chat.json")  # what yt-dlp saves beside a video


def read_folder(folder: Path, names: FieldNames, matcher: IdMatcher, videos: IdMatcher) -> Reading:
    files = sorted(
        find_files(folder, SIDECAR_SUFFIXES).values(),
        key=lambda path: SIDECAR_SUFFIXES.index(path.suffix.lower()),
    )
    notices = Notices()
    if parts := _read_sidecars(folder, files, names, matcher, videos, notices):
        layout = "a file for each picture or video"
    elif parts := read_metadata(folder, files, names, matcher, notices):
        layout = "folders with a metadata file"
    elif all(path.suffix.lower() in DATA_SUFFIXES for path in files) and (
        records := _class_records(folder, matcher)
    ):
        return Reading(folder, "a folder for each class, whose name is the caption", "", records)
    else:
        raise InputError(
            f"{folder}: has no captions named after a picture or video, as beach.txt is after "
            "beach.jpg or talk.srt after talk.mp4. Name the folder of such files, one with "
            "metadata.jsonl, one with a folder of pictures for each class, or a file of captions."
        )
    encodings = " and ".join(sorted({part.encoding for part in parts}))
    records = [record for part in parts for record in part.records]
    return Reading(folder, layout, encodings, records, notices=notices)


def _read_sidecars(
    folder: Path,
    files: Sequence[Path],
    names: FieldNames,
    matcher: IdMatcher,
    videos: IdMatcher,
    notices: Notices,
) -> list[Reading]:
    """The transcript or text file of each picture or video. Whisper writes five for one video."""
    taken: dict[str | None, Reading] = {}
    for path in (path for path in files if not path.name.lower().endswith(_DOWNLOAD_DETAILS)):
        stem, kind = path.relative_to(folder).with_suffix("").as_posix(), path.suffix.lower()
        name = stem if kind in TEXT_SUFFIXES else video_named(stem, videos, path)
        found = name and videos.find(name, path)
        if kind in TEXT_SUFFIXES and found not in taken:
            found = matcher.find(stem, path)
        if not (name and found):
            if kind not in DATA_SUFFIXES:
                notices.add("Left out, files that are named after no picture or video", str(path))
            continue
        if kind in TEXT_SUFFIXES:
            part = _read_lines(path, name)
        elif kind in SUBTITLE_SUFFIXES:
            as_transcript(part := read_file(path, names, videos, notices), name)
        elif found in taken and taken[found].path.suffix.lower() in SUBTITLE_SUFFIXES:
            continue
        else:
            part = Reading(path)
            # Beside a text file of captions, it may hold anything.
            has_text = any(path.with_suffix(suffix).exists() for suffix in TEXT_SUFFIXES)
            with suppress(InputError) if has_text else nullcontext():
                part = read_file(path, names, videos, notices)
            fields = part.field_names()
            if not (names.has_start(fields) and names.any_means("caption", fields)):
                notices.add("Left out, files without timed captions", str(path))
                continue
            as_transcript(part, name)
        first = taken.setdefault(found, part)
        if first is not part and _letters(first, names) != _letters(part, names):
            raise InputError(f"{path}: is about {found!r}, as {first.path} is. Keep one of them.")
    return list(taken.values())


def _read_lines(path: Path, name: str) -> Reading:
    """Each line of a text file is a caption."""
    text, encoding = read_text_and_encoding(path)
    records = [
        Record(f"{path}, line {number}", {"file": name, "text": line})
        for number, line in enumerate(text.split("\n"), 1)
        if line.strip()
    ]
    return Reading(path, encoding=encoding, records=records)


def _letters(reading: Reading, names: FieldNames) -> str:
    fields = [name for name in reading.field_names() if names.may_mean("caption", name)]
    return "".join(filter(str.isalnum, "".join(t for f in fields for t in reading.texts(f))))


def _class_records(folder: Path, matcher: IdMatcher) -> list[Record]:
    """A file's caption is its folder's name, as in `train/oil_tank/1.jpg`, if any two differ."""
    records = []
    for name, path in find_files(folder, PICTURE_SUFFIXES | VIDEO_SUFFIXES).items():
        within = path.relative_to(folder)
        classes = [part for part in within.parent.parts if part.lower() not in SPLITS]
        if classes and matcher.find(name, path) is not None:
            fields = {"file": name, "text": classes[-1].replace("_", " ")}
            split = split_among(within)
            records.append(Record(str(path), fields | ({"split": split} if split else {})))
    return records if len({record.fields["text"] for record in records}) > 1 else []
