"""The grounding submissions of Flickr30k Entities and ActivityNet Entities."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.files import expecting, read_json, write_json
from cvae_grounding.core.predictions import GroundedSentence, GroundedWord, Predictions
from cvae_grounding.core.samples import Sample
from cvae_grounding.core.segments import segment_id, split_segment_id
from cvae_grounding.metrics.boxes import NO_BOX, as_box, track_of
from cvae_grounding.metrics.caption_files import EXTERNAL_DATA

Mode = Literal["GT", "gen"]
"""Whether the captions were given or generated, as `eval_mode` spells it."""

_FRAMES = 10


def read_pictures(path: Path, samples: Mapping[str, Sample]) -> tuple[Mode, Predictions]:
    """The predictions for `samples` in a Flickr30k Entities submission."""
    with expecting(path, "a Flickr30k Entities submission"):
        mode, results = _read(path)
        predictions = {}
        for name, entries in results.items():
            if not isinstance(entries, list):
                raise TypeError(f"the result for {name} is not a list of sentences")
            if name not in samples:
                continue
            wanted = len(samples[name].sentences) if mode == "GT" else 1
            if len(entries) != wanted:
                raise InputError(
                    f"{path}: eval_mode {mode!r} needs {wanted} for image {name}, but it has "
                    f"{len(entries)} entries. Give one for each caption (GT), or just one (gen)."
                )
            predictions[name] = [_sentence(name, entry, mode, "bbox", _still) for entry in entries]
        return mode, predictions


def read_segments(path: Path) -> tuple[Mode, Predictions]:
    """All predictions in an ActivityNet Entities submission, by segment id."""
    with expecting(path, "an ActivityNet Entities submission"):
        mode, results = _read(path)
        predictions = {}
        for video, entries in results.items():
            if not isinstance(entries, dict):
                raise TypeError(f"the result for {video} is not keyed by segment")
            for index, entry in entries.items():
                name = segment_id(video, int(index))
                predictions[name] = [_sentence(name, entry, mode, "bbox_for_all_frames", _moving)]
        return mode, predictions


def write_pictures(path: Path, mode: Mode, predictions: Predictions) -> None:
    results = {
        name: [
            _entry(sentence) | {"bbox": [_boxes(word, 1)[0] for word in sentence.words]}
            for sentence in sentences
        ]
        for name, sentences in predictions.items()
        if sentences
    }
    _write(path, mode, results)


def write_segments(path: Path, mode: Mode, predictions: Predictions) -> None:
    """The format holds one sentence for a segment, so any further ones are left out."""
    sentences = {name: found[0] for name, found in predictions.items() if found}
    used = (frame for s in sentences.values() for word in s.words for frame, _ in track_of(word))
    frames = max(_FRAMES, max(used, default=0) + 1)
    results: dict[str, dict[str, Any]] = {}
    for name, sentence in sentences.items():
        video, index = submitted_as(name)
        boxes = [_boxes(word, frames) for word in sentence.words]
        entry = _entry(sentence) | {"bbox_for_all_frames": boxes}
        results.setdefault(video, {})[str(index)] = entry
    _write(path, mode, results)


def submitted_as(sample_id: str) -> tuple[str, int]:
    """The video and index that stand for a sample in a file.

    An id that they would not spell again, such as `v_segment_1`, counts as a video of its own.
    """
    segment = split_segment_id(sample_id)
    return segment if segment_id(*segment) == sample_id else (sample_id, 0)


def _read(path: Path) -> tuple[Mode, dict[str, Any]]:
    data = read_json(path)
    results, stated = data["results"], str(data.get("eval_mode")).lower()
    if stated not in ("gt", "gen"):
        raise InputError(
            f"{path}: eval_mode is {data.get('eval_mode', 'missing')}. "
            'Set it to "GT" if the captions were given, or "gen" if they were generated.'
        )
    return "GT" if stated == "gt" else "gen", results


def _sentence(
    name: str,
    entry: dict[str, Any],
    mode: Mode,
    key: str,
    word: Callable[[int, str, Any], GroundedWord],
) -> GroundedSentence:
    """Read only what scoring needs: positions in a given caption, classes in a generated one."""
    boxes, read = entry[key], "idx_in_sent" if mode == "GT" else "clss"
    try:
        if len(entry[read]) != len(boxes):
            raise ValueError(f"{read} and {key} differ in length")
        words = [
            word(int(value), "", box) if mode == "GT" else word(0, str(value), box)
            for value, box in zip(entry[read], boxes, strict=True)
        ]
    except (TypeError, ValueError) as error:
        raise ValueError(f"in {name}, {error}") from None
    return GroundedSentence((), tuple(words))


def _still(position: int, label: str, box: Any) -> GroundedWord:
    return GroundedWord(position, label, as_box(box))


def _moving(position: int, label: str, boxes: Any) -> GroundedWord:
    if len(boxes) < _FRAMES:
        raise ValueError(f"a word has {len(boxes)} boxes, not one for each of {_FRAMES} frames")
    track = tuple(enumerate(map(as_box, boxes)))
    return GroundedWord(position, label, track[0][1], track=track)


def _entry(sentence: GroundedSentence) -> dict[str, Any]:
    return {
        "clss": [word.label for word in sentence.words],
        "idx_in_sent": [int(word.position) for word in sentence.words],
    }


def _boxes(word: GroundedWord, frames: int) -> list[tuple[float, ...]]:
    track = dict(track_of(word))
    return [as_box(track.get(frame, NO_BOX)) for frame in range(frames)]


def _write(path: Path, mode: Mode, results: dict[str, Any]) -> None:
    write_json(path, {"results": results, "eval_mode": mode, "external_data": EXTERNAL_DATA})
