"""Scoring video segments, by the rules of ActivityNet Entities."""

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from cvae_grounding.core.io.files import expecting
from cvae_grounding.core.predictions import Predictions
from cvae_grounding.core.samples import Sample
from cvae_grounding.core.segments import segment_id, split_segment_id
from cvae_grounding.metrics import caption_files
from cvae_grounding.metrics.boxes import boxes_by_frame, track_of
from cvae_grounding.metrics.caption_files import TimedCaption, TimedCaptions
from cvae_grounding.metrics.captions import score_timed, texts_of
from cvae_grounding.metrics.entities import (
    EntitiesScorer,
    Mode,
    entry_of,
    read_entry,
    read_submission,
)

log = logging.getLogger(__name__)

_SUBMISSION = "an ActivityNet Entities submission"
_FRAMES = 10  # a submission has at least this many boxes for each word


class ActivityNetScorer(EntitiesScorer):
    """Scores any set of videos or segments, with any number of frames, with or without boxes.

    Args:
        samples: The whole split.
        lemmas: Word to lemma, for F1_all. Other words are made singular by rule.
        references: The split's ActivityNet Captions files, to which captions are matched by time.
            Without them, captions are scored against the samples' own sentences, as one corpus.
    """

    video = True

    def __init__(
        self,
        samples: Iterable[Sample],
        lemmas: Mapping[str, str] | None = None,
        references: Sequence[Path] = (),
    ) -> None:
        super().__init__(samples, lemmas)
        self.timed_references = caption_files.read_timed_references(*map(Path, references))
        if references and not all(sample.span for sample in self.samples.values()):
            log.warning(
                f"Some segments have no times, so captions cannot be matched to {references[0]}. "
                "They are scored against their own sentences, which is not the official protocol."
            )
            self.timed_references = {}

    @property
    def has_captions(self) -> bool:
        return bool(self.timed_references) or super().has_captions

    def restricted(self, ids: Collection[str]) -> Self:
        part, videos = super().restricted(ids), {_submitted_as(name)[0] for name in ids}
        part.timed_references = {v: c for v, c in self.timed_references.items() if v in videos}
        return part

    def score_captions(
        self, generated: Predictions, official: bool = False, spice: bool = False
    ) -> dict[str, float]:
        if not self.timed_references:
            return super().score_captions(generated, official, spice)
        return score_timed(self._timed(texts_of(generated)), self.timed_references, official, spice)

    def read(self, path: Path) -> tuple[Mode, Predictions]:
        """Segments of other splits are read too, since they lower the per-sentence scores."""
        mode, results = read_submission(path, _SUBMISSION)
        predictions = {}
        for video, entries in results.items():
            with expecting(f"{path}, video {video}", _SUBMISSION):
                if not isinstance(entries, dict):
                    raise TypeError("its result is not keyed by segment")
                for index, entry in entries.items():
                    tracks = entry["bbox_for_all_frames"]
                    if (fewest := min(map(len, tracks), default=_FRAMES)) < _FRAMES:
                        raise ValueError(f"a word has {fewest} boxes for {_FRAMES} frames")
                    predictions[segment_id(video, int(index))] = [read_entry(mode, entry, tracks)]
        return mode, predictions

    def _results(self, predictions: Predictions) -> dict[str, Any]:
        """The format holds one sentence for a segment, so any further ones are left out."""
        words = [word for sentences in predictions.values() for word in sentences[0].words]
        frames = max([_FRAMES, *(frame + 1 for word in words for frame, _ in track_of(word))])
        results: dict[str, dict[str, Any]] = {}
        for name, (sentence, *_) in predictions.items():
            video, index = _submitted_as(name)
            boxes = {"bbox_for_all_frames": [boxes_by_frame(w, frames) for w in sentence.words]}
            results.setdefault(video, {})[str(index)] = entry_of(sentence) | boxes
        return results

    def _write_captions(self, path: Path, texts: Mapping[str, str]) -> None:
        caption_files.write_timed_results(path, self._timed(texts))

    def _timed(self, texts: Mapping[str, str]) -> TimedCaptions:
        """Each text with its segment's times, rounded as in GVD's result files."""
        captions: dict[str, list[TimedCaption]] = {}
        for name in filter(texts.__contains__, self.samples):
            start, end = (round(float(time), 2) for time in self.samples[name].span or (0, 0))
            video, _ = _submitted_as(name)
            captions.setdefault(video, []).append(TimedCaption(texts[name], start, end))
        return captions


def _submitted_as(sample_id: str) -> tuple[str, int]:
    """The video and segment index that stand for a sample in a submission.

    An id that `segment_id` would not spell, such as `v_segment_1`, is a video of its own.
    """
    segment = split_segment_id(sample_id)
    return segment if segment_id(*segment) == sample_id else (sample_id, 0)
