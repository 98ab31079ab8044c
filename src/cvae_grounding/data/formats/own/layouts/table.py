"""CSV, TSV and the like, with or without a header."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, pairwise
from typing import NamedTuple

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.limits import MAX_FIELDS
from cvae_grounding.data.formats.own.ids import IdMatcher, has_suffix
from cvae_grounding.data.formats.own.names import FieldNames, plain
from cvae_grounding.data.formats.own.records import Reading, Record

_DELIMITERS = {"\t": "tabs", ",": "commas", ";": "semicolons", "|": "bars"}
_IN_PROSE = ",;"
_HEADER_WITHIN = 30  # lines
_HEADER_CHARACTERS = 100_000
_CAPTION_NUMBER = re.compile(r"#\d+$")  # as in Flickr's photo.jpg#0
_JOINED_CELLS = re.compile(r"(\d+)\s{2,}(\S.*)")

_CellTest = Callable[[str], bool]


class _Head(NamedTuple):
    """`line` is the index of the header or, in a table without one, of the first row."""

    line: int
    delimiter: str
    cells: list[str]
    is_header: bool


def read_table(reading: Reading, text: str, names: FieldNames, matcher: IdMatcher) -> None:
    def is_file(cell: str) -> bool:
        cell = cell.strip()
        return has_suffix(cell) or bool(matcher.exact(cell) or re.fullmatch(r"\S+#\d+", cell))

    if text.strip():
        _Table(reading, text.split("\n"), names, is_file).read()


class _Table:
    def __init__(
        self, reading: Reading, lines: list[str], names: FieldNames, is_file: _CellTest
    ) -> None:
        self._reading, self._lines = reading, lines
        if (head := _find_head(lines, names, is_file)) is None:
            number, first = next((n, line) for n, line in enumerate(lines, 1) if line.strip())
            raise InputError(
                f"{reading.path}, line {number}: no header names the columns ({first[:60]!r}). "
                "Separate the cells with commas or tabs, and begin with a line such as: id,caption"
            )
        self._head, self._delimiter = head, head.delimiter
        width = max(place for place, cell in enumerate(head.cells) if cell.strip()) + 1
        if width > MAX_FIELDS:
            raise InputError(
                f"{self._where(head.line)}: has {width:,} cells; the limit is {MAX_FIELDS:,}. "
                "Check for missing line breaks."
            )
        self._columns = _name_columns(head.cells[:width], head.is_header, is_file)
        self._picture, caption = (
            next((place for place, name in enumerate(self._columns) if is_kind(name)), 0)
            for is_kind in (names.is_picture, names.is_caption)
        )
        self._captions = {n for n, name in enumerate(self._columns) if names.is_caption(name)}
        self._needed = max(1, self._picture, caption) + 1  # a shorter row has lost one of the two
        self._spaced = head.is_header and f"{head.delimiter} " in lines[head.line]

    def read(self) -> None:
        reading, head = self._reading, self._head
        reading.layout = f"a table with {_DELIMITERS[self._delimiter]}"
        reading.layout += "" if head.is_header else " and no header"
        for index, line in enumerate(self._lines[: head.line]):
            if re.search(r"\w", line) and not line.startswith("sep="):
                case = f"{self._where(index)}, {line[:60]!r}"
                reading.notices.add("Left out, lines above the table", case)
        header = [*map(plain, head.cells)]
        for index, cells in self._rows(head.line + head.is_header):
            is_header_again = head.is_header and plain(cells[0]) == header[0]
            if is_header_again and [*map(plain, cells)] == header:
                continue
            cells = self._fitted(index, cells)
            if not head.is_header or has_suffix(cells[self._picture].rpartition("#")[0]):
                cells[self._picture] = _CAPTION_NUMBER.sub("", cells[self._picture].strip())
            fields = dict(zip(self._columns, cells, strict=True))
            reading.records.append(Record(self._where(index), fields))
        if not reading.records:
            raise InputError(
                f"{self._where(head.line)}: looks like a header, but has no rows below it. Begin "
                "with a line such as id,caption and add a row for each caption."
            )

    def _rows(self, index: int) -> Iterator[tuple[int, list[str]]]:
        """The rows that are not blank, each with the index of its first line."""
        while index < len(self._lines):
            line, taken = self._lines[index], 1
            if '"' not in line:
                cells = line.split(self._delimiter)
            elif (quoted := self._quoted_row(index)) is not None:
                cells, taken = quoted
            else:
                cells = [_unquoted(cell) for cell in line.split(self._delimiter)]
                kind = "Read as plain text, lines whose quotation marks do not enclose a cell"
                self._reading.notices.add(kind, self._where(index))
            if "".join(cells).strip():
                yield index, cells
            index += taken

    def _quoted_row(self, index: int) -> tuple[list[str], int] | None:
        """The cells by CSV's rules, and the lines that they take. None if those do not apply."""

        def lines() -> Iterator[str]:
            for at in range(index, len(self._lines)):
                if at > index and self._looks_like_row(self._lines[at]):
                    return  # a quote that is never closed must not swallow the next rows
                yield self._lines[at].rstrip(" ") + "\n"

        reader = csv.reader(lines(), delimiter=self._delimiter, skipinitialspace=True, strict=True)
        with suppress(csv.Error):
            return next(reader), reader.line_num
        return None

    def _looks_like_row(self, line: str) -> bool:
        """As opposed to the next line of a quoted cell, in which a comma may well occur."""
        before_quote = line.partition('"')[0]
        cells = before_quote.split(self._delimiter)
        if len(cells) < self._needed:
            return False
        if self._delimiter not in _IN_PROSE or any(has_suffix(cell.strip()) for cell in cells):
            return True
        is_spaced_like_row = cells[1].startswith(" ") == self._spaced
        return is_spaced_like_row and re.fullmatch(r"[\w./\\#-]+", cells[0]) is not None

    def _fitted(self, index: int, cells: list[str]) -> list[str]:
        """One cell for each column."""
        width, where, notices = len(self._columns), self._where(index), self._reading.notices
        lacks_one = len(cells) == self._needed - 1 > 1
        if lacks_one and (joined := _JOINED_CELLS.fullmatch(cells[-1].strip())):
            cells = [*cells[:-1], *joined.groups()]
            notices.add("Mended, rows that lack the separator between a number and a text", where)
        if len(cells) < self._needed or "".join(cells[width:]).strip():
            model = "the header" if self._head.is_header else "the first row"
            raise InputError(
                f"{where}: has {len(cells)} cells, but {model} has {width}. Separate cells with "
                f"{self._delimiter!r}, and put quotes around one that contains it."
            )
        if self._delimiter in _IN_PROSE and not self._spaced:
            for place, (left, right) in enumerate(pairwise(cells)):
                is_cut = right.startswith(" ") and right.strip() and " " in left.strip()
                if is_cut and {place, place + 1} <= self._captions:  # no word is lost
                    kind = f"Check rows in which a {self._delimiter!r} may have cut a text in two"
                    notices.add(kind, f"{where}, {left[-40:]!r} and {right.strip()[:40]!r}")
                elif is_cut and place in self._captions:
                    raise InputError(
                        f"{where}: a {self._delimiter!r} may have cut a caption in two, "
                        f"{left[-40:]!r} and {right.strip()[:40]!r}. Put quotes around the "
                        "caption or, if these are two cells, take out the space between them."
                    )
        return cells[:width] + [""] * (width - len(cells))

    def _where(self, index: int) -> str:
        return f"{self._reading.path}, line {index + 1}"


