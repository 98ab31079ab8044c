"""Parsing the values of a record's fields."""

import ast
import json
import re
import reprlib
import warnings
from collections.abc import Iterator
from contextlib import suppress
from sys import intern
from typing import Any, NamedTuple

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.limits import check_caption, check_text
from cvae_grounding.core.samples import Sentence
from cvae_grounding.core.segments import Span
from cvae_grounding.data.formats.own.fields import Fields
from cvae_grounding.data.formats.own.names import SPLITS, is_set, plain, seconds_per_unit
from cvae_grounding.data.formats.own.phrases import annotated
from cvae_grounding.data.formats.own.records import Notices, Object, Record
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
_QUOTED = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
_ITEMS = rf"\s*(?:(?:{_QUOTED})\s*,?\s*)*+"  # NumPy writes no commas
_LIST = re.compile(rf"\[{_ITEMS}\]|\({_ITEMS}\)|\{{{_ITEMS}\}}", re.DOTALL)
_MAYBE_LIST = re.compile(r"\||^[\[{][^,]*+,.*[\]}]$")
_LIST_START = re.compile(r"""\s*\[\s*["']""")
_NO_FIELDS: Object = {}


class Row(NamedTuple):
    """What one record says."""

    record: Record  # without its fields
    name: str  # of its picture or video, as the file spells it
    texts: tuple[str, ...]
    sentences: tuple[Sentence, ...]  # those of `texts` that have a word
    split: str | None
    span: Span | None
    size: tuple[int, int] | None
    coco_id: int | str | None


def read_row(record: Record, fields: Fields, notices: Notices) -> Row | None:
    """None for a record in which every field is blank, or a cue that is never shown."""
    where = record.where
    filled = {
        name: value
        for name, value in record.fields.items()
        if value is not None and (not isinstance(value, str) or value.strip())
    }
    if not filled:
        return None
    field_of = {
        meaning: name for meaning in fields for name in fields[meaning][::-1] if name in filled
    }
    values = {meaning: filled[name] for meaning, name in field_of.items()}
    if "id" not in values:
        raise InputError(f"{where}: has no `{fields['id'][0]}`. Name the picture or video there.")

    def number(meaning: str) -> float:
        return _number(values.get(meaning, ""), field_of.get(meaning, meaning), where)

    span = size = None
    if "start" in values or "end" in values:
        start = number("start")
        span = (
            start,
            round(start + number("duration"), 6) if "duration" in fields else number("end"),
        )
        if not start < span[1] and record.is_cue:
            notices.add("Left out, subtitles that do not end after they start", where)
            return None
        # The benchmarks' own files have a few empty segments, and each must keep its number.
        if not start < span[1] and record.segment is None:
            raise InputError(f"{where}: a segment from {start:g} s must end after it starts.")
    if "width" in values or "height" in values:
        sides = number("width"), number("height")
        if (size := (int(sides[0]), int(sides[1]))) != sides or 0 in size:
            raise InputError(f"{where}: the size {sides} is not in whole pixels. Correct it.")
    texts, sentences = [], []
    if any(is_set(filled.get(name)) for name in fields.get("flag", ())):
        notices.add("Left out, captions flagged as canned or rejected", where)
    elif "caption" in fields:
        texts = [t for n in fields["caption"] for t in _texts(n, filled.get(n), where) if t.strip()]
        if not texts:
            has = ", ".join(f"`{name[:60]}`" for name in filled)
            notices.add("Rows without a caption", f"{where}, which has only {has}")
        is_plural = plain(fields["caption"][0]).endswith("s")
        sentences = list(_sentences(texts, is_plural, where, notices))
        if "boxes" in values or "phrases" in values:
            boxes, phrases = values.get("boxes"), values.get("phrases")
            sentences = annotated(sentences, boxes, phrases, where, notices)
    coco_id = values["coco_id"] if isinstance(values.get("coco_id"), int | str) else None
    name = _name(values["id"], values.get("folder", record.folder or None), where)
    split, place = _split(values.get("split"), where), Record(where, _NO_FIELDS, *record[2:])
    return Row(place, intern(name), (*texts,), (*sentences,), split, span, size, coco_id)


def _name(value: Any, folder: Any, where: str) -> str:
    check_text(name := str(value).strip(), where)
    if _ROUNDED_ID.fullmatch(name):
        raise InputError(
            f"{where}: a spreadsheet has rounded the id to {name}. Format the column as text."
        )
    if folder is not None:
        name = "/".join([str(folder).strip().rstrip("/\\"), name])
    if isinstance(value, bool | list | dict) or _NOT_IN_IDS.search(name):
        raise InputError(f"{where}: the id {reprlib.repr(value)} is not text. Name the file.")
    return name


def _split(value: Any, where: str) -> str | None:
    if value is None:
        return None
    if (split := SPLITS.get(str(value).strip().lower())) is None:
        raise InputError(
            f"{where}: the split {reprlib.repr(value)} is unknown. Write train, val or test, or "
            "have the field ignored with the `fields` option `split=`."
        )
    return split


def _number(value: Any, field: str, where: str) -> float:
    """A number, or a time in seconds."""
    if not _NUMBER.fullmatch(text := str(value).strip()):
        raise InputError(f"{where}: `{field}` is {text[:60]!r}. Write a plain number such as 12.")
    parts = text.replace(",", ".").split(":")
    unit = (seconds_per_unit(field) or 1) if len(parts) == 1 else 1
    return round(unit * sum(float(part) * 60**n for n, part in enumerate(parts[::-1])), 6)


def _texts(field: str, value: Any, where: str) -> Iterator[str]:
    """The captions in one field: a text, a list of them, or a text that spells such a list."""
    if plain(field).endswith("tokens") and isinstance(value, list):
        value = " ".join(map(str, value))
    for text in value if isinstance(value, list) else [value]:
        if not isinstance(text, str | None):
            raise InputError(f"{where}: a caption is not text. Put it in quotes.")
        check_text(text := text or "", where)
        if isinstance(value, list):
            yield text
        elif _LIST.fullmatch(text.strip()):
            yield from map(_unquoted, re.findall(_QUOTED, text, re.DOTALL))
        elif _LIST_START.match(text):
            raise InputError(f"{where}: the list {text[:60]!r} is not whole. Complete it.")
        else:
            yield from text.split(";") if plain(field) == "descriptions" else [text]  # Charades


def _unquoted(item: str) -> str:
    """A string as JSON or Python writes it."""
    for parse in (json.loads, ast.literal_eval):
        # Python warns of a backslash that escapes nothing.
        with suppress(ValueError, SyntaxError), warnings.catch_warnings(action="ignore"):
            return str(parse(item))
    return item[1:-1]


def _sentences(
    texts: list[str], is_plural_field: bool, where: str, notices: Notices
) -> Iterator[Sentence]:
    for text in texts:
        check_caption(tokens := tokenize(text), where)
        if not tokens:
            notices.add("Left out, captions without a word", where)
            continue
        if "\n" in text.strip():
            notices.add("Read as one caption, texts of several lines", where)
        elif _MAYBE_LIST.search(text.strip()) or (is_plural_field and ";" in text):
            notices.add("Read as one caption, texts that may be lists", where)
        yield Sentence(tokens, text=text)
