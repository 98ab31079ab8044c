"""Which category a phrase belongs to, and the file that limits and maps them."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.files import expecting, read_json, read_text
from cvae_grounding.core.predictions import GroundedWord
from cvae_grounding.core.samples import Sentence
from cvae_grounding.data.formats.yolo import read_data_yaml
from cvae_grounding.outputs.result import Result
from cvae_grounding.text.compounds import endings, name_of
from cvae_grounding.text.kinds import BROADER
from cvae_grounding.text.tagging import lemma_alone
from cvae_grounding.text.tokens import plain_name

GivenCategories = Mapping[str, Iterable[str]] | Iterable[str] | str | Path | None
"""For each category the words that mean it; or only the categories; or a file of either."""

_ARROW = re.compile("->|=>|→")
_SEPARATOR = re.compile("[,;\t]")
_UNCLEAR_NAME = re.compile(r"[,;\t]|.=|^- ")
_REMEDY = (
    "Write one category a line, not indented and without a number, alone or before its words, as "
    "in `person: man, woman`."
)


class Categories:
    """Maps phrases to categories. If none are given, each thing's name is one.

    Attributes:
        ids: The COCO id of each given category, in their order.
        supercategories: Those that a COCO file gives them.
        names: By each given name or word, as it was written, its category.
    """

    def __init__(self, given: GivenCategories = None) -> None:
        self.ids: dict[str, int] = {}
        self.supercategories: dict[str, str] = {}
        self.names: dict[str, str] = {}
        self._by_word: dict[str, str] = {}
        self.source = given if isinstance(given, str | Path) else "categories"
        if given is None:
            return
        if not isinstance(given, str | Path):
            self._add_all(given)
        elif (path := Path(given).expanduser()).suffix.lower() == ".json":
            self._add_all(read_json(path))
        elif re.search("^names:", read_text(path), re.MULTILINE):
            self._add_all(read_data_yaml(path)["names"])
        else:
            self._add_lines(path, read_text(path))
        if not self.ids:
            raise InputError(f"{self.source}: names no category. {_REMEDY}")
        for word, name in list(self._by_word.items()):  # "skis" is also found as "a ski"
            *first, last = word.split()
            self._by_word.setdefault(" ".join([*first, lemma_alone(last, "en")]), name)

    def __call__(self, result: Result, word: GroundedWord) -> tuple[str, bool]:
        """What the word's thing is called, and whether that is a category."""
        if result.sample.classes:  # its label is a class, and no word to parse
            category = self._by_word.get(plain_name(word.label))
            return category or word.label, category is not None
        sentence, lemma = Sentence(result.tokens, text=result.written), word.label.lower()
        is_english = result.sample.language == "en"
        name = name_of(sentence, word.position, lemma) if is_english else lemma
        if name is None or not self.ids:
            return name or lemma, name is not None
        names = [*endings(sentence, word.position, lemma), name]
        if is_english:  # failing a category of its own, "woman" is a "person"
            names += [BROADER[known] for known in names if known in BROADER]
        category = next(filter(None, map(self._by_word.get, map(plain_name, names))), None)
        return category or name, category is not None

    def _add_lines(self, path: Path, text: str) -> None:
        rows = enumerate((re.sub(r"(^|\s)#.*", "", row).rstrip() for row in text.split("\n")), 1)
        lines = {number: line for number, line in rows if line}
        are_numbered = all(re.match(r"\s*\d+[.)]?\s", line) for line in lines.values())
        has_headings = any(line.endswith(":") for line in lines.values())
        for number, line in lines.items():
            where, (name, _, words) = f"{path}, line {number}", line.strip().partition(":")
            if _ARROW.search(line):
                words, name = map(str.strip, _ARROW.split(line, 1))
            is_numbered = are_numbered or (name.strip().isdigit() and words)
            if is_numbered or _UNCLEAR_NAME.search(name) or (has_headings and line[0].isspace()):
                raise InputError(
                    f"{where}: {line[:60]!r} does not say which is the category. {_REMEDY}"
                )
            self._add(name.strip(), _SEPARATOR.split(words), where)

    def _add_all(self, value: Any) -> None:
        """From Python or JSON: a list, a mapping, or a COCO dataset, whose ids are kept."""
        with expecting(self.source, 'a list of categories, or a mapping as {"person": ["man"]}'):
            coco = value.get("categories") if isinstance(value, Mapping) else None
            if isinstance(coco, list) and all(isinstance(entry, Mapping) for entry in coco):
                for entry in coco:
                    self.ids.setdefault(name := str(entry["name"]), int(entry["id"]))
                    self.supercategories[name] = entry.get("supercategory") or name
                value = list(self.ids)
            for name in value:
                words = value[name] if isinstance(value, Mapping) else ()
                if isinstance(words, str) or not all(isinstance(w, str) for w in (name, *words)):
                    raise TypeError(f"{name!r} must be text, and its words a list")
                self._add(name, words, self.source)

    def _add(self, name: str, words: Iterable[str], where: object) -> None:
        if not plain_name(name):
            raise InputError(f"{where}: the category {name!r} has no word. {_REMEDY}")
        self.ids.setdefault(name, len(self.ids) + 1)
        for written in filter(plain_name, map(str.strip, [name, *words])):
            if (word := plain_name(written)) not in self._by_word:
                self.names[written] = name
            if (other := self._by_word.setdefault(word, name)) != name:
                raise InputError(
                    f"{where}: {word!r} would be both {other!r} and {name!r}. Keep one."
                )
