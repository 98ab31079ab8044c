"""From features and tokens to padded tensors."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from cvae_grounding.core.batch import END, NO_CLASS, Captions, Visual
from cvae_grounding.core.layout import FeatureLayout
from cvae_grounding.data.vocabulary import Vocabulary
from cvae_grounding.features.sample import Features


def collate_features(samples: Sequence[Features], layout: FeatureLayout) -> Visual:
    """Pad the parts that `layout` names, keeping their stored types."""
    frames = [np.zeros(len(s.boxes), np.int64) if s.frames is None else s.frames for s in samples]
    visual = Visual(
        regions=_pad([sample.regions for sample in samples]),
        mask=_mask([len(sample.regions) for sample in samples]),
        boxes=_pad([sample.boxes for sample in samples]).float(),
        sizes=torch.tensor([sample.size for sample in samples], dtype=torch.float32),
        frames=_pad(frames).long(),
        frame_counts=torch.tensor([sample.frame_count for sample in samples]),
    )
    if layout.global_width:
        visual = visual._replace(global_feature=_pad([s.global_feature for s in samples]))
    if layout.grid_width:
        # A segment too short to own a frame feature attends to one row of zeros.
        blank = np.zeros((1, layout.grid_width), np.float16)
        grids = [blank if s.grid is None or not len(s.grid) else s.grid for s in samples]
        visual = visual._replace(grid=_pad(grids), grid_mask=_mask([len(grid) for grid in grids]))
    if layout.positions:
        visual = visual._replace(positions=_pad([s.position for s in samples]).float())
    if layout.appearance_width:
        visual = visual._replace(
            appearance=_pad([sample.appearance for sample in samples]),
            global_appearance=_pad([sample.global_appearance for sample in samples]),
        )
    return visual


def collate_captions(
    captions: Sequence[Sequence[Sequence[str]]],
    vocabulary: Vocabulary,
    max_length: int | None = None,
) -> Captions:
    """Encode each caption of each picture, cut to `max_length` words and followed by END."""
    cut = [[tokens[:max_length] for tokens in picture] for picture in captions]
    longest = max((len(tokens) for picture in cut for tokens in picture), default=0)
    shape = (len(cut), max(1, *map(len, cut)), longest + 1)
    words, classes = np.full(shape, END), np.full(shape, NO_CLASS)
    lengths = np.zeros(shape[:2], np.int64)
    for b, picture in enumerate(cut):
        for n, tokens in enumerate(picture):
            words[b, n, : len(tokens)] = vocabulary.encode(tokens)
            classes[b, n, : len(tokens)] = vocabulary.classes_of(tokens)
            lengths[b, n] = len(tokens) + 1
    return Captions.of(*map(torch.from_numpy, (words, classes, lengths)))


def _pad(rows: Sequence[np.ndarray | None]) -> Tensor:
    arrays = [np.asarray(row) for row in rows]
    shape = (len(arrays), max(map(len, arrays)), *arrays[0].shape[1:])
    padded = np.empty(shape, np.result_type(*{array.dtype for array in arrays}))
    for target, array in zip(padded, arrays, strict=True):
        target[: len(array)] = array
        target[len(array) :] = 0
    return torch.from_numpy(padded)


def _mask(counts: list[int]) -> Tensor:
    return torch.arange(max(counts)) < torch.tensor(counts)[:, None]
