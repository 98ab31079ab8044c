"""Names for the files that are written for samples."""

import re
from collections import Counter

from cvae_grounding.data.formats.own.ids import without_suffix

_LONGEST_STEM = 50


class Stems:
    """Plain names, of which no two are the same in any case."""

    def __init__(self) -> None:
        self._uses: Counter[str] = Counter()
        self._taken: set[str] = set()

    def take(self, sample_id: str, ending: str = "") -> str:
        """A name that is asked for again gets `-2`, `-3` and so on."""
        stem = re.sub(r"[^\w-]+", "_", without_suffix(sample_id))[-_LONGEST_STEM:] + ending
        while True:
            self._uses[stem.casefold()] += 1
            number = self._uses[stem.casefold()]
            name = stem if number == 1 else f"{stem}-{number}"
            if name.casefold() not in self._taken:
                self._taken.add(name.casefold())
                return name
