"""Which of a file's fields has which meaning."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby
from typing import Any

from cvae_grounding.core.errors import InputError, listed
from cvae_grounding.core.limits import MAX_FIELDS
from cvae_grounding.data.formats.own.ids import IdMatcher, counts_rows, has_suffix
from cvae_grounding.data.formats.own.names import (
    BARE_IDS,
    PATTERNS,
    FieldNames,
    names_file,
    plain,
    rank,
    seconds_per_unit,
)
from cvae_grounding.data.formats.own.phrases import holds_phrases
from cvae_grounding.data.formats.own.records import Object, Reading, is_objects

Fields = dict[str, tuple[str, ...]]
"""By meaning, the file's fields. A row uses all that are captions, and else its first filled."""

_BY_CHANCE = 0.1  # a field that finds under this share of another's pictures is not the id
_FOLDERS = ("folder", "directory", "dir", "filepath", "path")
_TIME_LIKE = re.compile(r"start|begin|onset|^from$|^time")
_CORNERS = ({"x", "y"}, {"left", "top"})  # beside these, a width and a height are a region's
_LISTED_LEVELS = 4
_ROWS_EVER = 2  # up to half of a table's numbered rows may have been deleted
_ROW_NUMBER = re.compile(r"\d+(\.0)?")


class FieldChooser:
    """Goes by the user's `fields` option first, and then by the fields' names and values."""

    def __init__(self, reading: Reading, matcher: IdMatcher) -> None:
        self._reading, self._matcher = reading, matcher
        # Records may differ in their keys. By field, the sets of keys that it occurs in.
        self._key_sets: dict[str, set[int]] = defaultdict(set)
        for number, keys in enumerate(dict.fromkeys(tuple(r.fields) for r in reading.records)):
            for name in keys:
                self._key_sets[name].add(number)
        if len(self._key_sets) > MAX_FIELDS:
            raise InputError(
                f"{reading.path}: has {len(self._key_sets):,} different fields; the limit is "
                f"{MAX_FIELDS:,}. Check that it is the right file."
            )

    def choose(self, names: FieldNames, needs_captions: bool, video: bool) -> Fields:
        """The fields of each meaning. Those without one are under `ignored`."""
        used = {meaning: self._spelt(given) for meaning, given in names.named.items()}
        if used.get("id") == () and self._reading.records[0].is_cue:
            del used["id"]  # its reader has put in the video
        if any(corner <= set(map(plain, self._key_sets)) for corner in _CORNERS):
            used = {"width": (), "height": ()} | used
        for meaning in PATTERNS:
            if meaning not in used:
                free = self._unused(used)
                used[meaning] = self._ids(free) if meaning == "id" else self._by_name(meaning, free)
        if not used["id"]:
            hint = " (a transcript needs none, if named after its video)" if used["start"] else ""
            raise self._unclear(f"names the picture or video{hint}", "id=FIELD")
        if needs_captions and not used["caption"]:
            raise self._unclear("is the caption", "caption=FIELD")
        if "id" not in names.named:
            used["folder"] = self._folder(used["id"][0], self._unused(used))
        self._check_times(used, names, video)
        used["ignored"] = tuple(self._unused(used))
        return {meaning: fields for meaning, fields in used.items() if fields}

    def _unused(self, used: Fields) -> list[str]:
        taken = set(chain(*used.values()))
        return [name for name in self._key_sets if name not in taken]

    def _spelt(self, given: Sequence[str]) -> tuple[str, ...]:
        """The file's spelling of the names that the user gave."""
        spelt = []
        for name in given:
            if not (found := [field for field in self._key_sets if plain(field) == plain(name)]):
                raise InputError(
                    f"{self._reading.path}: has no field {name!r}. Name one of {self._listed()}."
                )
            spelt += [name] if name in found else found
        return tuple(dict.fromkeys(spelt))

    def _by_name(self, meaning: str, free: Sequence[str]) -> tuple[str, ...]:
        """The best-ranked fields. Captions without a letter, and frame numbers, come last."""

        def order(name: str) -> tuple[bool, int]:
            letters = (letter.isalpha() for value in self._values(name) for letter in str(value))
            is_poor = not any(letters) if meaning == "caption" else seconds_per_unit(name) is None
            return is_poor, rank(meaning, name) or 0

        found = [name for name in free if rank(meaning, name) is not None]
        if meaning == "phrases":
            found = [name for name in found if any(map(holds_phrases, self._values(name)))]
        return self._exclusive([*group] for _, group in groupby(sorted(found, key=order), order))

    def _exclusive(self, groups: Iterable[Sequence[str]]) -> tuple[str, ...]:
        """The first group of fields, and each later one that never shares a record with those."""
        chosen: list[str] = []
        covered: set[int] = set()
        for group in groups:
            if covered.isdisjoint(key_sets := set().union(*map(self._key_sets.__getitem__, group))):
                chosen += group
                covered |= key_sets
        return tuple(chosen)

    def _check_times(self, used: Fields, names: FieldNames, video: bool) -> None:
        """Leave in `used` a start with its end or its duration, or else no times."""
        if used["end"] or not used["start"]:
            used["duration"] = ()
        if not (used["start"] and (used["end"] or used["duration"])):
            for has, lacks in (("start", "end"), ("end", "start")):
                if used[has] and has in plain(used[has][0]) and lacks not in names.named:
                    raise self._unclear(f"goes with `{used[has][0]}`", f"{lacks}=FIELD")
            used["start"] = used["end"] = ()  # such as a bus `stop`
        for name in chain(used["start"], used["end"], used["duration"]):
            if seconds_per_unit(name) is None:
                raise InputError(
                    f"{self._reading.path}: `{name}` counts frames. Give times in seconds: divide "
                    "by the video's frame rate."
                )
        if video and not used["start"] and "start" not in names.named:
            for name in (name for name in self._unused(used) if _TIME_LIKE.search(plain(name))):
                raise InputError(
                    f"{self._reading.path}: its field {name[:60]!r} may hold the captions' times. "
                    "Name the fields that do, in seconds, with the `fields` option "
                    "start=FIELD,end=FIELD. If there are none, give start= alone."
                )

    def _ids(self, free: Sequence[str]) -> tuple[str, ...]:
        """The best-ranked field that finds pictures. One that may only count rows comes last."""
        ranks = {name: index for name in free if (index := rank("id", name)) is not None}
        files = [name for name in free if has_suffix(str(next(self._values(name), "")).strip())]
        candidates = list(dict.fromkeys([*sorted(ranks, key=ranks.__getitem__), *files]))
        texts = {name: self._texts(name) for name in candidates}
        # Of a file's name and its path, prefer the one that tells more pictures apart.
        if candidates and candidates[0] in files:
            candidates.sort(key=lambda n: -len(texts[n]) if n in files and n in ranks else 0)
        counters = [
            name
            for name in candidates
            if not names_file(name) and all(map(_ROW_NUMBER.fullmatch, texts[name]))
        ]
        exact = self._matcher.exact
        if len(candidates) > 1:
            # A spreadsheet may have dropped zeros, but a second-choice number must match exactly.
            texts |= {n: set(filter(exact, texts[n])) for n in counters if n != candidates[0]}
            hits = {name: self._hits(texts[name]) for name in candidates}
            least = max(1, _BY_CHANCE * max(hits.values()))
            finders = [name for name in candidates if hits[name] >= least]
            candidates = sorted(finders, key=counters.__contains__) + candidates
        if candidates and (chosen := candidates[0]) in counters:
            # Row numbers can find pictures by chance, while another field names the true ones.
            rivals = files if plain(chosen) == "id" else []
            if not any(map(exact, texts[chosen])):
                rivals += [name for name in free if any(map(exact, self._texts(name)))]
            if plain(chosen) in BARE_IDS:
                rivals += self._rivals_of_row_numbers(chosen, free)
            for rival in rivals:
                what = f"names the picture or video, `{rival}` or `{chosen}`"
                raise self._unclear(what, "id=FIELD")
        return self._exclusive([name] for name in candidates)

    def _rivals_of_row_numbers(self, chosen: str, free: Sequence[str]) -> Iterator[str]:
        """The fields that may name the pictures, if the numbers are low enough to be rows'."""
        numbers = self._reading.texts(chosen)
        if max(map(float, numbers), default=0) > _ROWS_EVER * len(numbers):
            return
        for name in (name for name in free if self._reading.texts(name) != numbers):
            if (first := next(self._values(name), None)) is None:
                continue
            texts = self._texts(name)
            is_medium = rank("id", name) is not None and plain(name) not in BARE_IDS
            words = [text for text in texts if not _ROW_NUMBER.fullmatch(text)]
            mentions_file = any(map(has_suffix, re.split(r"[^\w.]", str(first))))
            finds_many = counts_rows(numbers) and len(numbers) <= 2 * self._hits(texts)
            finds_all = finds_many and all(map(self._matcher.fitting, texts))
            if is_medium or mentions_file or finds_all or any(map(self._matcher.exact, words)):
                yield name

    def _folder(self, id_field: str, free: Sequence[str]) -> tuple[str, ...]:
        """The field with each picture's folder, unless the ids do not have those folders."""
        for name in (name for name in free if plain(name) in _FOLDERS):
            paths = {
                f"{r.fields.get(name)}/{r.fields.get(id_field)}" for r in self._reading.records
            }
            is_path = any(map(has_suffix, self._values(name)))
            if not is_path and self._hits(paths) >= max(1, self._hits(self._texts(id_field))):
                return (name,)
        return ()

    def _values(self, name: str) -> Iterator[Any]:
        values = (record.fields.get(name) for record in self._reading.records)
        return (value for value in values if value is not None and value != "")

    def _texts(self, name: str) -> set[str]:
        return set(self._reading.texts(name))

    def _hits(self, names: Iterable[str]) -> int:
        """How many different ids the names find."""
        return len({ids[0] for ids in map(self._matcher.fitting, names) if len(ids) == 1})

    def _listed(self) -> str:
        nested = _nested_paths(self._reading.records[0].fields, _LISTED_LEVELS)
        return listed([f"`{name[:60]}`" for name in chain(self._key_sets, nested)], most=40)

    def _unclear(self, what: str, option: str) -> InputError:
        return InputError(
            f"{self._reading.path}: read as {self._reading.layout}, it has the fields "
            f"{self._listed()}, and it is not clear which {what}. Give {option} as --fields for "
            "`extract` or `predict`, and --data.fields for `fit`."
        )


def _nested_paths(fields: Object, levels: int) -> Iterator[str]:
    """Those of the fields within objects and lists, as the `fields` option takes them."""
    for name, value in fields.items():
        if levels and isinstance(inner := value[0] if is_objects(value) else value, dict):
            yield from (f"{name}.{path}" for path in (*inner, *_nested_paths(inner, levels - 1)))
