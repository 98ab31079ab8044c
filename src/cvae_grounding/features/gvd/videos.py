"""GVD's features of ActivityNet."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from cvae_grounding.core.layout import FeatureLayout
from cvae_grounding.core.segments import split_segment_id, video_of
from cvae_grounding.features.gvd.download import Download
from cvae_grounding.features.gvd.source import GvdFeatures, array_names, open_array
from cvae_grounding.features.sample import Features, require_finite
from cvae_grounding.features.source import reading

FRAMES = 10
FRAME_WIDTH = 720
_STREAMS = ("resnet", "bn")  # appearance, then motion

SegmentTimes = tuple[int, float, float, float]
"""The number of segments in the video; then, in seconds, the start, the end and its duration."""


class VideoFeatures(GvdFeatures):
    """Regions on ten frames, and as the grid the segment's part of its video's frame features.

    Args:
        download: Where the files are.
        timings: Each segment's place in its video, which the feature files do not state.
    """

    regions_name = "fc6_feat_100rois"
    proposals_name = "anet_detection_vg_fc6_feat_100rois.h5"
    counts_name = "dets_num"

    def __init__(self, download: Download, timings: Mapping[str, SegmentTimes]) -> None:
        self._timings = timings
        self._streams_folder = download.require("rgb_motion_1d", self.remedy)
        streams = array_names(self._streams_folder)
        complete = {n for n in timings if all(p.stem in streams for p in self._stream_paths(n))}
        super().__init__(download, complete)
        with reading(self._hdf5_path):
            released = self._shape[2:] == (7,) and self._counts.ndim == 1
            by_frame = self._shape[3:] == (6,) and self._counts.shape[1:] == (FRAMES,)
            if not (released or by_frame) or self._counts.max() > self._shape[-2]:
                raise ValueError(f"`dets_labels` has shape {self._shape}; expected (N, 1000, 7)")
            sizes = self._dataset("hw")
            self._heights_widths = None if sizes is None else sizes[()]
        first = next(iter(self.ids))
        self._stream_widths = [open_array(path, 2).shape[1] for path in self._stream_paths(first)]
        self.layout = FeatureLayout(
            region_width=open_array(self.path / f"{first}.npy", axes=3).shape[-1],
            global_width=sum(self._stream_widths),
            grid_width=sum(self._stream_widths),
            video=True,
            positions=True,
            provenance="GVD's ActivityNet Entities download: ResNeXt-101 Faster R-CNN fc6",
        )

    def read(self, sample_id: str, frames: Sequence[int] | None = None) -> Features:
        row = self._row(sample_id)
        proposals = self._proposals(row)
        if proposals.ndim == 2:
            chosen = np.arange(self._counts[row])
            region_frames = proposals[:, 4].astype(np.int64)
        else:  # the early extraction script gave frames an axis of their own
            chosen = np.flatnonzero(np.arange(proposals.shape[1]) < self._counts[row][:, None])
            region_frames = np.arange(FRAMES).repeat(proposals.shape[1])
            proposals = proposals.reshape(len(region_frames), -1)
        size = self._size(row, proposals[chosen])
        if frames is not None and (wanted := np.isin(region_frames[chosen], frames)).any():
            chosen = chosen[wanted]
        segments, start, end, duration = self._timings[sample_id]
        grid = self._grid(sample_id, start, end, duration)
        position = (split_segment_id(sample_id)[1], segments, start / duration, end / duration)
        features = Features(
            size=size,
            boxes=proposals[chosen, :4],
            regions=self._regions(sample_id, 3, chosen),
            scores=proposals[chosen, -1],
            global_feature=grid.mean(0),
            grid=grid,
            frames=region_frames[chosen],
            frame_count=FRAMES,
            position=np.array(position, np.float32),
        )
        return require_finite(features, self.path, sample_id)

    def frame_count(self, sample_id: str) -> int:
        return FRAMES

    def _stream_paths(self, sample_id: str) -> list[Path]:
        video = video_of(sample_id).removeprefix("v_")
        return [self._streams_folder / f"{video}_{stream}.npy" for stream in _STREAMS]

    def _grid(self, sample_id: str, start: float, end: float, duration: float) -> np.ndarray:
        """A segment too short to span a row takes the one at its start."""
        paths = zip(self._stream_paths(sample_id), self._stream_widths, strict=True)
        streams = [open_array(path, 2, width) for path, width in paths]
        rows = min(map(len, streams))
        first = min(max(round(rows * start / duration), 0), rows - 1)
        last = min(max(round(rows * end / duration), first + 1), rows)
        return np.concatenate([stream[first:last] for stream in streams], 1, dtype=np.float32)

    def _size(self, row: int, proposals: np.ndarray) -> tuple[int, int]:
        """If the file states no height, the proposals do: they are clipped to the frame."""
        if self._heights_widths is not None and (self._heights_widths[row] > 0).all():
            height, width = self._heights_widths[row]
            return FRAME_WIDTH, round(height * FRAME_WIDTH / width)
        lowest = np.nan_to_num(proposals[:, 3], posinf=0).max(initial=0)
        return FRAME_WIDTH, round(lowest) + 1
