"""The values of a record's fields, checked."""

import ast
import json
import re
import reprlib
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.limits import check_caption, check_text
from cvae_grounding.core.samples import Sentence
from cvae_grounding.core.segments import Span
from cvae_grounding.data.formats.own.boxes import mentions_of, parse_entries
from cvae_grounding.data.formats.own.fields import Fields
from cvae_grounding.data.formats.own.names import SPLITS, is_set, plain, seconds_per_unit
from cvae_grounding.data.formats.own.phrases import cut_phrases, with_phrases
from cvae_grounding.data.formats.own.records import Notices, Record
from cvae_grounding.text.tokens import tokenize

_NUMBER = re.compile(
    r"""(\d{1,9}(\.\d*)?|\.\d+)([eE][-+]?\d\d?)?
    | \d{1,9},(\d\d?|\d{4,})  # a decimal comma; 1,200 could be either kind
    | (\d{1,9}:){1,2}\d\d?([.,]\d+)?  # m:s or h:m:s
    """,
    re.VERBOSE,
)
_ROUNDED_ID = re.compile(r"\d[.,]\d+E\+\d+")
_NOT_IN_IDS = re.compile("[\0\ud800-\udfff]")
_LIST_START = re.compile(r"""\[\s*(?:["']|\]$)""")
_QUOTED = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
_ITEMS = rf"\s*(?:(?:{_QUOTED})\s*,?\s*)*+"  # NumPy writes no commas
_LIST = re.compile(rf"\[{_ITEMS}\]|\({_ITEMS}\)|\{{{_ITEMS}\}}", re.DOTALL)
_MAYBE_LIST = re.compile(r"\||^[\[{][^,]*+,.*[\]}]$")


class Row(NamedTuple):
    """What one record says. `name` is its picture or video, as the file spells it."""

    record: Record
    name: str
    texts: list[str]
    sentences: list[Sentence]
    split: str | None
    span: Span | None
    size: tuple[int, int] | None
    coco_id: int | str | None


