"""The rows of a user's JSON Lines, CSV, TSV or COCO file, under one set of field names."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from cvae_grounding.core.errors import InputError
from cvae_grounding.formats.own_captions_ids import without_suffix
from cvae_grounding.io.files import expecting, read_json, read_text

# Where a file has several of a field's names the earliest counts: a bare `id` often numbers rows.
_NAMES = {
    "id": "filename file image picture photo video img imagename imagepath imagefile filepath path "
    "imageid videoid id name",
    "caption": "caption captions sentence sentences text description comment",
    "split": "split subset",
    "start": "start starttime",
    "end": "end endtime",
    "width": "width",
    "height": "height",
    "boxes": "boxes",
}
_DELIMITERS = "\t,;|"
_HEADER_WITHIN = 30  # lines


class Row(NamedTuple):
    """The fields that are not blank, and the file and line that messages name."""

    where: str
    fields: dict[str, Any]


def read_rows(path: Path) -> list[Row]:
    """The format is told from the text, whatever the extension."""
    if path.suffix.lower() in (".xls", ".xlsx", ".ods", ".numbers"):
        raise InputError(f"{path}: a spreadsheet. Save it as CSV in UTF-8.")
    text = read_text(path)
    is_json = text.lstrip().startswith(("{", "[")) or path.suffix.lower() in (".json", ".jsonl")
    rows = [row for row in (_json if is_json else _table)(path, text) if row.fields]
    if not rows:
        raise InputError(f"{path}: has no rows. Check that it is the right file.")
    for where, fields in rows:
        if "id" not in fields:
            raise InputError(f"{where}: has no `id`. Name the picture or video there.")
    return rows


def _json(path: Path, text: str) -> Iterator[Row]:
    try:
        whole = json.loads(text)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data" and path.suffix.lower() == ".json":
            read_json(path)  # raises, naming the line
        whole = None
    if isinstance(whole, list):
        yield from (_record(f"{path}, entry {n}", entry) for n, entry in enumerate(whole, 1))
    elif isinstance(whole, dict) and "annotations" in whole:
        with expecting(path, "a COCO captions file"):
            yield from _coco(path, whole)
    elif whole is not None:
        yield _record(str(path), whole)
    else:
        for number, line in enumerate(text.split("\n"), 1):
            if line.strip():
                where = f"{path}, line {number}"
                yield _record(where, parse_json(line, where))


def parse_json(text: str, where: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{where}: not valid JSON ({error.msg}, column {error.colno}). Correct it."
        ) from None


def _coco(path: Path, data: dict[str, Any]) -> Iterator[Row]:
    images = {
        str(image["id"]): _record(f"{path}, image {number}", image)
        for number, image in enumerate(data["images"], 1)
    }
    if len(images) < len(data["images"]):
        raise ValueError("two of its images have the same id")
    yield from images.values()
    for number, entry in enumerate(data["annotations"], 1):
        where = f"{path}, annotation {number}"
        if (image := images.get(str(entry["image_id"]))) is None:
            raise InputError(f"{where}: image {entry['image_id']} is not among `images`. Add it.")
        own = _record(where, entry | {"caption": entry["caption"]}).fields
        yield Row(where, image.fields | own | {"id": image.fields["id"]})


def _record(where: str, entry: Any) -> Row:
    if not isinstance(entry, dict):
        raise InputError(f'{where}: not an object. Write {{"id": "a.jpg", "caption": "A dog"}}.')
    return _row(where, _columns(entry), list(entry.values()))


def _columns(header: Iterable[str]) -> dict[str, int]:
    """Each field's place. Case, spaces, punctuation and a unit in brackets do not count."""
    names = [re.sub(r"\(.*\)|[\W_]", "", name.lower()) for name in header]
    places = {
        field: [names.index(name) for name in choices.split() if name in names]
        for field, choices in _NAMES.items()
    }
    return {field: found[0] for field, found in places.items() if found}


def _row(where: str, columns: dict[str, int], values: list[Any]) -> Row:
    fields = {field: values[place] for field, place in columns.items() if place < len(values)}
    fields = {name: v.strip() if isinstance(v, str) else v for name, v in fields.items()}
    return Row(where, {name: value for name, value in fields.items() if value not in ("", None)})


def _table(path: Path, text: str) -> Iterator[Row]:
    lines = text.split("\n")
    if (found := _find_header(lines)) is None:
        yield from _headerless(path, lines)
        return
    start, delimiter, header = found
    columns = _columns(header)
    width = max(place for place, name in enumerate(header) if name.strip()) + 1
    needed = max(columns["id"], columns.get("caption", 0)) + 1
    for number, cells in _cells(path, lines, start + 1, delimiter):
        where = f"{path}, line {number}"
        if not "".join(cells).strip() or _columns(cells) == columns:  # blank, or the header again
            continue
        if len(cells) < needed or "".join(cells[width:]).strip():
            raise InputError(
                f"{where}: has {len(cells)} cells, but the header has {width}. "
                f"Separate cells with {delimiter!r}, and put quotes around one that contains it."
            )
        yield _row(where, columns, cells)


def _find_header(lines: list[str]) -> tuple[int, str, list[str]] | None:
    """The header's line index, delimiter and cells. A title or notes may come before it."""
    for index, line in enumerate(islice(lines, _HEADER_WITHIN)):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True))
            columns = _columns(cells)
            if "id" in columns and ("caption" in columns or "start" in columns):
                return index, delimiter, cells
    return None


def _cells(path: Path, lines: list[str], start: int, delimiter: str) -> list[tuple[int, list[str]]]:
    """Each row from line index `start` on, with the number of its first line."""
    body = io.StringIO("\n".join(line.rstrip(" ") for line in lines[start:]))
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, number = [], start + 1
    try:
        for cells in reader:
            rows.append((number, cells))
            number = start + reader.line_num + 1
    except csv.Error as error:
        if delimiter == "\t":  # tab-separated files often treat quotes as plain text
            return [(n, line.split("\t")) for n, line in enumerate(lines[start:], start + 1)]
        raise InputError(
            f"{path}, line {number}: a quoted cell is not closed properly, or is far too long "
            f'({error}). Within quotes, write a quote as "".'
        ) from None
    return rows


def _headerless(path: Path, lines: list[str]) -> Iterator[Row]:
    """Lines of a file name, a tab and a caption, as in Flickr's `photo.jpg#0` token files."""
    for number, line in enumerate(lines, 1):
        if line.strip():
            name, *rest = line.strip().split("\t")
            name = re.sub(r"#\d+$", "", name)
            if len(rest) != 1 or without_suffix(name) == name:
                raise InputError(
                    f"{path}, line {number}: no header names the columns ({line[:60]!r}). "
                    "Begin the file with a line such as: id,caption"
                )
            yield _row(f"{path}, line {number}", {"id": 0, "caption": 1}, [name, *rest])
