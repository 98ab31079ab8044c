"""JSON Lines, and JSON in the shapes that datasets come in."""

import json
import re
from collections.abc import Iterable, Iterator
from sys import intern
from typing import Any

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.files import parsing_json
from cvae_grounding.core.io.videos import FrameRule
from cvae_grounding.data.formats.own.ids import has_suffix
from cvae_grounding.data.formats.own.layouts.conversations import answers_in
from cvae_grounding.data.formats.own.layouts.nested import (
    TRANSCRIPT_LISTS,
    flattened,
    under,
    with_child,
)
from cvae_grounding.data.formats.own.names import SPLITS, FieldNames, names_file, plain, rank
from cvae_grounding.data.formats.own.records import Object, Reading, Record, is_objects

_PARENTS, _CHILDREN = ("images", "videos"), ("annotations", "sentences", "captions")
_LINKS = ("imageid", "videoid")
_RECORD_LISTS = ("data", "database", "items", "records", "rows", "samples")
_CONTAINERS = {*_PARENTS, *_CHILDREN, *_RECORD_LISTS, *SPLITS}  # keys under which records stand
# By the key above their map of videos, the benchmarks whose true boxes are on certain frames.
_FRAME_RULES: dict[str, FrameRule] = {"database": "youcook2", "annotations": "activitynet"}
_NOT_SPACE = re.compile(r"\S")


def read_objects(reading: Reading, text: str, names: FieldNames) -> None:
    with parsing_json(reading.path):
        values = list(_values(text))
        if len(values) == 1:
            records = _document(reading, values[0][1], names)
        else:
            reading.layout, records = "JSON Lines", _records(f"{reading.path}, line", values)
        reading.records += (part for record in records for part in flattened(record, names))


def _values(text: str) -> Iterator[tuple[int, Any]]:
    """Each JSON value in the text, after the number of its first line."""
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats)
    line, start, end = 1, 0, 0
    while match := _NOT_SPACE.search(text, end):
        line, start = line + text.count("\n", start, match.start()), match.start()
        value, end = decoder.raw_decode(text, start)
        yield line, value


def _without_repeats(pairs: list[tuple[str, Any]]) -> Object:
    """Of a repeated key's values, `json` would silently keep only the last."""
    if len(fields := {intern(key): value for key, value in pairs}) < len(pairs):
        for key in (key for key, value in pairs if value is not fields[key] != value):
            raise ValueError(f"an object has the key {key[:60]!r} twice, where it needs one list")
    return fields


def _document(reading: Reading, whole: Any, names: FieldNames) -> Iterable[Record]:
    where = str(reading.path)
    if not isinstance(whole, dict):
        reading.layout = "a JSON list of records"
        entries = whole if isinstance(whole, list) else [whole]
        return _records(f"{where}, entry", enumerate(entries, 1))
    ids = [whole[key] for key in whole if names.may_mean("id", key)]
    captions = [key for key in whole if names.may_mean("caption", key)]
    if ids and captions and (rows := _transposed(whole)):
        reading.layout = "JSON with a list for each field"
        return _records(f"{where}, entry", enumerate(rows, 1))
    lists = {plain(key): key for key, value in whole.items() if isinstance(value, list)}
    parents, children = ([lists[k] for k in keys if k in lists] for keys in (_PARENTS, _CHILDREN))
    if parents and children and is_objects(whole[children[0]]):
        for link in (key for key in whole[children[0]][0] if plain(key) in _LINKS):
            reading.layout = f"JSON with `{parents[0]}` and `{children[0]}` in two lists"
            return _joined(where, whole, parents[0], children[0], link, names)
    containers, has_files = _containers(whole), any(map(has_suffix, whole))
    if not has_files and _is_one_record(whole, ids, set(containers) - set(captions), names):
        reading.layout = "one JSON record"
        return [Record(where, whole)]
    if has_files or not containers:
        reading.layout = "a JSON map from names to captions"
        return _mapped(where, whole)
    records = []
    for key in containers:
        group, split = whole[key], {"split": key} if plain(key) in SPLITS else {}
        if isinstance(group, list):
            inner = _records(f"{where}, `{key}`, entry", enumerate(group, 1))
        elif _is_wrapper(group):
            inner = _document(reading, group, names)
        else:
            reading.frames = _FRAME_RULES.get(plain(key), reading.frames)
            inner = _mapped(f"{where}, `{key}`", group)
        records += [Record(record.where, split | record.fields) for record in inner]
    reading.layout = f"JSON with records under {', '.join(f'`{key}`' for key in containers)}"
    return records


