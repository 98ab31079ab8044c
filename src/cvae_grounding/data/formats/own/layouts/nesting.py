"""From a JSON record that holds a picture's captions or a video's segments to one for each."""

from collections.abc import Iterator
from typing import Any

from cvae_grounding.core.errors import InputError
from cvae_grounding.data.formats.own.names import FieldNames, picture_rank, plain
from cvae_grounding.data.formats.own.records import Record

_SPANS = ("timestamps", "timestamp", "segment")  # fields that hold a start and an end
_NESTS = ("annotations", "segments")


def flatten(record: Record, names: FieldNames) -> Iterator[Record]:
    where, fields, _ = record
    nested = {name: value for name, value in fields.items() if isinstance(value, list | dict)}
    has_text = any(isinstance(fields[name], str) for name in fields if names.is_caption(name))
    for name, value in nested.items():
        if plain(name) == "timestamps" and isinstance(value, list) and not _is_span(value):
            return _parallel(record, name, names)
        if not has_text and (children := _children(name, value, names)) is not None:
            parent = {key: fields[key] for key in fields if key != name}
            return (
                Record(f"{where}, `{name}` {index}", _with_times(with_child(parent, child)), number)
                for index, child in children
                for number in [index if _has_span(child) else None]
            )
    return iter([Record(where, _with_times(fields)) if nested else record])


def is_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, dict) for v in value)


def with_child(parent: dict[str, Any], child: dict[str, Any]) -> dict[str, Any]:
    """Only the parent names the picture: a child's `id` is the caption's own."""
    return parent | {name: value for name, value in child.items() if picture_rank(name) is None}


def _children(name: str, value: Any, names: FieldNames) -> list[tuple[int, Any]] | None:
    """Karpathy's `sentences`, YouCook2's `annotations` or ActivityNet Entities' `segments`."""
    is_nest = plain(name) in _NESTS
    if is_nest and not value:
        return []
    if isinstance(value, dict):
        is_numbered = all(key.isdecimal() and len(key) < 10 for key in value)
        if is_nest and is_numbered and is_objects([*value.values()]):
            return [(int(key), child) for key, child in value.items()]
    if not is_objects(value) or plain(name) == "boxes":
        return None
    has_captions = names.is_caption(name) or any(map(names.is_caption, value[0]))
    return list(enumerate(value)) if is_nest or has_captions else None


def _parallel(record: Record, times_name: str, names: FieldNames) -> Iterator[Record]:
    """ActivityNet Captions: the n-th sentence goes with the n-th pair of times."""
    where, fields, _ = record
    times = fields[times_name]
    texts = {k: v for k, v in fields.items() if names.is_caption(k) and isinstance(v, list)}
    if not all(map(_is_span, times)):
        if texts:
            raise InputError(f"{where}: its `{times_name}` are not pairs. Write [start, end].")
        yield record
        return
    for name, values in texts.items():
        if len(values) != len(times):
            raise InputError(
                f"{where}: has {len(times)} `{times_name}` but {len(values)} `{name}`. Give one "
                "pair of times for each."
            )
    for index, span in enumerate(times):
        own = {times_name: span} | {name: values[index] for name, values in texts.items()}
        yield Record(f"{where}, segment {index}", _with_times(fields | own), index)


def _is_span(value: Any) -> bool:
    is_pair = isinstance(value, list) and len(value) == 2
    return is_pair and all(isinstance(time, int | float | str) for time in value)


def _has_span(fields: dict[str, Any]) -> bool:
    return any(plain(name) in _SPANS and _is_span(value) for name, value in fields.items())


def _with_times(fields: dict[str, Any]) -> dict[str, Any]:
    """With `start` and `end` in place of a field that holds both."""
    for name, value in fields.items():
        if plain(name) in _SPANS and _is_span(value):
            rest = {key: fields[key] for key in fields if key != name}
            return {"start": value[0], "end": value[1]} | rest
    return fields
