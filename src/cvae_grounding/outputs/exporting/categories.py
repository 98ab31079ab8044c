"""Which category a phrase belongs to, and the file that limits and maps them."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.files import expecting, read_json, read_text, read_yaml
from cvae_grounding.core.samples import Sentence
from cvae_grounding.text.compounds import endings, name_of
from cvae_grounding.text.kinds import BROADER
from cvae_grounding.text.tagging import lemma_alone
from cvae_grounding.text.tokens import tokenize

Given: TypeAlias = "str | Path | Mapping[str, Iterable[str]] | Iterable[str] | None"
"""A file; or for each category the words that mean it; or only the categories."""

_ARROW = re.compile("->|=>|→")
_SEPARATOR = re.compile("[,;\t]")
_EXAMPLE = "Write one category a line, alone or before its words, as in `person: man, woman`."


class _Entry(NamedTuple):
    where: str
    name: str
    words: list[str]
    id: int | None = None
    supercategory: str | None = None


class Categories:
    """Without any that are given, each thing's name is a category.

    Attributes:
        ids: The COCO id of each that is given, in their order.
        supercategories: Those that a COCO file gives them.
    """

    def __init__(self, given: Given = None) -> None:
        self.ids: dict[str, int] = {}
        self.supercategories: dict[str, str] = {}
        self._by_word: dict[str, str] = {}
        if given is None:
            return
        is_file = isinstance(given, str | Path)
        where = Path(given).expanduser() if isinstance(given, str | Path) else "categories"
        entries = list(_read(Path(where)) if is_file else _of_value(given, where))
        if not entries:
            raise InputError(f"{where}: names no category. {_EXAMPLE}")
        for entry in entries:
            self._add(entry)
        for word, name in list(self._by_word.items()):  # "skis" is also found as "a ski"
            *first, last = word.split()
            self._by_word.setdefault(" ".join([*first, lemma_alone(last, "en")]), name)

    def __call__(
        self, sentence: Sentence, position: int, lemma: str, language: str
    ) -> tuple[str, bool]:
        """What the noun at `position` is called, and whether that is a category."""
        name = name_of(sentence, position, lemma) if language == "en" else lemma
        if name is None or not self.ids:
            return name or lemma, name is not None
        words = [*endings(sentence, position, lemma), name]
        if language == "en":  # failing a category of its own, "woman" is a "person"
            words += [BROADER[word] for word in words if word in BROADER]
        for word in words:
            if category := self._by_word.get(_plain(word)):
                return category, True
        return name, False

    def _add(self, entry: _Entry) -> None:
        if not tokenize(entry.name):
            raise InputError(f"{entry.where}: the category {entry.name!r} has no word. {_EXAMPLE}")
        self.ids.setdefault(entry.name, len(self.ids) + 1 if entry.id is None else entry.id)
        if entry.supercategory:
            self.supercategories[entry.name] = entry.supercategory
        for word in filter(None, map(_plain, [entry.name, *entry.words])):
            if (other := self._by_word.setdefault(word, entry.name)) != entry.name:
                raise InputError(
                    f"{entry.where}: {word!r} would be both {other!r} and {entry.name!r}. "
                    f"{_EXAMPLE}"
                )


def yolo_names(names: Any) -> list[str]:
    """The `names` of a `data.yaml`, which are a list or a mapping from their numbers."""
    return [str(names[number]) for number in range(len(names))]


def _plain(text: str) -> str:
    """Case and hyphens do not count, nor the underscores of "traffic_light"."""
    return " ".join(tokenize(re.sub("[_-]", " ", text)))


def _read(path: Path) -> Iterator[_Entry]:
    if path.suffix.lower() == ".json":
        yield from _of_value(read_json(path), path)
        return
    text = read_text(path)
    if path.suffix.lower() in (".yaml", ".yml") and re.search("^names:", text, re.MULTILINE):
        with expecting(path, "a YOLO dataset's data.yaml"):
            yield from _of_value(yolo_names(read_yaml(path)["names"]), path)
        return
    lines = {
        number: line.partition(" #")[0].rstrip()
        for number, line in enumerate(text.split("\n"), 1)
        if line.strip() and not line.lstrip().startswith("#")
    }
    are_numbered = all(re.match(r"\s*\d+[.)]?\s", line) for line in lines.values())
    margins = [len(line) - len(line.lstrip()) for line in lines.values()]
    for (number, written), margin in zip(lines.items(), margins, strict=True):
        where, line = f"{path}, line {number}", written.strip()
        if margin > margins[0] and any(own.endswith(":") for own in lines.values()):
            raise InputError(f"{where}: {line[:60]!r} is indented under another. {_EXAMPLE}")
        if _ARROW.search(line):
            words, name = _ARROW.split(line, 1)
        else:
            name, _, words = line.partition(":")
        if _SEPARATOR.search(name.strip()) or "=" in name.strip()[1:] or line.startswith("- "):
            raise InputError(
                f"{where}: {line[:60]!r} does not say which is the category. {_EXAMPLE}"
            )
        if are_numbered or (name.strip().isdigit() and words):
            raise InputError(f"{where}: {line[:60]!r} begins with a number. {_EXAMPLE}")
        yield _Entry(where, name.strip(), _SEPARATOR.split(words))


def _of_value(value: Any, where: Path | str) -> Iterator[_Entry]:
    """From Python or JSON. A COCO file gives its own categories, with their ids."""
    with expecting(where, 'a list of categories, or a mapping such as {"person": ["man"]}'):
        listed = value.get("categories") if isinstance(value, Mapping) else None
        if isinstance(listed, list) and all(isinstance(entry, Mapping) for entry in listed):
            for entry in listed:
                name, number = str(entry["name"]), int(entry["id"])
                yield _Entry(str(where), name, [], number, entry.get("supercategory"))
            return
        pairs = value.items() if isinstance(value, Mapping) else ((name, ()) for name in value)
        for name, words in pairs:
            if isinstance(words, str) or not all(isinstance(w, str) for w in (name, *words)):
                raise TypeError(f"{name!r} must be text, and its words a list")
            yield _Entry(str(where), name, list(words))
