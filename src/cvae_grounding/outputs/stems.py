"""File names for overlays and exported pictures."""

from collections import Counter

from cvae_grounding.data.formats.own.ids import safe_stem


class Stems:
    """Hands out safe file stems, which differ even on a file system that ignores case."""

    def __init__(self) -> None:
        self._uses: Counter[str] = Counter()
        self._taken: set[str] = set()

    def take(self, sample_id: str, ending: str = "") -> str:
        """A name that is asked for again gets `-2`, `-3` and so on."""
        stem = safe_stem(sample_id) + ending
        while True:
            self._uses[stem.casefold()] += 1
            number = self._uses[stem.casefold()]
            name = stem if number == 1 else f"{stem}-{number}"
            if name.casefold() not in self._taken:
                self._taken.add(name.casefold())
                return name
