"""Which of a file's fields has which meaning."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from cvae_grounding.core.errors import InputError, listed
from cvae_grounding.core.limits import MAX_FIELDS
from cvae_grounding.data.formats.own import names as known
from cvae_grounding.data.formats.own.ids import IdMatcher, has_suffix
from cvae_grounding.data.formats.own.names import FieldNames, caption_rank, picture_rank, plain
from cvae_grounding.data.formats.own.phrases import holds_phrases
from cvae_grounding.data.formats.own.records import Reading

# A field that finds fewer pictures than this share of another's has found them by chance.
_BY_CHANCE = 0.1
_OPTION = "--fields for `extract` or `predict`, and --data.fields for `fit`"


@dataclass(frozen=True)
class Fields:
    """The file's names for each meaning. Several are all read for `caption` and `flag`. For any
    other meaning they are different records' names for the same thing.

    Attributes:
        folder: A field that goes before the `id`, to make a path.
    """

    used: dict[str, tuple[str, ...]]
    ignored: tuple[str, ...]
    folder: str | None = None


def choose_fields(
    reading: Reading, names: FieldNames, matcher: IdMatcher, needs_captions: bool
) -> Fields:
    """The user's word counts first, then the layout's, and then the fields' names and values."""
    return _Chooser(reading, matcher).choose(names, needs_captions)


