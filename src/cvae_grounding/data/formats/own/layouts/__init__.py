"""A reader for each layout of captions. None of them decides what a field means."""

import re
from pathlib import Path

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.files import read_text_and_encoding
from cvae_grounding.data.formats.own.ids import IdMatcher
from cvae_grounding.data.formats.own.layouts.folder import read_folder
from cvae_grounding.data.formats.own.layouts.objects import read_objects
from cvae_grounding.data.formats.own.layouts.subtitles import is_subtitles, read_subtitles
from cvae_grounding.data.formats.own.layouts.table import read_table
from cvae_grounding.data.formats.own.names import FieldNames
from cvae_grounding.data.formats.own.records import Reading

_SPREADSHEETS = (".xls", ".xlsx", ".ods", ".numbers")
_JSON_START = re.compile(r'\s*(?:\{|\[\s*[\[\]{"])')


def read_records(path: Path, names: FieldNames, matcher: IdMatcher) -> Reading:
    """The layout is recognised by the text, whatever the extension.

    Args:
        matcher: Finds the picture or video that a file is named after, or that a cell names.
    """
    if path.suffix.lower() in _SPREADSHEETS:
        raise InputError(f"{path}: a spreadsheet. Save it as CSV in UTF-8.")
    reading = Reading(path)
    if path.is_dir():
        read_folder(reading, matcher)
    else:
        text, reading.encoding = read_text_and_encoding(path)
        if is_subtitles(path, text):
            read_subtitles(reading, text, matcher)
        elif _JSON_START.match(text) or path.suffix.lower() in (".json", ".jsonl"):
            read_objects(reading, text, names)
        elif text.strip():
            read_table(reading, text, names, matcher)
    if not reading.records:
        raise InputError(f"{path}: has no rows. Check that it is the right file.")
    return reading
