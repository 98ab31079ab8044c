"""The built-in dataset, which needs no download."""

import json
import logging
import re
from pathlib import Path
from typing import Any

import numpy as np

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.files import read_text, write_text
from cvae_grounding.core.segments import segment_id
from cvae_grounding.data.captioned import CaptionsDataModule
from cvae_grounding.data.scenes import SHAPES, draw_scene
from cvae_grounding.features.store import FeatureStore
from cvae_grounding.features.store_writer import StoreWriter

log = logging.getLogger(__name__)

_PIXELS = "pixels of the demo's shapes"  # the store's provenance
_STAMP = re.compile(r"unfinished|\d+ scenes of \d+ frames")


class DemoDataModule(CaptionsDataModule):
    """Seeded scenes of coloured shapes, drawn into `root` in the format of a user's own data.

    Args:
        root: Where the files are written, unless they are there already.
        frames: 1 for pictures, or more for videos of so many frames.
        scenes: Training scenes. Validation and test each have an eighth as many, with pictures.
    """

    def __init__(
        self, root: str | Path = "data/demo", frames: int = 1, scenes: int = 1600, **kwargs: Any
    ) -> None:
        super().__init__(root, **kwargs)
        self.classes = self.classes or "classes.txt"
        if frames < 1 or scenes < 8:
            raise InputError("data: the demo needs at least 1 frame and 8 scenes. Raise them.")
        self.frames = frames
        self.scenes = scenes

    def prepare_data(self) -> None:
        stamp, settings = self.root / "demo.txt", f"{self.scenes} scenes of {self.frames} frames"
        drawn = read_text(stamp) if stamp.is_file() else ""
        if drawn == settings and self.store_path.is_file():
            return
        if self.store_path.exists() and FeatureStore(self.store_path).layout.provenance != _PIXELS:
            raise InputError(
                f"{self.store_path}: holds other features, which the demo would overwrite. Name an "
                "empty folder with --data.root, and leave out --data.features."
            )
        if not _STAMP.fullmatch(drawn) and any(self.root.glob("*")):
            raise InputError(
                f"{self.root}: holds other files, which the demo might overwrite. Name an empty "
                "folder with --data.root."
            )
        log.info(f"Drawing the demo set in {self.root}")
        write_text(stamp, "unfinished")
        self._draw(settings)
        write_text(stamp, settings)

    def picture(self, sample_id: str, frame: int = 0) -> Path | None:
        path = self._picture_path(sample_id, frame)
        return path if path.is_file() else None

    def _picture_path(self, sample_id: str, frame: int) -> Path:
        name = sample_id if self.frames == 1 else f"{sample_id}-{frame}"
        return self.root / "pictures" / f"{name}.png"

    def _draw(self, settings: str) -> None:
        (self.root / "pictures").mkdir(exist_ok=True)
        rows = []
        with StoreWriter(self.store_path, _PIXELS, job=settings) as store:
            for seed, split in enumerate(("train", "val", "test")):
                generator = np.random.default_rng(seed)
                for number in range(self.scenes if split == "train" else self.scenes // 8):
                    name = f"{split}-{number:04d}"
                    name = name if self.frames == 1 else segment_id(name, 0)
                    scene = draw_scene(generator, self.frames)
                    rows += [{"id": name, "split": split} | row for row in scene.captions]
                    if name not in store.ids:
                        store.add(name, scene.features)
                    for frame, picture in enumerate(scene.frames if split != "train" else ()):
                        picture.save(self._picture_path(name, frame))
        write_text(self.root / "captions.jsonl", "".join(f"{json.dumps(row)}\n" for row in rows))
        write_text(self.root / "classes.txt", "".join(f"{shape}\n" for shape in SHAPES))
