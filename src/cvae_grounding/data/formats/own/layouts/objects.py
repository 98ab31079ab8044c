"""JSON Lines, and JSON in the shapes that datasets come in."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.files import invalid_json, parse_json
from cvae_grounding.data.formats.own.ids import has_suffix
from cvae_grounding.data.formats.own.layouts.nesting import flatten, is_objects, with_child
from cvae_grounding.data.formats.own.names import (
    FIRST_ID_RANK,
    SPLITS,
    FieldNames,
    picture_rank,
    plain,
)
from cvae_grounding.data.formats.own.phrases import holds_phrases
from cvae_grounding.data.formats.own.records import Reading, Record

_PARENTS, _CHILDREN = ("images", "videos"), ("annotations", "sentences", "captions")
_LINKS = ("imageid", "videoid")
_CONTAINERS = {*_PARENTS, *_CHILDREN, "data", "database", "items", "records", "rows", "samples"}


def read_objects(reading: Reading, text: str, names: FieldNames) -> None:
    path = reading.path
    try:
        whole = parse_json(text, path, object_pairs_hook=_keeping_repeats)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data" and path.suffix.lower() == ".json":
            raise invalid_json(f"{path}, line {error.lineno}", error) from None
        reading.layout, records = "JSON Lines", _lines(reading, text)
    else:
        records = _document(reading, whole, names)
    reading.records += (part for record in records for part in flatten(record, names))


def _keeping_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A key that has several different values gets the list of them, where `json` keeps one."""
    fields = dict(pairs)
    if len(fields) < len(pairs):
        repeated = {key for key, value in pairs if value is not fields[key] != value}
        fields |= {key: [] for key in repeated}
        for key, value in pairs:
            if key in repeated:
                fields[key] += value if isinstance(value, list) else [value]
    return fields


def _lines(reading: Reading, text: str) -> Iterator[Record]:
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            where = f"{reading.path}, line {number}"
            try:
                yield _record(where, parse_json(line, where, object_pairs_hook=_keeping_repeats))
            except json.JSONDecodeError as error:
                raise invalid_json(where, error) from None


def _document(reading: Reading, whole: Any, names: FieldNames) -> Iterator[Record]:
    where = str(reading.path)
    if not isinstance(whole, dict):
        reading.layout = "a JSON list of records"
        return _entries(where, whole if isinstance(whole, list) else [whole])
    if _is_record(whole, names):
        reading.layout = "one JSON record"
        return iter([Record(where, whole)])
    if (columns := _columns(whole, names)) is not None:
        reading.layout = "JSON with a list for each field"
        return _entries(where, columns)
    lists = {plain(key): key for key, value in whole.items() if isinstance(value, list)}
    parents, children = ([lists[k] for k in keys if k in lists] for keys in (_PARENTS, _CHILDREN))
    if parents and children and _link(whole[children[0]]):
        reading.layout = f"JSON with `{parents[0]}` and `{children[0]}` in two lists"
        return _joined(reading, whole, parents[0], children[0], names)
    if keys := _containers(whole):
        reading.layout = f"JSON with records under {', '.join(f'`{key}`' for key in keys)}"
        if "database" in keys:
            reading.frames = "youcook2"
        elif any(isinstance(whole[key], dict) and plain(key) == "annotations" for key in keys):
            reading.frames = "activitynet"  # its true boxes are on ten frames of each segment
        return (record for key in keys for record in _contents(where, key, whole[key]))
    wrapped = [key for key, value in whole.items() if _holds_named_files(value)]
    if len(wrapped) == 1 and not has_suffix(wrapped[0]):
        return _document(reading, whole[wrapped[0]], names)
    reading.layout = "a JSON map from names to captions"
    return _mapped(where, whole)


def _record(where: str, entry: Any) -> Record:
    if not isinstance(entry, dict):
        raise InputError(f'{where}: not an object. Write {{"id": "a.jpg", "caption": "A dog"}}.')
    return Record(where, entry)


def _entries(where: str, entries: list[Any], noun: str = "entry") -> Iterator[Record]:
    return (_record(f"{where}, {noun} {number}", entry) for number, entry in enumerate(entries, 1))


def _mapped(where: str, entries: dict[str, Any]) -> Iterator[Record]:
    """Each name's value is a caption, a record, or a list of either."""
    for key, value in entries.items():
        for item in value if is_objects(value) else [value]:
            fields = item if isinstance(item, dict) else {"caption": item}
            yield Record(f"{where}, {key[:100]!r}", fields | {"key": key})


