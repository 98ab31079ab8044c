"""Finding the files of a GVD download, and reading its dictionary and its detector's weights."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.files import expecting, read_json, read_lines
from cvae_grounding.core.io.pickles import read_pickle
from cvae_grounding.features.sample import BACKGROUND, Classifier


@dataclass(frozen=True)
class Dictionary:
    """A download's words, classes and samples, each in the order that its other files rely on.

    Attributes:
        words: The words with ids 1, 2 and so on. The last is `UNK`.
        classes: The class names, by index.
        lemmas: Each word's CoreNLP lemma.
        ids: The sample in each row of the proposal file.
    """

    words: tuple[str, ...]
    classes: tuple[str, ...]
    lemmas: Mapping[str, str]
    ids: tuple[str, ...]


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
        if (path := self.find(self.dictionary_name)) is None:
            return None
        content = read_json(path)
        with expecting(path, "a GVD dictionary"):
            by_id, indices = content["ix_to_word"], content["wtod"]
            words = tuple(by_id[str(index + 1)] for index in range(len(by_id)))
            if words[-1] != "UNK":
                raise ValueError(f"its last word is {words[-1]!r}, not 'UNK'")
            samples = content["videos"] if "videos" in content else content["images"]
            classes, ids = sorted(indices, key=indices.get), [str(s["id"]) for s in samples]
            return Dictionary(words, tuple(classes), dict(content["wtol"]), tuple(ids))

    def classifier(self, region_width: int) -> Classifier | None:
        """The detector's fc7 and its layer for Visual Genome's classes, if they are there."""
        if (folder := self.find("detectron_weights")) is None or not any(folder.glob("*.pkl")):
            return None
        names_path = self.require("vg_object_vocab.txt", "Copy it from GVD's `data` folder.")
        names = (BACKGROUND, *read_lines(names_path))

        def read(name: str, *shape: int | None) -> np.ndarray:
            path = folder / f"{name}.pkl"
            with expecting(path, "an array of the detector's weights"):
                array = np.asarray(read_pickle(path), np.float32)
                wanted = tuple(len(array) if length is None else length for length in shape)
                if not np.isfinite(array).all():
                    raise ValueError("it holds NaN or infinity")
            if array.shape != wanted:
                raise InputError(
                    f"{path}: has shape {array.shape}, where the features and {names_path} call "
                    f"for {wanted}. Take all of them from one download."
                )
            return array

        fc7 = read("fc7_w", None, region_width)
        weight, bias = read("cls_score_w", len(names), len(fc7)), read("cls_score_b", len(names))
        return Classifier(names, weight, bias, (fc7, read("fc7_b", len(fc7))))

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
