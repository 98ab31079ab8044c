"""A grounded caption as users get it, and its line of `predictions.jsonl`."""

import io
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from PIL import Image

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.pictures import save_picture
from cvae_grounding.core.limits import check_confidence
from cvae_grounding.core.predictions import (
    GroundedSentence,
    GroundedWord,
    Member,
    TrackPoint,
    confidence_of,
    points_of,
)
from cvae_grounding.core.samples import Box
from cvae_grounding.data.formats.own.ids import has_suffix
from cvae_grounding.metrics.boxes import as_box
from cvae_grounding.outputs.plotting import card, overlay
from cvae_grounding.outputs.plotting.frames import Frames
from cvae_grounding.outputs.plotting.movie import write_movie
from cvae_grounding.outputs.spelling import extent_of
from cvae_grounding.text.tokens import token_spans

# Members in earlier releases' lines have no confidence. Their odds were this share of the group's.
_EARLIER_MEMBER_ODDS = math.exp(-1.7)


class SampleInfo(NamedTuple):
    """What a line of `predictions.jsonl` says of its sample. docs/predict.md has each field."""

    id: str = ""
    source: str | None = None
    overlay: str | None = None
    picture: str | None = None
    coco_id: int | str | None = None
    split: str | None = None
    stamp: str | None = None
    start: float | int | None = None
    language: str = "en"
    video: str | None = None
    classes: dict | None = None
    score: float | int | None = None

    @property
    def file(self) -> str | None:
        """The picture or video, if it is known."""
        return self.source if self.source and has_suffix(self.source) else self.picture


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result(GroundedSentence):
    """A caption of T tokens, grounded in the M regions of a picture or segment.

    Metrics take it as a `GroundedSentence`, and Jupyter displays it.

    Attributes:
        size: Width and height of the picture that all boxes refer to.
        boxes: (M, 4) the regions' boxes.
        frames: (M,) the regions' frames; 0 in a picture.
        distributions: (T, M) probabilities under the prior `p`, under `q`, under the true
            `posterior`, and under the `rule` that chose the boxes. An untrained model has only
            the last.
        pictures: What each frame shows.
        written: The caption as it was given, to which each word's `span` refers.
        sample: The sample's id and files, in a result that `predict` wrote.
    """

    size: tuple[int, int]
    boxes: np.ndarray = field(default_factory=lambda: np.empty((0, 4)))
    frames: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    distributions: Mapping[str, np.ndarray] = field(default_factory=dict)
    pictures: Frames = field(default_factory=Frames)
    written: str = ""
    sample: SampleInfo = field(default_factory=SampleInfo)

    def confident(self, min_confidence: float) -> Self:
        """Without the words, and the points of their tracks, whose `confidence` is less."""
        check_confidence(min_confidence, "min_confidence")
        words = (_confident(word, min_confidence) for word in self.words)
        return replace(self, words=tuple(filter(None, words)))

    def spelling(self, word: GroundedWord) -> str:
        """The tokens of the word's phrase, or of a class name such as "traffic light"."""
        return " ".join(self.tokens[slice(*extent_of(word, self.tokens))])

    def groups(self) -> list[list[GroundedWord]]:
        """The words by their phrase. It has several if it is a class, or appears more than once."""
        groups = defaultdict(list)
        for word in self.words:
            groups[word.position, word.span, word.label].append(word)
        return list(groups.values())

    def pieces(self) -> dict[int, str]:
        """The caption by position, with the tokens of each phrase joined at its noun."""
        joined = {n for word in self.words for n in range(*extent_of(word, self.tokens))}
        pieces = {n: token for n, token in enumerate(self.tokens) if n not in joined}
        return dict(sorted((pieces | {w.position: self.spelling(w) for w in self.words}).items()))

    def frame_name(self, frame: int) -> str:
        """As in "frame 3, 1.5 s". Empty for a picture."""
        seconds = self.pictures.times.get(frame)
        name = f"frame {frame}" + ("" if seconds is None else f", {seconds:.1f} s")
        return name if self.frames.any() or self.pictures.video else ""

    def draw(self) -> Image.Image:
        """The picture with its boxes and its caption."""
        return overlay.draw(self)

    def save(self, path: str | Path) -> None:
        """Write what `draw` gives, as PNG, JPEG or whatever else the extension names.

        A name that ends in `.mp4` gets the video, or its segment, with the boxes moving.
        """
        path, video, span = Path(path), self.pictures.video, self.pictures.span
        if path.suffix.lower() != ".mp4":
            save_picture(self.draw(), path)
        elif video is None or span is None:
            raise InputError(
                f"{path}: this result has no video file to draw on. End the name in .png, or give "
                "the video as the source or as `picture`."
            )
        elif path.exists() and path.samefile(video):
            raise InputError(f"{path}: is the video itself. Choose another name.")
        else:
            write_movie(video, [self], path, span)

    def to_dict(self) -> dict[str, Any]:
        """The caption and its boxes, as in a line of `predictions.jsonl`."""
        words = list(map(self._word_entry, self.words))
        return {"caption": self.text, "size": list(self.size), "words": words}

    def to_line(self) -> dict[str, Any]:
        """Its whole line of `predictions.jsonl`."""
        sample, defaults = self.sample._asdict(), SampleInfo._field_defaults
        line = {key: sample.pop(key) for key in ("id", "source", "overlay")}
        known = {key: value for key, value in sample.items() if value != defaults[key]}
        return line | {"text": self.written} | self.to_dict() | known

    @classmethod
    def from_line(cls, line: Mapping[str, Any]) -> Self:
        """Read a line of any release. The result has no regions and no distributions."""
        sample = SampleInfo(**{key: line[key] for key in SampleInfo._fields if key in line})
        for key, kind in SampleInfo.__annotations__.items():
            if not isinstance(getattr(sample, key), kind):
                raise TypeError(f"its {key} is {line[key]!r}")
        width, height = map(int, line["size"])
        if min(width, height) < 1:
            raise ValueError(f"its size is {line['size']}")
        tokens, written = tuple(line["caption"].split()), str(line.get("text", line["caption"]))
        spans = token_spans(written)
        words = tuple(_read_word(entry, len(tokens), spans) for entry in line["words"])
        times = {point.frame: point.seconds for word in words for point in points_of(word)}
        pictures = Frames.of_file(sample.file, times)
        size = width, height
        return cls(tokens, words, size=size, pictures=pictures, written=written, sample=sample)

    def _word_entry(self, word: GroundedWord) -> dict[str, Any]:
        entry: dict[str, Any] = {
            "word": self.spelling(replace(word, extent=None)),
            "phrase": word.phrase,
            "span": word.span and list(word.span),
            "position": word.position,
            "label": word.label,
            "box": _rounded(word.box),
            "frame": word.frame,
            "probability": round(word.probability, 4),
            "confidence": round(word.confidence, 4),
            "members": [],
        } | _members_entry(word.members, word.confidence)
        if (seconds := self.pictures.times.get(word.frame)) is not None:
            entry["seconds"] = seconds  # not rounded, or it could fall in the frame before
        if word.track:
            entry["track"] = list(map(_point_entry, points_of(word)))
        return entry

    def __repr__(self) -> str:
        lines = [self.text]
        for word in (w for words in self.groups() for w in sorted(words, key=lambda w: w.frame)):
            box, frame = [round(edge) for edge in word.box], self.frame_name(word.frame)
            place = f"{box} on {frame}" if frame else box
            lines.append(f"  {self.spelling(word)}: {place}, {word.confidence:.0%} sure")
            if len(times := [p.seconds for p in points_of(word) if p.seconds is not None]) > 1:
                lines[-1] += f", seen from {times[0]:.1f} to {times[-1]:.1f} s"
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return str(card.render("style.html") + card.Card(self).html())

    def _repr_png_(self) -> bytes:
        file = io.BytesIO()
        self.draw().save(file, "PNG")
        return file.getvalue()


