"""One file of captions, whose layout is recognised by its text, whatever its extension."""

import re
from pathlib import Path

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.files import read_text_and_encoding
from cvae_grounding.data.formats.own.ids import IdMatcher
from cvae_grounding.data.formats.own.layouts.objects import read_objects
from cvae_grounding.data.formats.own.layouts.subtitles import is_subtitles, read_subtitles
from cvae_grounding.data.formats.own.layouts.table import read_table
from cvae_grounding.data.formats.own.names import FieldNames
from cvae_grounding.data.formats.own.records import Notices, Reading

_SPREADSHEETS = (".xls", ".xlsx", ".ods", ".numbers")
_JSON_START = re.compile(r'\s*(?:\{|\[\s*[\[\]{"])')


def read_file(path: Path, names: FieldNames, matcher: IdMatcher, notices: Notices) -> Reading:
    if path.suffix.lower() in _SPREADSHEETS:
        raise InputError(f"{path}: a spreadsheet. Save it as CSV in UTF-8.")
    text, encoding = read_text_and_encoding(path)
    reading = Reading(path, encoding=encoding, notices=notices)
    if is_subtitles(path, text):
        read_subtitles(reading, text)
    elif _JSON_START.match(text) or path.suffix.lower() in (".json", ".jsonl"):
        read_objects(reading, text, names)
    elif text.strip():
        read_table(reading, text, names, matcher)
    return reading
