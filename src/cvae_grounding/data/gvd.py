"""What the data modules of GVD's two datasets share."""

import logging
from abc import abstractmethod
from collections.abc import Container, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import numpy as np

from cvae_grounding.core.errors import InputError, listed
from cvae_grounding.core.io.files import expecting, read_json
from cvae_grounding.data.base import GroundingDataModule
from cvae_grounding.data.classes import VECTORS_REMEDY
from cvae_grounding.data.formats.flickr30k import read_split_ids
from cvae_grounding.data.vocabulary import END_WORD, Vocabulary
from cvae_grounding.features.gvd.download import Download
from cvae_grounding.features.gvd.source import GvdFeatures
from cvae_grounding.features.source import FeatureSource

log = logging.getLogger(__name__)


class GvdDataModule(GroundingDataModule):
    """Reads a feature store and GVD's dictionary where they exist, and else the original files."""

    folder_name: ClassVar[str]
    tools_folder: ClassVar[str]

    @abstractmethod
    def read_classes(self) -> Sequence[str]:
        """The classes of the annotations, for when there is no dictionary."""

    @abstractmethod
    def open_original_features(self) -> GvdFeatures:
        """The download's own feature files, even if there is a store."""

    @cached_property
    def download(self) -> Download:
        return Download(self.root, self.folder_name, self.tools_folder)

    @property
    def lemmas(self) -> Mapping[str, str] | None:
        return self.download.dictionary.lemmas if self.download.dictionary else None

    @property
    def store_path(self) -> Path:
        in_root = super().store_path
        if self.features:
            return in_root
        usual = [folder / in_root.name for folder in self.download.folders]
        return next(filter(Path.exists, [in_root, *usual]), usual[0])

    def open_features(self) -> FeatureSource:
        if self.features or self.store_path.exists():
            return super().open_features()
        return self.open_original_features()

    def build_vocabulary(self) -> Vocabulary:
        if (dictionary := self.download.dictionary) is None:
            return super().build_vocabulary()
        return Vocabulary((END_WORD, *dictionary.words), dictionary.classes, dictionary.lemmas)

    def _rows_for_unmatched(self, names: Sequence[str]) -> dict[str, np.ndarray]:
        """The paper's recipe starts every class from a row of the detector's."""
        rows = super()._rows_for_unmatched(names)
        if self.word_vectors is None and (lacking := [n for n in names if n not in rows]):
            raise InputError(
                f"{self.source.path}: its detector lacks the names of {len(lacking):,} classes "
                f"({listed(lacking, 5)}), which would start from zeros. {VECTORS_REMEDY}"
            )
        return rows

    def _split_ids(self, file_name: str, split: str, optional: bool) -> list[str]:
        path = self.download.require(file_name, "It comes with GVD's checkout; copy it there.")
        with expecting(path, "a file of ids by split"):
            if optional and split not in read_json(path):
                return []
        return read_split_ids(path, split)

    def _annotated_ids(self, split: str, ids: Sequence[str], known: Container[str]) -> list[str]:
        """The benchmarks score only those ids of a split that their annotations cover."""
        if unknown := [name for name in ids if name not in known]:
            log.warning(
                f"{self.root}: {len(unknown)} of the {len(ids)} ids in the {split} split, such as "
                f"{unknown[0]!r}, have no annotations. They are left out."
            )
        return [name for name in ids if name in known]