class RowReader:
    """Reads the fields that were chosen, and notes what it leaves out."""

    def __init__(self, fields: Fields, notices: Notices) -> None:
        self._used, self._folder, self._notices = fields.used, fields.folder, notices
        self._is_plural = any(plain(name).endswith("s") for name in self._used.get("caption", ()))
        self._units = {
            name: seconds_per_unit(name) or 1
            for meaning in ("start", "end", "length")
            for name in fields.used.get(meaning, ())
        }

    def __call__(self, record: Record) -> Row | None:
        """None for a record in which every field is blank."""
        if all(map(_is_blank, record.fields.values())):
            return None
        name, texts = self._name(record), self._texts(record)
        coco_id = self._value(record, "coco_id")
        return Row(
            record,
            name,
            texts,
            self._sentences(record, texts),
            self._split(record),
            self._span(record),
            self._size(record),
            coco_id if isinstance(coco_id, int | str) else None,
        )

    def _field(self, record: Record, meaning: str) -> str | None:
        for name in self._used.get(meaning, ()):
            if not _is_blank(record.fields.get(name)):
                return name
        return None

    def _value(self, record: Record, meaning: str) -> Any:
        if meaning not in self._used or (name := self._field(record, meaning)) is None:
            return None
        if isinstance(value := record.fields[name], str):
            check_text(value, record.where)
            return value.strip()
        return value

    def _name(self, record: Record) -> str:
        where, name = record.where, self._value(record, "id")
        if name is None:
            field = self._used["id"][0]
            raise InputError(f"{where}: has no `{field}`. Name the picture or video there.")
        is_text = isinstance(name, str | int | float) and not isinstance(name, bool)
        if not is_text or _NOT_IN_IDS.search(str(name)):
            raise InputError(f"{where}: the id {reprlib.repr(name)} is not text. Name the file.")
        if _ROUNDED_ID.fullmatch(name := str(name)):
            raise InputError(
                f"{where}: a spreadsheet has rounded the id to {name}. Format the column as text."
            )
        folder = record.fields.get(self._folder) if self._folder else None
        if isinstance(folder, str) and folder.strip() and not _NOT_IN_IDS.search(folder):
            return "/".join([folder.strip().rstrip("/\\"), name])
        return name

    def _is_flagged(self, record: Record) -> bool:
        return any(is_set(record.fields.get(name)) for name in self._used.get("flag", ()))

    def _texts(self, record: Record) -> list[str]:
        where, fields = record.where, record.fields
        if "caption" not in self._used:
            return []
        if self._is_flagged(record):
            self._notices.add("Left out, captions flagged as canned or rejected", where)
            return []
        texts = [
            text
            for name in self._used["caption"]
            for text in _captions(name, fields.get(name), where)
            if text.strip()
        ]
        if not texts:
            has = ", ".join(f"`{name[:60]}`" for name in fields if not _is_blank(fields[name]))
            self._notices.add("Rows without a caption", f"{where}, which has only {has}")
        return texts

    def _sentences(self, record: Record, texts: list[str]) -> list[Sentence]:
        where, sentences = record.where, []
        for text in texts:
            check_caption(tokens := tokenize(text), where)
            if not tokens:
                self._notices.add("Left out, captions without a word", where)
                continue
            if "\n" in text.strip():
                self._notices.add("Read as one caption, texts of several lines", where)
            elif _MAYBE_LIST.search(text.strip()) or (self._is_plural and ";" in text):
                self._notices.add("Read as one caption, texts that may be lists", where)
            sentences.append(Sentence(tokens, text=text))
        boxes = parse_entries(self._value(record, "boxes"), "boxes", where)
        given = self._value(record, "phrases")
        phrases = parse_entries(given, "phrases", where)
        if len(sentences) != 1 and (boxes or phrases) and not self._is_flagged(record):
            kind, remedy = (
                "boxes" if boxes else "phrases",
                "Split the row" if sentences else "Add it",
            )
            raise InputError(f"{where}: has {kind}, so it needs exactly one caption. {remedy}.")
        if boxes and sentences:
            mentions = mentions_of(boxes, sentences[0].tokens, where)
            sentences = [replace(sentences[0], mentions=mentions)]
        if given is not None and len(sentences) == 1:
            sentences = [with_phrases(sentences[0], phrases, where)]
            for cut in cut_phrases(sentences[0]):
                self._notices.add("Check spans that cut a word", f"{where}, {cut[:60]!r}")
        return sentences

    def _split(self, record: Record) -> str | None:
        if (split := self._value(record, "split")) is None:
            return None
        if not isinstance(split, str) or split.lower() not in SPLITS:
            raise InputError(
                f"{record.where}: the split {reprlib.repr(split)} is unknown. Write train, val or "
                "test, or have the field ignored with the `fields` option `split=`."
            )
        return SPLITS[split.lower()]

    def _size(self, record: Record) -> tuple[int, int] | None:
        if (size := self._pair(record, "width", "height")) is None:
            return None
        if not all(side >= 1 and side.is_integer() for side in size):
            raise InputError(f"{record.where}: the size {size} is not in whole pixels. Correct it.")
        return int(size[0]), int(size[1])

    def _span(self, record: Record) -> Span | None:
        by_length = "length" in self._used
        if by_length and self._value(record, "start") is None:
            return None
        if (span := self._pair(record, "start", "length" if by_length else "end")) is None:
            return None
        start, end = span[0], round(sum(span), 6) if by_length else span[1]
        # The benchmarks' own files have a few such segments, and each must keep its number.
        if not start < end and record.segment is None:
            raise InputError(
                f"{record.where}: a segment from {start:g} to {end:g} s must end after it starts."
            )
        return start, end

    def _pair(self, record: Record, first: str, second: str) -> tuple[float, float] | None:
        if self._value(record, first) is None and self._value(record, second) is None:
            return None
        return self._number(record, first), self._number(record, second)

    def _number(self, record: Record, meaning: str) -> float:
        value, name = self._value(record, meaning), self._field(record, meaning) or meaning
        text = "" if value is None else value if isinstance(value, str) else reprlib.repr(value)
        if not _NUMBER.fullmatch(text):
            raise InputError(
                f"{record.where}: `{name}` is {text[:60]!r}. Write a plain number such as 12."
            )
        parts = text.replace(",", ".").split(":")
        unit = self._units.get(name, 1) if len(parts) == 1 else 1
        return round(unit * sum(float(part) * 60**n for n, part in enumerate(parts[::-1])), 6)


def _is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _captions(name: str, value: Any, where: str) -> Iterator[str]:
    """The captions in one field: a text, a list of them, or a text that spells such a list."""
    if plain(name).endswith("tokens") and isinstance(value, list):
        value = " ".join(map(str, value))
    for text in value if isinstance(value, list) else [value]:
        if text is None:
            continue
        if not isinstance(text, str):
            raise InputError(f"{where}: a caption is not text. Put it in quotes.")
        check_text(text, where)
        if isinstance(value, list):
            yield text
        elif _LIST_START.match(bare := text.strip()) or _LIST.fullmatch(bare):
            yield from _spelt_list(bare, where)
        else:
            yield from text.split(";") if plain(name) == "descriptions" else [text]  # Charades


def _spelt_list(text: str, where: str) -> list[str]:
    """As JSON, Python or NumPy writes one."""
    if _LIST.fullmatch(text):
        with suppress(ValueError, SyntaxError):
            return [_unquoted(item) for item in re.findall(_QUOTED, text, re.DOTALL)]
    raise InputError(
        f"{where}: the caption {text[:60]!r} begins like a list, but is not a whole one. Write "
        '["A dog runs", "A cat sits"], or take the bracket away.'
    )


def _unquoted(item: str) -> str:
    with suppress(ValueError):
        return str(json.loads(item, strict=False))
    with warnings.catch_warnings(action="ignore"):  # of a backslash that escapes nothing
        return str(ast.literal_eval(item))
