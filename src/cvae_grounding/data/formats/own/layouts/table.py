"""CSV, TSV and the like, with or without a header."""

import csv
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, takewhile
from typing import NamedTuple

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.limits import MAX_FIELDS
from cvae_grounding.data.formats.own.ids import IdMatcher, has_suffix
from cvae_grounding.data.formats.own.names import FieldNames, plain
from cvae_grounding.data.formats.own.records import Reading, Record

_DELIMITERS = {"\t": "tabs", ",": "commas", ";": "semicolons", "|": "bars"}
_IN_PROSE = ",;"
_HEADER_LINES, _HEADER_CHARACTERS = 30, 100_000  # how far a header is looked for
_HEADER_MEANINGS = ("id", "caption", "start")  # a header names at least two of these
_NUMBERED_NAME = re.compile(r"(.+)#\d+\s*")  # as in Flickr's photo.jpg#0
_JOINED_CELLS = re.compile(r"\s*(\d+)\s{2,}(\S.*)")  # one row of Kaggle's Flickr30k lacks a bar

_reader = partial(csv.reader, skipinitialspace=True)


class _Head(NamedTuple):
    """The header or, in a table without one, the first row."""

    line: int
    delimiter: str
    cells: list[str]
    is_spaced: bool  # a space follows each delimiter
    is_header: bool = True


def read_table(reading: Reading, text: str, names: FieldNames, matcher: IdMatcher) -> None:
    lines = text.split("\n")
    head = _find_head(reading, lines, names, matcher)
    reading.layout = f"a table with {_DELIMITERS[head.delimiter]}"
    reading.layout += "" if head.is_header else " and no header"
    columns, header = _columns(reading, head, matcher), [*map(plain, head.cells)]
    captions = [at for at, name in enumerate(columns) if names.may_mean("caption", name)]
    id_at = next((at for at, name in enumerate(columns) if names.may_mean("id", name)), 0)
    needed = max(1, id_at, *captions[:1]) + 1  # a shorter row has lost its id or its caption
    for where, cells in _rows(reading, lines, head):
        if head.is_header and plain(cells[0]) == header[0] and [*map(plain, cells)] == header:
            continue  # files were joined, each with its header
        if len(cells) == needed - 1 > 1 and (joined := _JOINED_CELLS.fullmatch(cells[-1])):
            cells[-1:] = joined.groups()
            reading.notices.add("Mended, rows without a separator after a number", where)
        if len(cells) < needed or "".join(cells[len(columns) :]).strip():
            raise InputError(
                f"{where}: has {len(cells)} cells, but the table has {len(columns)}. Separate "
                f"cells with {head.delimiter!r}, and put quotes around one that contains it."
            )
        cells += [""] * (len(columns) - len(cells))
        if head.delimiter in _IN_PROSE and not (head.is_header and head.is_spaced):
            _check_uncut(reading, where, cells, captions)
        numbered = _NUMBERED_NAME.fullmatch(cells[id_at])
        if numbered and (has_suffix(numbered[1]) or not head.is_header):
            cells[id_at] = numbered[1]
        reading.records.append(Record(where, dict(zip(columns, cells, strict=False))))


def _find_head(
    reading: Reading, lines: Sequence[str], names: FieldNames, matcher: IdMatcher
) -> _Head:
    """A title or notes may come before the table."""
    heads = []
    for index, line in enumerate(lines[:_HEADER_LINES]):
        for delimiter in _DELIMITERS:
            cells = next(_reader([line[:_HEADER_CHARACTERS]], delimiter=delimiter), [])
            if sum(bool(cell.strip()) for cell in cells) > 1:
                heads.append(_Head(index, delimiter, cells, f"{delimiter} " in line))
    if not heads:
        raise InputError(
            f"{reading.path}, line 1: no header names the columns ({lines[0][:60]!r}). Separate "
            "the cells with commas or tabs, and begin with a line such as: id,caption"
        )

    def is_header(head: _Head) -> bool:
        return sum(names.any_means(meaning, head.cells) for meaning in _HEADER_MEANINGS) > 1

    found = next(filter(is_header, heads), None)
    if found is None:  # Find the first row instead, and look for a header just above it.
        rows = [head for head in heads if any(_is_file(cell, matcher) for cell in head.cells)]
        row = rows[0]._replace(is_header=False) if rows else max(heads, key=lambda h: len(h.cells))
        above = [head for head in heads if head.line < row.line and head.delimiter == row.delimiter]
        found = above[-1] if above and len(above[-1].cells) >= len(row.cells) else row
    for number, line in enumerate(lines[: found.line], 1):
        if re.search(r"\w", line) and not line.startswith("sep="):
            case = f"{reading.path}, line {number}, {line[:60]!r}"
            reading.notices.add("Left out, lines above the table", case)
    return found


