"""Flickr30k Entities."""

import logging
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from cvae_grounding.core.io.files import read_lines, require_file
from cvae_grounding.core.samples import Sample
from cvae_grounding.data.formats.flickr30k import read_reference
from cvae_grounding.data.formats.flickr30k_raw import read_release
from cvae_grounding.data.gvd import GvdDataModule
from cvae_grounding.features.gvd.images import ImageFeatures
from cvae_grounding.metrics.caption_files import read_coco_references
from cvae_grounding.metrics.flickr30k import Flickr30kScorer

log = logging.getLogger(__name__)

_REFERENCE = "flickr30k_cleaned_class.json"
_SPLITS = "split_ids_flickr30k_entities.json"


class Flickr30kDataModule(GvdDataModule):
    """Flickr30k Entities, from GVD's annotations or, failing those, the dataset's own release.

    docs/flickr30k.md lists the files.
    """

    folder_name = "flickr30k"
    tools_folder = "tools/coco-caption/annotations"

    def read_split(self, split: str) -> list[Sample]:
        samples = self._annotations[1]
        return [samples[name] for name in self._annotated_ids(split, self._ids(split), samples)]

    def read_classes(self) -> Sequence[str]:
        return self._annotations[0]

    def open_original_features(self) -> ImageFeatures:
        sizes = {name: sample.size for name, sample in self._annotations[1].items() if sample.size}
        return ImageFeatures(self.download, sizes)

    def scorer(self, split: str) -> Flickr30kScorer:
        path = self.download.find("caption_flickr30k.json")
        references = read_coco_references(path) if path else None
        return Flickr30kScorer(self.samples(split), self.lemmas, references)

    def picture(self, sample_id: str, frame: int = 0) -> Path | None:
        find = self.download.find
        return find(f"images/{sample_id}.jpg") or find(f"flickr30k-images/{sample_id}.jpg")

    @cached_property
    def _release(self) -> Path | None:
        """The folder of the dataset's own release, if that is to be read."""
        sentences = None if self.download.find(_REFERENCE) else self.download.find("Sentences")
        return sentences.parent if sentences else None

    @cached_property
    def _annotations(self) -> tuple[tuple[str, ...], dict[str, Sample]]:
        if self._release is None:
            remedy = "Put it in one of them, or else the dataset's `Sentences` and `Annotations`."
            return read_reference(self.download.require(_REFERENCE, remedy))
        log.warning(
            f"{self._release}: without GVD's {_REFERENCE}, the words to ground are chosen by rule. "
            "Scores are approximate, and not comparable with published ones."
        )
        if dictionary := self.download.dictionary:
            return read_release(self._release, dictionary.classes)
        names = self.download.find("flickr30k_class_name.txt")
        return read_release(self._release, read_lines(names) if names else None)

    def _ids(self, split: str) -> list[str]:
        if self._release is None or self.download.find(_SPLITS):
            return self._split_ids(_SPLITS, split, optional=split == "val")
        path = self._release / f"{split}.txt"
        if split == "val" and not path.exists():
            return []
        ids = read_lines(require_file(path, f"Put it there, or GVD's {_SPLITS}."))
        log.warning(f"{path}: this is not the paper's {split} split, which {_SPLITS} holds.")
        return ids