def _is_record(whole: dict[str, Any], names: FieldNames) -> bool:
    """As opposed to a document with a `name` and a `description` of its own above its records."""
    named = any(names.is_picture(k) and isinstance(v, str | int | float) for k, v in whole.items())
    own_texts = [
        key
        for key, value in whole.items()
        if names.is_caption(key)
        or plain(key) == "boxes"
        or (plain(key) == "phrases" and holds_phrases(value))
    ]
    holds_records = any(key not in own_texts for key in _containers(whole))
    return named and not holds_records and not any(map(has_suffix, whole))


def _columns(whole: dict[str, Any], names: FieldNames) -> list[dict[str, Any]] | None:
    """The rows of a table that pandas or `datasets` has saved column by column."""
    if not any(map(names.is_picture, whole)) or not any(map(names.is_caption, whole)):
        return None
    if not all(isinstance(column, list | dict) for column in whole.values()):
        return None
    columns = [c if isinstance(c, dict) else dict(enumerate(c)) for c in whole.values()]
    if any(column.keys() != columns[0].keys() for column in columns):
        return None
    return [dict(zip(whole, (c[row] for c in columns), strict=True)) for row in columns[0]]


def _containers(whole: dict[str, Any]) -> list[str]:
    """The keys that hold records, as opposed to naming a picture or describing the dataset."""
    if any(map(has_suffix, whole)):
        return []
    groups = {key: value for key, value in whole.items() if _is_group(value)}
    if known := [key for key in groups if plain(key) in _CONTAINERS or plain(key) in SPLITS]:
        return known
    lists = {key: value[0] for key, value in groups.items() if isinstance(value, list)}
    if named := [key for key, first in lists.items() if _names_file(first)]:
        return named
    return list(lists) if len(lists) == 1 else []


def _is_group(value: Any) -> bool:
    if isinstance(value, dict):
        return bool(value) and not all(isinstance(item, int | float) for item in value.values())
    return is_objects(value)


def _names_file(fields: dict[str, Any]) -> bool:
    ranks = (picture_rank(name) for name in fields)
    return any(rank is not None and rank < FIRST_ID_RANK for rank in ranks)


def _holds_named_files(value: Any) -> bool:
    groups = value.values() if isinstance(value, dict) else ()
    return any(is_objects(group) and _names_file(group[0]) for group in groups)


def _contents(where: str, key: str, group: Any) -> Iterator[Record]:
    """The records under a key, which may name their split."""
    where, split = f"{where}, `{key}`", {"split": key} if plain(key) in SPLITS else {}
    records = _mapped(where, group) if isinstance(group, dict) else _entries(where, group)
    return (Record(record.where, split | record.fields) for record in records)


def _link(children: list[Any]) -> str | None:
    """The field by which captions refer to their picture or video."""
    first = children[0] if is_objects(children) else {}
    return next((name for name in first if plain(name) in _LINKS), None)


def _joined(
    reading: Reading, whole: dict[str, Any], parents_key: str, children_key: str, names: FieldNames
) -> Iterator[Record]:
    """COCO's images and annotations, or MSR-VTT's videos and sentences."""
    parent_noun, child_noun = plain(parents_key)[:-1], plain(children_key)[:-1]
    parents = list(_entries(str(reading.path), whole[parents_key], parent_noun))
    link = _link(whole[children_key]) or ""
    first_link = str(whole[children_key][0][link])
    first_fields = parents[0].fields if parents else {}
    keys = [name for name in first_fields if plain(name) in ("id", plain(link))]
    keys.sort(key=lambda name: plain(name) != "id")
    key = next((k for k in keys if any(str(p.fields.get(k)) == first_link for p in parents)), "id")
    by_key = {str(parent.fields.get(key)): parent for parent in parents}
    if len(by_key) < len(parents):
        ((twice, _),) = Counter(str(parent.fields.get(key)) for parent in parents).most_common(1)
        raise InputError(
            f"{reading.path}: two of its `{parents_key}` have the `{key}` {twice[:100]}. "
            "Give each its own."
        )
    if parent_noun == "image":
        reading.presets["coco_id"] = (key,)
    elif not any(map(names.is_start, whole[children_key][0])):
        # Times beside a video, not a sentence, say where the clip was cut from its source.
        reading.presets |= {"start": (), "end": ()}
    childless = dict(by_key)
    for child in _entries(str(reading.path), whole[children_key], child_noun):
        if (parent := by_key.get(name := str(child.fields.get(link)))) is None:
            raise InputError(
                f"{child.where}: {parent_noun} {name[:100]} is not among `{parents_key}`. Add it."
            )
        childless.pop(name, None)
        yield Record(child.where, with_child(parent.fields, child.fields))
    yield from childless.values()