def _is_file(cell: str, matcher: IdMatcher) -> bool:
    cell = cell.strip()
    return has_suffix(cell) or bool(matcher.exact(cell) or re.fullmatch(r"\S+#\d+", cell))


def _columns(reading: Reading, head: _Head, matcher: IdMatcher) -> list[str]:
    """A column without a name is called by its number, and a repeated name gets one."""
    width = max(number for number, cell in enumerate(head.cells, 1) if cell.strip())
    if width > MAX_FIELDS:
        raise InputError(
            f"{reading.path}, line {head.line + 1}: has {width:,} cells; the limit is "
            f"{MAX_FIELDS:,}. Check for missing line breaks."
        )
    if not head.is_header and width == 2:
        return ["file", "text"] if _is_file(head.cells[0], matcher) else ["text", "file"]
    columns: list[str] = []
    for number, cell in enumerate(head.cells[:width], 1):
        name = (cell.strip() if head.is_header else "") or f"column{number}"
        while name in columns:
            name += f".{number}"
        columns.append(name)
    return columns


def _rows(reading: Reading, lines: Sequence[str], head: _Head) -> Iterator[tuple[str, list[str]]]:
    """The place and the cells of each row that is not blank."""
    index = head.line + head.is_header
    while index < len(lines):
        where, line_count = f"{reading.path}, line {index + 1}", 1
        cells = lines[index].split(head.delimiter)
        if '"' in lines[index]:
            # A quote that is never closed must not swallow the next rows.
            following = (lines[at] for at in range(index + 1, len(lines)))
            row = chain([lines[index]], takewhile(lambda line: not _is_row(line, head), following))
            ended = (line.rstrip(" ") + "\n" for line in row)
            reader = _reader(ended, delimiter=head.delimiter, strict=True)
            try:
                cells, line_count = next(reader), reader.line_num
            except csv.Error:
                cells = [re.sub(r'^\s*"([^"]*)"\s*$', r"\1", cell) for cell in cells]
                reading.notices.add("Read as plain text, lines with stray quotation marks", where)
        if "".join(cells).strip():
            yield where, cells
        index += line_count


def _is_row(line: str, head: _Head) -> bool:
    """As opposed to the next line of a quoted cell, in which a comma may well occur."""
    first, delimiter, rest = line.partition('"')[0].partition(head.delimiter)
    if not delimiter or delimiter not in _IN_PROSE:
        return bool(delimiter)
    has_file = any(has_suffix(cell.strip()) for cell in (first, *rest.split(delimiter)))
    is_spaced_alike = rest.startswith(" ") == (head.is_header and head.is_spaced)
    return has_file or (is_spaced_alike and re.fullmatch(r"[\w./\\#-]+", first) is not None)


def _check_uncut(reading: Reading, where: str, cells: list[str], captions: list[int]) -> None:
    """A cell that starts with a space may be the rest of a caption with an unquoted comma."""
    for at in (at for at in captions if at + 1 < len(cells)):
        left, right = cells[at : at + 2]
        if right.startswith(" ") and right.strip() and " " in left.strip():
            halves = f"{left[-40:]!r} and {right.strip()[:40]!r}"
            if at + 1 not in captions:
                raise InputError(
                    f"{where}: a caption may have been cut in two, {halves}. Put quotes around it "
                    "or, if these are two cells, take out the space between them."
                )
            reading.notices.add("Check captions that may be cut in two", f"{where}, {halves}")
