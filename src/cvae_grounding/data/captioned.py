"""A user's own pictures or videos, with their captions."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from pytorch_lightning.utilities import rank_zero_only

from cvae_grounding.core.errors import InputError, listed
from cvae_grounding.core.io.folders import find_files
from cvae_grounding.core.io.media import is_video
from cvae_grounding.core.samples import Sample
from cvae_grounding.data.base import GroundingDataModule
from cvae_grounding.data.classes import choose_classes, mentioned
from cvae_grounding.data.formats.own.agreement import (
    changed_files,
    require_same_folders,
    require_same_times,
)
from cvae_grounding.data.formats.own.album import Album
from cvae_grounding.data.formats.own.classes import read_classes
from cvae_grounding.data.formats.own.ids import IdMatcher
from cvae_grounding.data.formats.own.layouts.folder import SIDECAR_SUFFIXES
from cvae_grounding.data.formats.own.layouts.subtitles import SUBTITLE_SUFFIXES
from cvae_grounding.data.formats.own.samples import CaptionsFile, read_captions
from cvae_grounding.data.formats.own.summary import report_captions
from cvae_grounding.data.timed_boxes import on_extracted_frames

_CAPTIONS = [f"captions.{kind}" for kind in ("jsonl", "csv", "tsv", "json", "txt", "vtt", "srt")]
_PICTURES = ("photos", "pictures", "images")
_SIDECAR_FOLDERS = ("captions", *_PICTURES, "videos")


class CaptionsDataModule(GroundingDataModule):
    """A feature store and a captions file, as docs/captions.md describes it.

    Besides `train`, `val` and `test` there is the split `all`.

    Args:
        root: The folder that holds them. The other paths are absolute or within it.
        captions: A file of captions, or a folder with one for each picture or video. The default
            is the file named `captions`, and failing that the files beside the pictures.
        classes: The words to ground, one a line. The default is those of the store's classes that
            occur in the training captions, and failing that those captions' frequent nouns.
        pictures: The folder of pictures or videos, for reports. The default is `videos`,
            `photos`, `pictures` or `images`, and failing those `root`.
        fields: Which of the file's fields has which meaning, such as `id=photo,caption=alt_text`.
            The default is to tell them by their names.
    """

    def __init__(
        self,
        root: str | Path,
        captions: str | Path | None = None,
        classes: str | Path | None = None,
        pictures: str | Path | None = None,
        fields: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(root, **kwargs)
        self.captions = captions
        self.classes = classes
        self.pictures = pictures
        self.fields = fields

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if stage == "fit":
            self._require_language()

    def read_split(self, split: str) -> list[Sample]:
        if split not in ("train", "val", "test", "all"):
            raise InputError(f"data: there is no split {split!r}. Choose train, val, test or all.")
        splits = self._file.splits_in_use
        samples = [sample for sample in self._file.samples if split in ("all", splits[sample.id])]
        if self.source.layout.video:
            return on_extracted_frames(samples, self.source, self._path)
        return samples

    def read_classes(self) -> Sequence[str]:
        if self.classes is None:
            return choose_classes(
                self.samples("train"), self.source.classifier(), self._path, self.language
            )
        classes = read_classes(self.root / self.classes)
        if not mentioned(classes, self._file.samples, self._lemmas):
            raise InputError(
                f"{self.root / self.classes}: none of its classes occurs in {self._path}. "
                "Write one a line."
            )
        return classes

    def named_classes(self) -> Sequence[str] | None:
        return None if self.classes is None else read_classes(self.root / self.classes)

    def result_ids(self) -> Mapping[str, int | str]:
        return self._file.coco_ids

    def picture(self, sample_id: str, frame: int = 0) -> Path | None:
        found = self._find(sample_id)
        if isinstance(found, list):
            return found[frame]
        return None if found is None or is_video(found) else found

    def video(self, sample_id: str) -> Path | None:
        found = self._find(sample_id)
        return found if isinstance(found, Path) and is_video(found) else None

    def _find(self, sample_id: str) -> Path | list[Path] | None:
        """None for a file that has changed since extraction, on which the boxes would be off."""
        is_stored_video = self.source.layout.video and sample_id in self.source.ids
        found = self._album.find(
            sample_id, self.source.frame_count(sample_id) if is_stored_video else 1
        )
        if isinstance(found, Path) and changed_files(self.source, {sample_id: found}):
            return None
        return found

    @cached_property
    def _path(self) -> Path:
        if self.captions is not None:
            return self.root / self.captions
        found = sorted(path for path in self.root.glob("*") if path.name.lower() in _CAPTIONS)
        # `test` may have written its own captions.json here, beside its scores.
        results = "captions.json" if (self.root / "metrics.json").exists() else None
        found = [path for path in found if path.name != results] or self._sidecars() or found
        if len(found) == 1:
            return found[0]
        cause = f"both {found[0].name} and {found[1].name}" if found else f"no {listed(_CAPTIONS)}"
        raise InputError(
            f"{self.root}: has {cause}. Name the captions with --data.captions: a file, "
            "or a folder with a folder of pictures for each class."
        )

    def _sidecars(self) -> list[Path]:
        """The first place that has a file of captions for each picture or video."""
        for folder in filter(Path.is_dir, (self.root / name for name in _SIDECAR_FOLDERS)):
            if find_files(folder, SIDECAR_SUFFIXES):
                return [folder]
        matcher = IdMatcher(self.source.ids)
        for path in self.root.glob("*"):
            kind = path.suffix.lower()
            if kind in SUBTITLE_SUFFIXES or (kind in SIDECAR_SUFFIXES and matcher.exact(path.stem)):
                return [self.root]
        return []

    @cached_property
    def _file(self) -> CaptionsFile:
        ids, video = self.source.ids, self.source.layout.video
        file = read_captions(self._path, ids, video, self.fields)
        rank_zero_only(report_captions)(file)
        require_same_folders(file.source, self.source.origin.file, file.row_ids)
        for row, sample_id in zip(file.source.rows, file.row_ids, strict=True):
            if row.span is not None and sample_id in ids:
                require_same_times(self.source, sample_id, row.span, row.record.where)
        return file

    @cached_property
    def _album(self) -> Album:
        usual = ("videos", *_PICTURES) if self.source.layout.video else _PICTURES
        folders = (self.root / name for name in ([self.pictures] if self.pictures else usual))
        return Album(next(filter(Path.is_dir, folders), self.root))
