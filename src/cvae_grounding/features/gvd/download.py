"""Finding the files of a GVD download."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from cvae_grounding.core.errors import InputError
from cvae_grounding.features.gvd.dictionary import Dictionary, read_dictionary


@dataclass(frozen=True)
class Download:
    """One dataset's files, which GVD spreads over its checkout.

    Attributes:
        root: The checkout, its `data` folder, the dataset's folder in that, or any one folder
            that holds the files.
        name: The name of the dataset's folder in `data`.
        tools: The folder of the checkout that holds the files for scoring.
    """

    root: Path
    name: str
    tools: str

    @cached_property
    def folder(self) -> Path:
        """The dataset's own folder."""
        nested = (self.root / "data" / self.name, self.root / self.name)
        folder = next((path for path in nested if path.is_dir()), self.root)
        return Path(os.path.normpath(folder))

    @cached_property
    def folders(self) -> list[Path]:
        """`folder`, and one of the same name within or around it.

        GVD's script unpacks some of Flickr30k's files into `flickr30k/flickr30k`, and then fails
        to move them up.
        """
        inner, outer = self.folder / self.name, self.folder.parent
        twins = [inner] if inner.is_dir() else []
        if outer.name == self.folder.name == self.name:
            twins.append(outer)
        return [self.folder, *twins]

    @property
    def dictionary_name(self) -> str:
        return f"dic_{self.name}.json"

    @cached_property
    def dictionary(self) -> Dictionary | None:
        path = self.find(self.dictionary_name)
        return read_dictionary(path) if path else None

    def find(self, name: str) -> Path | None:
        """The file or folder of this name in the first of the usual places that has one."""
        return next(filter(Path.exists, (place / name for place in self._places)), None)

    def require(self, name: str, remedy: str = "Put it in one of them.") -> Path:
        if path := self.find(name):
            return path
        places = ", ".join(map(str, self._places))
        raise InputError(f"{name}: not found. The folders tried are {places}. {remedy}")

    @property
    def _places(self) -> list[Path]:
        places = [*self.folders, Path(os.path.normpath(self.root))]
        places += [folder.parent for folder in self.folders]  # `data`
        places += [folder.parent.parent / self.tools for folder in self.folders]
        return list(dict.fromkeys(places))
