"""A grounded caption, as users get it."""

import io
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from PIL import Image

from cvae_grounding.core.limits import check_confidence
from cvae_grounding.core.predictions import GroundedWord
from cvae_grounding.core.samples import Box
from cvae_grounding.io.pictures import save_picture
from cvae_grounding.plotting import overlay
from cvae_grounding.plotting.card import Card, stylesheet
from cvae_grounding.plotting.grounded import GroundedPicture


class Result(GroundedPicture):
    """A caption with its boxes and distributions. In Jupyter it displays itself.

    Its fields are those of `GroundedPicture`, and docs/predict.md lists them.
    """

    @property
    def text(self) -> str:
        return " ".join(self.tokens)

    def confident(self, min_confidence: float) -> Self:
        """Without the words whose `confidence` is less."""
        check_confidence(min_confidence, "min_confidence")
        return replace(self, words=tuple(w for w in self.words if w.confidence >= min_confidence))

    def draw(self) -> Image.Image:
        """The picture with its boxes and its caption."""
        return overlay.draw(self)

    def save(self, path: str | Path) -> None:
        """Write what `draw` gives, as PNG, JPEG or whatever else the extension names."""
        save_picture(self.draw(), Path(path))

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
            plain["seconds"] = round(seconds, 3)
        if word.track:
            plain["track"] = [self._on_frame(frame, box) for frame, box in word.track]
        return plain

    def _on_frame(self, frame: int, box: Box) -> dict[str, Any]:
        seconds = self.pictures.seconds(frame)
        return {"frame": frame, "box": _rounded(box), "seconds": seconds and round(seconds, 3)}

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


def _rounded(box: Box) -> list[float]:
    return [round(float(edge), 1) for edge in box]
