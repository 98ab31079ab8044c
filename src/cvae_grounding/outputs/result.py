"""A grounded caption, as users get it."""

import io
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from PIL import Image

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.files import replacing
from cvae_grounding.core.io.pictures import save_picture
from cvae_grounding.core.limits import check_confidence
from cvae_grounding.core.predictions import GroundedWord, TrackPoint, points_of
from cvae_grounding.core.samples import Box
from cvae_grounding.outputs.plotting import overlay
from cvae_grounding.outputs.plotting.card import Card, stylesheet
from cvae_grounding.outputs.plotting.grounded import GroundedPicture
from cvae_grounding.outputs.plotting.movie import write_movie


class Result(GroundedPicture):
    """A caption with its boxes and distributions. In Jupyter it displays itself.

    Its fields are those of `GroundedPicture`, and docs/predict.md lists them.
    """

    @property
    def text(self) -> str:
        return " ".join(self.tokens)

    def confident(self, min_confidence: float) -> Self:
        """Without the words, and the points of their tracks, whose `confidence` is less."""
        check_confidence(min_confidence, "min_confidence")
        words = (_confident(word, min_confidence) for word in self.words)
        return replace(self, words=tuple(filter(None, words)))

    def draw(self) -> Image.Image:
        """The picture with its boxes and its caption."""
        return overlay.draw(self)

    def save(self, path: str | Path) -> None:
        """Write what `draw` gives, as PNG, JPEG or whatever else the extension names.

        A name that ends in `.mp4` gets the video, or its segment, with the boxes moving.
        """
        path, video, span = Path(path), self.pictures.file, self.pictures.span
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
            with replacing(path) as scratch:
                write_movie(video, [self], scratch, span)

    def to_dict(self) -> dict[str, Any]:
        """The caption and its boxes, as in a line of `predictions.jsonl`.

        The spans refer to `written`, which that line has as `text`.
        """
        words = list(map(self._plain, self.words))
        return {"caption": self.text, "size": list(self.size), "words": words}

    def _plain(self, word: GroundedWord) -> dict[str, Any]:
        plain: dict[str, Any] = {
            "word": self.spelling(replace(word, extent=None)),
            "phrase": word.phrase,
            "span": word.span and list(word.span),
            "position": word.position,
            "label": word.label,
            "box": _rounded(word.box),
            "frame": word.frame,
            "probability": round(word.probability, 4),
            "confidence": round(word.confidence, 4),
            "members": list(map(_rounded, word.members)),
        }
        if (seconds := self.pictures.seconds(word.frame)) is not None:
            plain["seconds"] = seconds  # rounded, it could be that of the frame before
        if word.track:
            plain["track"] = list(map(_plain_point, points_of(word)))
        return plain

    def __repr__(self) -> str:
        lines = [self.text]
        for word in self.words:
            box = [round(edge) for edge in word.box]
            frame = f" on {self.pictures.name(word.frame)}" if self.frames.any() else ""
            lines.append(f"  {self.spelling(word)}: {box}{frame}, {word.confidence:.0%} sure")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return str(stylesheet() + Card(self).html())

    def _repr_png_(self) -> bytes:
        file = io.BytesIO()
        self.draw().save(file, "PNG")
        return file.getvalue()


def _confident(word: GroundedWord, least: float) -> GroundedWord | None:
    """A word whose own box is too unsure moves to its surest frame."""
    track = tuple(point for point in points_of(word) if point.confidence >= least)
    if word.confidence >= least:
        return replace(word, track=track)
    if not track:
        return None
    best = max(track, key=lambda point: point.confidence)
    moved = replace(word, box=best.box, frame=best.frame, members=best.members)
    return replace(moved, confidence=best.confidence, track=track)


def _plain_point(point: TrackPoint) -> dict[str, Any]:
    plain = {
        "frame": point.frame,
        "box": _rounded(point.box),
        "seconds": point.seconds,
        "confidence": round(point.confidence, 4),
    }
    return plain | ({"members": list(map(_rounded, point.members))} if point.members else {})


def _rounded(box: Box) -> list[float]:
    return [round(float(edge), 1) for edge in box]
