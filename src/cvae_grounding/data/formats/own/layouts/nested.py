"""Nested JSON as flat records: an object gives fields such as `image.path`, and a list records."""

import math
import re
from collections.abc import Iterator
from typing import Any

from cvae_grounding.core.errors import InputError
from cvae_grounding.data.formats.own.ids import has_suffix
from cvae_grounding.data.formats.own.layouts.conversations import with_answers
from cvae_grounding.data.formats.own.names import FieldNames, plain, rank
from cvae_grounding.data.formats.own.records import Object, Record, is_objects

TRANSCRIPT_LISTS = ("segments", "chunks", "transcription", "transcript", "subtitles", "cues")

_MEDIA_LISTS = ("image", "images", "video", "videos", "filenames")  # which may list just one
_SEGMENT_LISTS = ("annotations", "segments")
_SPANS = ("timestamps", "timestamp", "segment")  # fields that hold a start and an end
_SPAN_KEYS = (("start", "end"), ("from", "to"))


def flattened(record: Record, names: FieldNames) -> Iterator[Record]:
    """One record for each of the captions or segments that a record holds."""
    where, fields = record.where, record.fields
    if not any(isinstance(value, list | dict) for value in fields.values()):
        yield record
        return
    fields = _with_times(_opened(with_answers(fields, names, where), names))
    record = record._replace(fields=fields)
    lists = {
        name: dict(enumerate(value))
        for name, value in fields.items()
        if names.is_above_named(name) and is_objects(value)
    }
    for name, value in fields.items():
        if not lists and isinstance(value, list | dict):
            children = _children(record, name, names)
            lists = {} if children is None else {name: children}
    if not lists:
        yield record
    parent = {name: value for name, value in fields.items() if name not in lists}
    for name, children in lists.items():
        for index, child in children.items():
            segment = record.segment if _with_times(child) is child else index
            inner = Record(f"{where}, `{name}` {index}", under(name, child, names), segment)
            for part in flattened(inner, names):
                yield part._replace(fields=with_child(parent, name, part.fields, names))


def under(path: str, child: Object, names: FieldNames) -> Object:
    """The fields of a list's entry keep their own names, unless the user calls them by a path."""
    if not names.is_above_named(path):
        return child
    paths = {name: f"{path}.{name}" for name in child}
    used = {n: p for n, p in paths.items() if names.is_named(p) or names.is_above_named(p)}
    return {used.get(name, name): value for name, value in child.items()}


def with_child(parent: Object, path: str, child: Object, names: FieldNames) -> Object:
    """A child's `id` is that of the caption. It names the picture only by a clearer field."""
    ranks = [index for name in parent if (index := rank("id", name)) is not None]
    limit = min([*ranks, rank("id", "id") or 0])
    if not ranks and plain(path) not in TRANSCRIPT_LISTS:
        return parent | child
    return parent | {
        name: value
        for name, value in child.items()
        if (index := rank("id", name)) is None or index < limit or names.is_named(name)
    }


def _opened(fields: Object, names: FieldNames) -> Object:
    """With the objects opened that may hold a picture's name, a caption or a named field."""
    flat: Object = {}
    for name, value in fields.items():
        if plain(name) in _MEDIA_LISTS and isinstance(value, list) and len(value) == 1:
            is_parent = is_objects(value) and names.is_above_named(name, "caption")
            value = value if is_parent else value[0]
        if isinstance(value, dict) and (
            names.is_above_named(name)
            or any(names.may_mean(meaning, name) for meaning in ("id", "caption"))
            or any(map(has_suffix, value.values()))
        ):
            flat |= _opened({f"{name}.{key}": inner for key, inner in value.items()}, names)
        else:
            flat[name] = value
    return flat


def _children(record: Record, name: str, names: FieldNames) -> dict[int, Object] | None:
    """By index, the captions or segments in one field. None if it holds something else."""
    where, fields = record.where, record.fields
    value, is_segments = fields.get(name), plain(name) in _SEGMENT_LISTS
    texts = {key: fields[key] for key in fields if names.may_mean("caption", key)}
    if plain(name) == "timestamps" and isinstance(value, list):  # ActivityNet Captions
        lists = {key: text for key, text in texts.items() if isinstance(text, list)}
        if all(map(_is_span, value)) and all(len(text) == len(value) for text in lists.values()):
            return {
                n: {name: span} | {k: lists[k][n] for k in lists} for n, span in enumerate(value)
            }
        if lists:
            raise InputError(f"{where}: its `{name}` need one [start, end] for each caption.")
    first = value[0] if is_objects(value) else {}
    if plain(name) in TRANSCRIPT_LISTS and names.has_start(_with_times(first)):
        texts = {key: texts[key] for key in texts if key not in first}  # Whisper's whole `text`
    if any(isinstance(text, str) for text in texts.values()) or plain(name) == "boxes":
        return None
    if is_segments and not value:
        return {}
    if is_segments and isinstance(value, dict) and is_objects([*value.values()]):
        is_numbered = all(re.fullmatch(r"\d{1,9}", key) for key in value)  # ActivityNet Entities
        return {int(key): child for key, child in value.items()} if is_numbered else None
    # Karpathy's sentences, YouCook2's segments, Visual Genome's regions
    listed = [key for key, text in texts.items() if text and not is_objects(text)]
    inner = [key for key in (name, *first) if names.may_mean("caption", key)]
    is_wanted = is_segments or _best_caption(inner) < _best_caption(listed)
    return dict(enumerate(value)) if is_objects(value) and is_wanted else None


def _best_caption(fields: list[str]) -> float:
    return min((rank("caption", name) or 0 for name in fields), default=math.inf)


def _is_span(value: Any) -> bool:
    is_pair = isinstance(value, list) and len(value) == 2
    return is_pair and all(isinstance(time, int | float | str | None) for time in value)


def _with_times(fields: Object) -> Object:
    """With `start` and `end` in place of a field that holds both, if there is one."""
    for name, value in fields.items():
        if isinstance(value, dict) and tuple(map(plain, value)) in _SPAN_KEYS:  # whisper.cpp
            value = [*value.values()]
        if _is_span(value) and plain(name) in _SPANS:
            rest = {key: fields[key] for key in fields if key != name}
            return {"start": value[0], "end": value[1]} | rest
    return fields
