"""A transcript is a file of timed captions that is named after its video, as subtitles are."""

import re
from pathlib import Path

from cvae_grounding.core.errors import InputError, listed
from cvae_grounding.data.formats.own.ids import IdMatcher, counts_rows, has_suffix
from cvae_grounding.data.formats.own.names import BARE_IDS, FieldNames, plain, rank
from cvae_grounding.data.formats.own.records import Reading, Record

_TIMES = ("start", "end", "duration", "seek")  # `seek` is Whisper's
_WHISPER_COLUMNS = {"start", "end", "text"}
_WHOLE = re.compile(r"\d{1,9}(\.0+)?|\d(\.\d+)?[eE]\+?0?\d")  # as a spreadsheet may save it
# Whisper's tables count milliseconds without saying so. The longest row tells the unit, unless it
# is between these: 200 s is long for a caption, and 1,000 ms is short for the longest.
_UNCLEAR_LENGTHS = range(200, 1000)


def video_named(stem: str, videos: IdMatcher, where: Path) -> str | None:
    """The file's stem, if that names a video. A language, as in `talk.en.vtt`, is taken off."""
    for name in (stem, stem.rpartition(".")[0]):
        if name and (found := videos.find(name, where)):
            return found if has_suffix(found) else name  # in full, if it has a thumbnail
    return None


def transcribed_video(
    reading: Reading, names: FieldNames, matcher: IdMatcher, videos: IdMatcher
) -> str | None:
    """The video that a whole file is about. None if it has no times, or if its rows name theirs.

    If there is only one video, the file's name does not matter.
    """
    path, fields = reading.path, reading.field_names()
    if not names.has_start(fields) or ("id" in names.named and names.any_means("id", fields)):
        return None
    video = video_named(path.stem, videos, path)
    others = [f for f in fields if not (names.is_named(f) or names.may_mean("caption", f))]
    if "id" not in names.named and any(_names_videos(reading, f, videos, video) for f in others):
        return None
    if video:
        return video
    if len(videos.ids) == 1 or not matcher.ids:
        return min(videos.ids, default=path.stem)
    if not videos.ids:
        raise InputError(f"{path}: has times, which a picture cannot have. Give it with its video.")
    raise InputError(
        f"{path}: is named after none of the videos ({listed(sorted(videos.ids), 3)}). Name it as "
        f"talk{path.suffix} is after talk.mp4, give only its video, or name the field that holds "
        "each row's video with the `fields` option id=FIELD."
    )


def _names_videos(reading: Reading, field: str, videos: IdMatcher, named_after: str | None) -> bool:
    """Whether a field may say which video each row is about."""
    if plain(field) in _TIMES:
        return False
    texts, is_id = reading.texts(field), rank("id", field) is not None
    if is_id and not (plain(field) in BARE_IDS and (named_after or counts_rows(texts))):
        return True
    if named_after and not (is_id and len(set(texts)) < len(texts)):
        texts = [text for text in texts if not text.isdigit()]  # a row's or a speaker's number
    return any(has_suffix(text) or videos.fitting(text) for text in set(texts))


def as_transcript(reading: Reading, video: str) -> None:
    """Make every record a cue of the video."""
    _convert_milliseconds(reading)
    for at, (where, fields, *_) in enumerate(reading.records):
        kept = {name: value for name, value in fields.items() if rank("id", name) is None}
        reading.records[at] = Record(where, {"video": video} | kept, is_cue=True)


def _convert_milliseconds(reading: Reading) -> None:
    """Turn the times of a table as Whisper writes it into seconds."""
    columns = {name.lower(): name for name in reading.field_names()}
    if not columns.keys() >= _WHISPER_COLUMNS:
        return
    start, end = columns["start"], columns["end"]
    rows = [record.fields for record in reading.records]
    times = [row.get(name) for row in rows for name in (start, end)]
    if not all(isinstance(t, str | int) and _WHOLE.fullmatch(str(t).strip()) for t in times):
        return
    longest = round(max(float(row[end]) - float(row[start]) for row in rows))
    if longest in _UNCLEAR_LENGTHS:
        raise InputError(
            f"{reading.path}: its longest row lasts {longest}, which could be seconds or "
            "milliseconds. Rename its times to `start (s)` and `end (s)`, or to `start (ms)` and "
            "`end (ms)`."
        )
    if longest >= _UNCLEAR_LENGTHS.stop:
        reading.layout += " and times in milliseconds"
        for row in rows:
            row.update({name: float(row[name]) / 1000 for name in (start, end)})