class _Chooser:
    def __init__(self, reading: Reading, matcher: IdMatcher) -> None:
        self._reading, self._matcher = reading, matcher
        shapes = dict.fromkeys(tuple(record.fields) for record in reading.records)
        self._shapes: dict[str, set[int]] = {}  # by field, the kinds of record that have it
        for number, shape in enumerate(shapes):
            for name in shape:
                self._shapes.setdefault(name, set()).add(number)
        if len(self._shapes) > MAX_FIELDS:
            raise InputError(
                f"{reading.path}: has {len(self._shapes):,} different fields; the limit is "
                f"{MAX_FIELDS:,}. Check that it is the right file."
            )

    def choose(self, names: FieldNames, needs_captions: bool) -> Fields:
        named = {meaning: self._spelt(given) for meaning, given in names.named.items()}
        used = self._reading.presets | named
        free = [name for name in self._shapes if not any(name in own for own in named.values())]
        for meaning, choices in known.OTHERS.items():
            ranked = [name for choice in choices for name in free if plain(name) == choice]
            if meaning == "phrases":
                ranked = [name for name in ranked if self._any(name, holds_phrases)]
            used.setdefault(meaning, self._alternatives([name] for name in ranked))
        used["flag"] = tuple(name for name in free if plain(name) in known.FLAGS)
        used.setdefault("caption", self._captions(free))
        used |= self._times(free, used)
        folder = None
        if "id" not in used:
            taken = {name for meaning, own in used.items() if meaning != "coco_id" for name in own}
            used["id"] = self._pictures([name for name in free if name not in taken])
            folder = self._folder(used["id"], free)
        for meaning, what in (("id", "names the picture or video"), ("caption", "is the caption")):
            if not used[meaning] and (needs_captions or meaning == "id"):
                raise self._cannot_tell(what, f"{meaning}=FIELD")
        taken = {name for own in used.values() for name in own}
        ignored = tuple(name for name in self._shapes if name not in taken and name != folder)
        return Fields({meaning: own for meaning, own in used.items() if own}, ignored, folder)

    def _spelt(self, given: Sequence[str]) -> tuple[str, ...]:
        """The file's spelling of the names that the user gave."""
        spelt = []
        for name in given:
            found = [own for own in self._shapes if known.is_spelling(own, name)]
            if not found:
                raise InputError(
                    f"{self._reading.path}: has no field {name!r}. Name one of {self._found()}."
                )
            spelt += [name] if name in found else found
        return tuple(dict.fromkeys(spelt))

    def _alternatives(self, ranked: Iterable[Sequence[str]]) -> tuple[str, ...]:
        """The first group of fields, and each later one that no record has beside those."""
        chosen: list[str] = []
        covered: set[int] = set()
        for group in ranked:
            shapes = set().union(*(self._shapes[name] for name in group))
            if covered.isdisjoint(shapes):
                chosen += group
                covered |= shapes
        return tuple(chosen)

    def _captions(self, free: Sequence[str]) -> tuple[str, ...]:
        """The likeliest name with all its numbered forms. One that holds no letter comes last."""
        ranks = sorted({rank for name in free if (rank := caption_rank(name)) is not None})
        groups = [[name for name in free if caption_rank(name) == rank] for rank in ranks]
        groups.sort(key=lambda group: not any(self._any(name, _is_text) for name in group))
        return self._alternatives(groups)

    def _times(
        self, free: Sequence[str], fixed: dict[str, tuple[str, ...]]
    ) -> dict[str, tuple[str, ...]]:
        times = {}
        for meaning in ("start", "end"):
            found = [name for name in free if known.time_meaning(name) == meaning]
            found.sort(key=lambda name: known.seconds_per_unit(name) is None)
            times[meaning] = fixed.get(meaning, self._alternatives([name] for name in found))
        start, end = times.values()
        if start and not end and "end" not in fixed:
            times["length"] = tuple(name for name in free if plain(name).startswith("duration"))[:1]
        if bool(start) != bool(end or times.get("length")):
            has, lacks = ("start", "end") if start else ("end", "start")
            if has not in plain(times[has][0]) or lacks in fixed:  # such as a bus `stop`
                return dict.fromkeys(times, ())
            raise self._cannot_tell(f"goes with `{times[has][0]}`", f"{lacks}=FIELD")
        for name in (name for own in times.values() for name in own):
            if known.seconds_per_unit(name) is None:
                raise InputError(
                    f"{self._reading.path}: `{name}` counts frames. Give times in seconds: divide "
                    "by the video's frame rate."
                )
        return times

    def _pictures(self, free: Sequence[str]) -> tuple[str, ...]:
        """Of the fields that might name the picture, the likeliest that finds any."""
        ranks = {name: rank for name in free if (rank := picture_rank(name)) is not None}
        unnamed = [name for name in free if name not in ranks and self._has_suffix(name)]
        candidates = [*sorted(ranks, key=ranks.__getitem__), *unnamed]
        # A number in such a field may only count the rows, so it must match digit for digit.
        counters = {
            name
            for name, rank in ranks.items()
            if rank >= known.FIRST_ID_RANK and not self._any(name, _is_not_number)
        }
        if len(candidates) > 1 and self._matcher.ids:
            candidates = self._by_evidence(candidates, counters)
        chosen = self._alternatives([name] for name in candidates)
        if chosen and chosen[0] in counters and not self._exact_hits(chosen[0]):
            rivals = (name for name in free if name not in candidates and self._exact_hits(name))
            if (rival := next(rivals, None)) is not None:
                what = f"names the picture or video, `{chosen[0]}` or `{rival}`"
                raise self._cannot_tell(what, "id=FIELD")
        return chosen

    def _by_evidence(self, candidates: Sequence[str], counters: set[str]) -> list[str]:
        hits = {
            name: self._exact_hits(name) if name in counters else self._hits(self._names(name))
            for name in candidates
        }
        likeliest = candidates[0]
        if likeliest in counters:  # such as `image_id`, from which a spreadsheet drops zeros
            hits[likeliest] = self._hits(self._names(likeliest))
        least = max(1, _BY_CHANCE * max(hits.values()))
        finders = sorted((n for n in candidates if hits[n] >= least), key=counters.__contains__)
        # Of a file's name and its path, the one that tells more pictures apart.
        paths = [n for n in finders if picture_rank(n) is not None and self._has_suffix(n)]
        if paths and paths[0] == finders[0]:
            finders.insert(0, max(paths, key=lambda name: len(self._names(name))))
        if finders and finders[0] in counters and plain(finders[0]) == "id":
            # It may well number the rows, and the files that another field names are just absent.
            for name in filter(self._has_suffix, candidates):
                raise self._cannot_tell(f"names the picture or video, `{name}` or `id`", "id=FIELD")
        if finders and not hits[likeliest] and self._has_suffix(likeliest):
            kind = f"`{likeliest}` names none of the pictures or videos, so the id is"
            self._reading.notices.add(kind, f"`{finders[0]}`")
        return list(dict.fromkeys([*finders, *candidates]))

    def _folder(self, pictures: Sequence[str], free: Sequence[str]) -> str | None:
        """The field with each picture's folder, unless the ids do not have those folders."""
        for name in free if pictures else ():
            if plain(name) in known.FOLDERS and name not in pictures and not self._has_suffix(name):
                paths = {
                    f"{record.fields.get(name)}/{record.fields.get(pictures[0])}"
                    for record in self._reading.records
                }
                if self._hits(paths) >= max(1, self._hits(self._names(pictures[0]))):
                    return name
        return None

    def _values(self, name: str) -> Iterator[Any]:
        values = (record.fields.get(name) for record in self._reading.records)
        return (value for value in values if value is not None and value != "")

    def _any(self, name: str, test: Callable[[Any], bool]) -> bool:
        return any(map(test, self._values(name)))

    def _has_suffix(self, name: str) -> bool:
        first = next(self._values(name), None)
        return isinstance(first, str) and has_suffix(first.strip())

    def _names(self, name: str) -> set[str]:
        return {str(v).strip() for v in self._values(name) if isinstance(v, str | int | float)}

    def _hits(self, names: Iterable[str]) -> int:
        """How many different ids the names find."""
        return len({ids[0] for ids in map(self._matcher.fitting, names) if len(ids) == 1})

    def _exact_hits(self, name: str) -> int:
        return len(set(map(self._matcher.exact, self._names(name))) - {None})

    def _found(self) -> str:
        return listed([f"`{name[:60]}`" for name in self._shapes], most=40)

    def _cannot_tell(self, what: str, option: str) -> InputError:
        return InputError(
            f"{self._reading.path}: read as {self._reading.layout}, it has the fields "
            f"{self._found()}, and it is not clear which {what}. Give {option} as {_OPTION}."
        )


def _is_text(value: Any) -> bool:
    return isinstance(value, list) or (isinstance(value, str) and any(map(str.isalpha, value)))


def _is_not_number(value: Any) -> bool:
    if isinstance(value, str):
        return re.fullmatch(r"\s*\d+(?:\.0)?\s*", value) is None
    return not isinstance(value, int | float)
