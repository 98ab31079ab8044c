"""A reader for each layout of captions. None of them decides what a field means."""

from pathlib import Path

from cvae_grounding.core.errors import InputError
from cvae_grounding.data.formats.own.ids import IdMatcher
from cvae_grounding.data.formats.own.layouts.file import read_file
from cvae_grounding.data.formats.own.layouts.folder import read_folder
from cvae_grounding.data.formats.own.layouts.metadata import METADATA_NAMES, in_its_folder
from cvae_grounding.data.formats.own.layouts.transcripts import as_transcript, transcribed_video
from cvae_grounding.data.formats.own.names import FieldNames
from cvae_grounding.data.formats.own.records import Notices, Reading


def read_records(path: Path, names: FieldNames, matcher: IdMatcher, videos: IdMatcher) -> Reading:
    """Read a file or a folder.

    Args:
        matcher: Finds the picture or video that a file is named after, or that a cell names.
        videos: Finds only videos.
    """
    if path.is_dir():
        reading = read_folder(path, names, matcher, videos)
    else:
        reading = read_file(path, names, matcher, Notices())
        if video := transcribed_video(reading, names, matcher, videos):
            as_transcript(reading, video)
        elif path.name.lower() in METADATA_NAMES:
            in_its_folder(reading, path.parent, matcher)
    if not reading.records:
        raise InputError(f"{path}: has no rows. Check that it is the right file.")
    return reading
