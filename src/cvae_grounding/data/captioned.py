"""A user's own pictures or videos, with their captions."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pytorch_lightning.utilities import rank_zero_only

from cvae_grounding.core.errors import InputError, listed
from cvae_grounding.core.io.folders import find_files
from cvae_grounding.core.io.media import is_video
from cvae_grounding.core.samples import Instances, Sample
from cvae_grounding.core.segments import video_of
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
from cvae_grounding.data.formats.own.layouts.folder import (
    DATA_SUFFIXES,
    SIDECAR_SUFFIXES,
    TEXT_SUFFIXES,
)
from cvae_grounding.data.formats.own.layouts.metadata import METADATA_NAMES
from cvae_grounding.data.formats.own.layouts.subtitles import SUBTITLE_SUFFIXES
from cvae_grounding.data.formats.own.layouts.transcripts import video_named
from cvae_grounding.data.formats.own.samples import CaptionsFile, read_captions
from cvae_grounding.data.formats.own.summary import report_captions
from cvae_grounding.data.timed_boxes import on_extracted_frames
from cvae_grounding.data.true_boxes import TrueBoxes, read_true_boxes
from cvae_grounding.data.vocabulary import Vocabulary
from cvae_grounding.text.tokens import plain_name

_CAPTIONS = [
    f"captions.{kind}" for kind in ("jsonl", "csv", "tsv", "json", "txt", "vtt", "srt", "ass")
]
_PICTURES = ("photos", "pictures", "images")
_SIDECAR_FOLDERS = ("captions", *_PICTURES, "videos", "subtitles", "transcripts")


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
        boxes: True boxes, as a COCO file or a YOLO folder. Those of training pictures teach q, and
            the others are scored. With these, there need be no captions. The path may also be
            within the working folder.
    """

    def __init__(
        self,
        root: str | Path,
        captions: str | Path | None = None,
        classes: str | Path | None = None,
        pictures: str | Path | None = None,
        fields: str | None = None,
        boxes: str | Path | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(root, **kwargs)
        self.captions = captions
        self.classes = classes
        self.pictures = pictures
        self.fields = fields
        # Labels often lie where the user works, and not with the pictures.
        here = None if boxes is None else Path(boxes).expanduser().absolute()
        self.boxes = here if here and here.exists() else boxes

    def setup(self, stage: str) -> None:
        if (
            stage == "fit"
            and self._boxes
            and not any(map(self._boxes.caption, self.boxed("train")))
        ):
            raise InputError(
                f"{self._boxes.path}: has no box on a training picture, and those of val and test "
                "are only scored. Label some training pictures, or leave out --data.boxes."
            )
        super().setup(stage)
        if stage == "fit" and self._file:
            self._require_language()

    @property
    def boxed_classes(self) -> Sequence[str]:
        return self._boxes.classes if self._boxes else ()

    def boxed(self, split: str) -> Mapping[str, Instances]:
        if self._boxes is None:
            return {}
        pictures, splits = self._boxes.pictures, self._box_splits
        return {name: pictures[name] for name in splits if split in ("all", splits[name])}

    def read_split(self, split: str) -> list[Sample]:
        if split not in ("train", "val", "test", "all"):
            raise InputError(f"data: there is no split {split!r}. Choose train, val, test or all.")
        samples = {}
        if file := self._file:
            samples = {s.id: s for s in file.samples if split in ("all", file.splits_in_use[s.id])}
            if self.source.layout.video:
                return on_extracted_frames([*samples.values()], self.source, self._path)
        for name in self.boxed(split):
            assert self._boxes is not None
            if not samples.setdefault(name, Sample(name, ())).sentences and split == "train":
                samples[name] = replace(samples[name], sentences=self._boxes.caption(name))
        return list(samples.values())

    def build_vocabulary(self) -> Vocabulary:
        if self._file:
            return super().build_vocabulary()
        return Vocabulary.from_samples(self.samples("train"), self.read_classes(), min_count=1)

    def read_classes(self) -> Sequence[str]:
        if self._file is None:
            return list(map(plain_name, self.boxed_classes))
        if self.classes is None:
            return choose_classes(
                self.samples("train"), self.source.classifier(), self._path, self.language
            )
        classes = read_classes(self.root / self.classes)
        if next(mentioned(classes, self._file.samples, self._lemmas), None) is None:
            raise InputError(
                f"{self.root / self.classes}: none of its classes occurs in {self._path}. "
                "Write one a line."
            )
        return classes

    def named_classes(self) -> Sequence[str] | None:
        return None if self.classes is None else read_classes(self.root / self.classes)

    def result_ids(self) -> Mapping[str, int | str]:
        return self._file.coco_ids if self._file else {}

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
    def _boxes(self) -> TrueBoxes | None:
        return None if self.boxes is None else read_true_boxes(self.root / self.boxes, self.source)

    @cached_property
    def _box_splits(self) -> dict[str, str]:
        assert self._boxes is not None
        splits = self._boxes.splits_beside(self._file, self.source.ids)
        rank_zero_only(self._boxes.report)(splits)
        return splits

    @cached_property
    def _found(self) -> list[Path]:
        """What may be the captions."""
        if self.captions is not None:
            return [self.root / self.captions]
        found = sorted(path for path in self.root.glob("*") if path.name.lower() in _CAPTIONS)
        # `test` may have written its own captions.json here, beside its scores.
        results = "captions.json" if (self.root / "metrics.json").exists() else None
        return [path for path in found if path.name != results] or self._sidecars() or found

    @cached_property
    def _path(self) -> Path:
        if len(found := self._found) == 1:
            return found[0]
        cause = f"both {found[0].name} and {found[1].name}" if found else f"no {listed(_CAPTIONS)}"
        raise InputError(
            f"{self.root}: has {cause}. Name the captions with --data.captions: a file, "
            "or a folder with a folder of pictures for each class."
        )

    def _sidecars(self) -> list[Path]:
        """The first place that has a file of captions for each picture or video, or metadata."""
        matcher = IdMatcher(map(video_of, self.source.ids))

        def is_sidecar(path: Path, folder: Path) -> bool:
            kind, stem = path.suffix.lower(), path.relative_to(folder).with_suffix("").as_posix()
            if kind in TEXT_SUFFIXES:
                return folder != self.root or bool(matcher.exact(stem))
            is_data = kind in DATA_SUFFIXES and self.source.layout.video
            return kind in SUBTITLE_SUFFIXES or (is_data and bool(video_named(stem, matcher, path)))

        for folder in filter(Path.is_dir, (self.root / name for name in (*_SIDECAR_FOLDERS, ""))):
            is_root = folder == self.root
            files = folder.glob("*") if is_root else find_files(folder, SIDECAR_SUFFIXES).values()
            if any(is_sidecar(path, folder) for path in files) and not self._holds_boxes(folder):
                return [folder]
        data = find_files(self.root, DATA_SUFFIXES).values() if self.boxes is None else ()
        folders = [path.parent for path in data if path.name.lower() in METADATA_NAMES]
        return [Path(os.path.commonpath(folders))] if folders else []

    def _holds_boxes(self, folder: Path) -> bool:
        """YOLO's labels may be text files beside the pictures too."""
        return self._boxes is not None and folder.resolve().is_relative_to(
            self._boxes.path.resolve()
        )

    @cached_property
    def _file(self) -> CaptionsFile | None:
        if self.boxes is not None and not self._found:
            return None
        ids, video = self.source.ids, self.source.layout.video
        file = read_captions(self._path, ids, video, self.fields)
        rank_zero_only(report_captions)(file)
        require_same_folders(file.source, self.source.origin.file, file.row_ids)
        for row, sample_id in zip(file.source.rows, file.row_ids, strict=True):
            if row.span is not None and sample_id in ids:
                require_same_times(self.source, sample_id, row.span, row.record.where)
        file.source.rows.clear()  # training needs only the samples
        return file

    @cached_property
    def _album(self) -> Album:
        usual = ("videos", *_PICTURES) if self.source.layout.video else _PICTURES
        folders = (self.root / name for name in ([self.pictures] if self.pictures else usual))
        return Album(next(filter(Path.is_dir, folders), self.root))
