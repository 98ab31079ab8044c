"""YouCook2-BB."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.samples import Sample
from cvae_grounding.data.base import GroundingDataModule
from cvae_grounding.data.formats import youcook2
from cvae_grounding.data.vocabulary import Vocabulary
from cvae_grounding.metrics.youcook2 import YouCook2Scorer
from cvae_grounding.metrics.youcook2_files import read_classes

_SPARE_FRAMES = 1  # extractors differ on whether both ends of a segment have a frame
_SPARE_SECONDS = 0.1


class YouCook2DataModule(GroundingDataModule):
    """YouCook2-BB in NAFAE's layout, with a feature store. docs/youcook2.md lists the files.

    Args:
        root: NAFAE's checkout, its `data` folder, or `data/YouCookII`.
        eval_batch_size: Segments for each process in validation and testing, which take all frames.
        train_frames: Train on this many random frames of each segment; null takes all.
    """

    def __init__(
        self,
        root: str | Path,
        eval_batch_size: int = 4,
        train_frames: int | None = 5,
        **kwargs: Any,
    ) -> None:
        super().__init__(root, eval_batch_size=eval_batch_size, train_frames=train_frames, **kwargs)

    @property
    def folder(self) -> Path:
        """The dataset's own folder."""
        nested = (self.root / "data" / "YouCookII", self.root / "YouCookII")
        return next(filter(Path.is_dir, nested), self.root)

    def read_split(self, split: str) -> list[Sample]:
        if split == "val" and not (self.folder / "split" / "val_list.txt").exists():
            return []
        return youcook2.read_split(self.folder, split)

    def build_vocabulary(self) -> Vocabulary:
        # Each split's entity pickle fixes which words it grounds, so the lemmas of all splits are
        # needed.
        lemmas: dict[str, str] = {}
        for split in ("test", "val", "train"):
            lemmas |= youcook2.read_lemmas(self.folder, split)
        classes = read_classes(self.folder)
        return Vocabulary.from_samples(self.samples("train"), classes, self.min_count, lemmas)

    def scorer(self, split: str) -> YouCook2Scorer:
        return YouCook2Scorer.from_root(self.folder, split, self.samples(split))

    @property
    def store_path(self) -> Path:
        in_root = super().store_path
        return in_root if self.features or in_root.exists() else self.folder / in_root.name

    def _is_cut_short(self, sample_id: str) -> bool:
        """Whether the video ends before the segment does, with a frame a second until then."""
        timing, position = self.source.timing(sample_id), self.source.read(sample_id).position
        if timing is None or position is None or position[3] < 1:
            return False
        return bool(np.allclose(np.diff(timing.seconds), 1, atol=_SPARE_SECONDS))

    def _check(self, samples: Sequence[Sample]) -> None:
        """Frame f is scored against the true box of second f, so the frame rate must be 1."""
        super()._check(samples)
        odd = []
        for sample in samples:
            start, end = sample.span or (0, 0)
            frames = self.source.frame_count(sample.id)
            if sample.span and abs(frames - (end - start)) > _SPARE_FRAMES:
                if frames < end - start and self._is_cut_short(sample.id):
                    continue
                odd.append(f"{sample.id} lasts {end - start:g} s but has {frames} frames")
        if odd:
            raise InputError(
                f"{self.source.path}: {len(odd):,} of {len(samples):,} segments do not have one "
                f"frame a second, so their scores would be wrong: {odd[0]}. Extract them with "
                "--frames youcook2."
            )