def _confident(word: GroundedWord, min_confidence: float) -> GroundedWord | None:
    """A word whose own box is too unsure moves to its surest frame."""
    track = tuple(point for point in points_of(word) if point.confidence >= min_confidence)
    if word.confidence >= min_confidence:
        return replace(word, track=track) if word.track else word
    if not track:
        return None
    best = max(track, key=lambda point: point.confidence)
    moved = replace(word, box=best.box, frame=best.frame, members=best.members)
    return replace(moved, confidence=best.confidence, track=track)


def _point_entry(point: TrackPoint) -> dict[str, Any]:
    entry = {
        "frame": point.frame,
        "box": _rounded(point.box),
        "seconds": point.seconds,
        "confidence": round(point.confidence, 4),
    }
    return entry | _members_entry(point.members, point.confidence)


def _members_entry(members: Sequence[Box], whole: float) -> dict[str, Any]:
    confidences = [round(confidence_of(member, whole), 4) for member in members]
    entry = {"members": list(map(_rounded, members)), "member_confidences": confidences}
    return entry if members else {}


def _rounded(box: Box) -> list[float]:
    return [round(float(edge), 1) for edge in box]


def _read_word(
    entry: dict[str, Any], token_count: int, spans: Sequence[tuple[int, int]]
) -> GroundedWord:
    """`spans` are the characters of each token in the caption as written.

    The first release wrote no phrase or confidence, and only frames and boxes in a track.
    """
    if not 0 <= (position := int(entry["position"])) < token_count:
        raise ValueError(f"its caption has no word at {position}")
    best = _read_point({"confidence": entry["probability"]} | entry)
    track = [
        (entry if point["frame"] == best.frame else {}) | point for point in entry.get("track", ())
    ]
    points = tuple(_read_point({"confidence": best.confidence} | point) for point in track)
    span = (int(entry["span"][0]), int(entry["span"][1])) if entry.get("span") else None
    inside = [n for n, (a, b) in enumerate(spans) if span and a < span[1] and span[0] < b]
    return GroundedWord(
        position=position,
        label=str(entry["label"]),
        box=best.box,
        frame=best.frame,
        probability=float(entry["probability"]),
        track=points or (() if best.seconds is None else (best,)),
        members=best.members,
        extent=(inside[0], inside[-1] + 1) if inside else None,
        phrase=str(entry.get("phrase") or entry["word"]),
        span=span,
        confidence=best.confidence,
    )


def _read_point(entry: Mapping[str, Any]) -> TrackPoint:
    box, *members = boxes = list(map(as_box, [entry["box"], *entry.get("members", ())]))
    seconds = None if entry.get("seconds") is None else float(entry["seconds"])
    confidence = float(entry["confidence"])
    odds = _EARLIER_MEMBER_ODDS * confidence
    earlier = [odds / max(odds + 1 - confidence, _EARLIER_MEMBER_ODDS)] * len(members)
    chances = list(map(float, entry.get("member_confidences", earlier)))
    are_chances = all(0 <= chance <= 1 for chance in (confidence, *chances))
    if not (are_chances and math.isfinite(sum(map(sum, boxes)) + (seconds or 0))):
        raise ValueError("a box, its time or its confidence is out of range")
    rated = tuple(Member(*pair) for pair in zip(members, chances, strict=True))
    return TrackPoint(int(entry["frame"]), box, seconds, confidence, rated)