def _is_one_record(whole: Object, ids: list[Any], containers: set[str], names: FieldNames) -> bool:
    """Whether a document is about one picture or video, or the user's paths begin at its top."""
    if any(map(names.is_above_named, whole)) or any(map(answers_in, whole.values())):
        return True
    if not containers and any(isinstance(value, str | int | float) for value in ids):
        return True
    lists = [key for key in whole if is_objects(whole[key]) or whole[key] == []]
    is_transcript = any(plain(key) in TRANSCRIPT_LISTS for key in lists)
    firsts = (whole[key][0] for key in containers if key in lists)
    is_dataset = any(  # its entries name their own files, by more than a running number
        rank("id", name) is not None and not (plain(name) == "id" and value in (0, 1))
        for first in firsts
        for name, value in first.items()
    )
    return (is_transcript or any(map(has_suffix, ids))) and not is_dataset


def _records(where: str, numbered: Iterable[tuple[int, Any]]) -> Iterable[Record]:
    for number, entry in numbered:
        if not isinstance(entry, dict):
            example = '{"id": "a.jpg", "caption": "A dog"}'
            raise InputError(f"{where} {number}: not an object. Write {example}.")
        yield Record(f"{where} {number}", entry)


def _mapped(where: str, entries: Object) -> Iterable[Record]:
    """Each name's value is a caption, a record, or a list of either."""
    for key, value in entries.items():
        for item in value if is_objects(value) else [value]:
            fields = item if isinstance(item, dict) else {"caption": item}
            yield Record(f"{where}, {key[:100]!r}", fields | {"key": key})


def _transposed(whole: Object) -> list[Object]:
    """The rows of a table that pandas or `datasets` has saved column by column, if this is one."""
    columns = [dict(enumerate(c)) if isinstance(c, list) else c for c in whole.values()]
    if not all(isinstance(c, dict) and c.keys() == columns[0].keys() for c in columns):
        return []
    if all(map(is_objects, whole.values())):  # two lists of records, of the same length
        return []
    return [dict(zip(whole, (c[row] for c in columns), strict=True)) for row in columns[0]]


def _containers(whole: Object) -> list[str]:
    """The keys that hold records, as opposed to naming a picture or describing the dataset."""
    groups = [key for key, value in whole.items() if is_objects(value) or _is_map(value)]
    lists = [
        key
        for key in groups
        if isinstance(whole[key], list) and plain(key) not in ("boxes", "phrases")
    ]
    return (
        [key for key in groups if plain(key) in _CONTAINERS]
        or [key for key in groups if _lists_files(whole[key]) or _is_wrapper(whole[key])]
        or (lists if len(lists) == 1 else [])
    )


def _is_map(value: Any) -> bool:
    """An object that holds more than numbers, such as the size of each split."""
    return isinstance(value, dict) and not all(isinstance(v, int | float) for v in value.values())


def _lists_files(value: Any) -> bool:
    return is_objects(value) and any(map(names_file, value[0]))


def _is_wrapper(value: Any) -> bool:
    return isinstance(value, dict) and any(map(_lists_files, value.values()))


def _joined(
    where: str, whole: Object, parents_key: str, children_key: str, link: str, names: FieldNames
) -> Iterable[Record]:
    """COCO's images and annotations, or MSR-VTT's videos and sentences, joined by `link`."""
    noun, children = plain(parents_key)[:-1], whole[children_key]
    entries = list(_records(f"{where}, {noun}", enumerate(whole[parents_key], 1)))
    plains = [{plain(name): value for name, value in entry.fields.items()} for entry in entries]
    is_by_id = str(children[0][link]) in (str(fields.get("id")) for fields in plains)
    parents: dict[str, Record] = {}
    for parent, fields in zip(entries, plains, strict=True):
        key = fields.get("id") if is_by_id else fields.get(plain(link), fields.get("id"))
        if str(key) in parents:
            raise InputError(f"{parent.where}: an earlier {noun} has its id. Give each its own.")
        # Times beside a video, not a sentence, say where the clip was cut from its source.
        times = [n for n in parent.fields if 0 in (rank("start", n), rank("end", n))]
        kept = {n: v for n, v in parent.fields.items() if n not in times or "start" in names.named}
        coco_id = {"coco_id": key} if noun == "image" else {}
        parents[str(key)] = Record(parent.where, under(parents_key, kept, names) | coco_id)
    childless = dict(parents)
    for child in _records(f"{where}, {plain(children_key)[:-1]}", enumerate(children, 1)):
        if (key := str(child.fields.get(link))) not in parents:
            raise InputError(
                f"{child.where}: {noun} {key[:100]} is not in `{parents_key}`. Add it."
            )
        childless.pop(key, None)
        fields = under(children_key, child.fields, names)
        yield Record(child.where, with_child(parents[key].fields, children_key, fields, names))
    yield from childless.values()