def _find_head(lines: Sequence[str], names: FieldNames, is_file: _CellTest) -> _Head | None:
    """A title or notes may come before the table."""
    heads = [
        _Head(index, delimiter, _first_cells(line, delimiter), is_header=True)
        for index, line in enumerate(islice(lines, _HEADER_WITHIN))
        for delimiter in _DELIMITERS
    ]
    heads = [head for head in heads if sum(bool(cell.strip()) for cell in head.cells) > 1]
    for head in heads:
        has_content = any(names.is_caption(cell) or names.is_start(cell) for cell in head.cells)
        if has_content and any(map(names.is_picture, head.cells)):
            return head
    # The names are not ours, or there are none. Find a row, and look for a header just above it.
    rows = [head for head in heads if any(map(is_file, head.cells))]
    for row in rows[:1] or sorted(heads, key=lambda head: -len(head.cells))[:1]:
        above = [h for h in heads if h.line < row.line and h.delimiter == row.delimiter]
        if above and len(above[-1].cells) >= len(row.cells):
            return above[-1]
        return row._replace(is_header=not rows)
    return None


def _first_cells(line: str, delimiter: str) -> list[str]:
    line = line[:_HEADER_CHARACTERS]
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _name_columns(cells: Sequence[str], is_header: bool, is_file: _CellTest) -> list[str]:
    """A column without a name is called by its number, and a repeated name gets one."""
    if not is_header and len(cells) == 2:
        return ["file", "text"] if is_file(cells[0]) else ["text", "file"]
    names: dict[str, None] = {}
    for number, cell in enumerate(cells, 1):
        name = (cell.strip() if is_header else "") or f"column{number}"
        while name in names:
            name += f".{number}"
        names[name] = None
    return list(names)


def _unquoted(cell: str) -> str:
    match = re.fullmatch(r'\s*"([^"]*)"\s*', cell)
    return match[1] if match else cell
