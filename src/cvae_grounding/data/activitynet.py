"""ActivityNet Entities."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.files import expecting, read_json
from cvae_grounding.core.samples import Sample
from cvae_grounding.core.segments import split_segment_id
from cvae_grounding.data.formats.activitynet import read_durations, read_reference
from cvae_grounding.data.gvd import GvdDataModule
from cvae_grounding.features.gvd.videos import FRAME_WIDTH, SegmentTimes, VideoFeatures
from cvae_grounding.metrics.activitynet import ActivityNetScorer

_SPLITS = "split_ids_anet_entities.json"
_SPLIT_NAMES = {"train": "training", "val": "validation", "test": "testing"}
_REFERENCES = {
    "training": "anet_entities_cleaned_class_thresh50_trainval.json",
    "validation": "anet_entities_cleaned_class_thresh50_trainval.json",
    "testing": "anet_entities_cleaned_class_thresh50_test_skeleton.json",
    "hidden_test": "anet_entities_cleaned_class_thresh50_hidden_test_skeleton.json",
}
_CAPTIONS = {"validation": "anet_entities_val", "testing": "anet_entities_test"}
_TIMES = "anet_captions_all_splits.json"


class ActivityNetDataModule(GvdDataModule):
    """ActivityNet Entities. Of `val`, `test` and `hidden_test`, only the first has public boxes.

    docs/activitynet.md lists the files.
    """

    folder_name = "anet"
    tools_folder = "tools/anet_entities/data"
    box_width = FRAME_WIDTH

    def read_split(self, split: str) -> list[Sample]:
        name = _SPLIT_NAMES.get(split, split)
        if name not in _REFERENCES:
            raise InputError(f"data: no split {split!r}. Choose train, val, test or hidden_test.")
        if not (ids := self._split_ids(_SPLITS, name, optional=split == "val")):
            return []
        videos = self._reference(_REFERENCES[name])[1]
        return [s for video in self._annotated_ids(split, ids, videos) for s in videos[video]]

    def read_classes(self) -> Sequence[str]:
        return self._reference(_REFERENCES["training"])[0]

    def open_original_features(self) -> VideoFeatures:
        names = [name for name in dict.fromkeys(_REFERENCES.values()) if self.download.find(name)]
        timings: dict[str, SegmentTimes] = {}
        for name in names or [_REFERENCES["training"]]:
            timings |= self._timings(name)
        return VideoFeatures(self.download, timings)

    def scorer(self, split: str) -> ActivityNetScorer:
        prefix = _CAPTIONS.get(_SPLIT_NAMES.get(split, split))
        found = [self.download.find(f"{prefix}_{n}.json") for n in (1, 2)] if prefix else []
        return ActivityNetScorer(self.samples(split), self.lemmas, [path for path in found if path])

    def picture(self, sample_id: str, frame: int = 0) -> Path | None:
        return self.download.find(f"frames_10frm/{sample_id}/{frame + 1:02d}.jpg")

    @cached_property
    def _references(self) -> dict[str, tuple[tuple[str, ...], dict[str, list[Sample]]]]:
        return {}

    def _reference(self, name: str) -> tuple[tuple[str, ...], dict[str, list[Sample]]]:
        """The classes and videos of one file, read once."""
        if name not in self._references:
            remedy = "It comes with the ActivityNet-Entities download; copy it there."
            classes, videos = read_reference(self.download.require(name, remedy))
            if any(sample.span is None for samples in videos.values() for sample in samples):
                videos = self._with_spans(videos)
            self._references[name] = classes, videos
        return self._references[name]

    def _with_spans(self, videos: dict[str, list[Sample]]) -> dict[str, list[Sample]]:
        path = self._times_path()
        times = read_json(path)

        def timed(sample: Sample) -> Sample:
            video, index = split_segment_id(sample.id)
            start, end = times[video]["timestamps"][index]
            return replace(sample, span=(float(start), float(end)))

        with expecting(path, "the times of ActivityNet's segments"):
            return {video: list(map(timed, samples)) for video, samples in videos.items()}

    def _times_path(self) -> Path:
        remedy = "References from before April 2020 state no times and need it; copy it there."
        return self.download.require(_TIMES, remedy)

    def _timings(self, name: str) -> dict[str, SegmentTimes]:
        videos, path = self._reference(name)[1], self.download.require(name)
        durations = read_durations(path)
        if videos and not durations:
            durations = read_durations(path := self._times_path())
        timings: dict[str, SegmentTimes] = {}
        with expecting(path, "the durations of ActivityNet's videos"):
            for video, samples in videos.items():
                if not durations[video] > 0:
                    raise ValueError(f"{video} lasts {durations[video]} seconds")
                count = max((split_segment_id(sample.id)[1] + 1 for sample in samples), default=0)
                timings |= {s.id: (count, *s.span, durations[video]) for s in samples if s.span}
        return timings
