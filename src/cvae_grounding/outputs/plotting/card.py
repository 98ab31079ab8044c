"""One result as HTML: its caption above the answer, p and q.

Each of the three panels has a layer for when nothing is pointed at, and one for each word. Style
rules alone choose the layer, so a card needs no script, and works in a notebook too.
"""

import base64
import io
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from markupsafe import Markup
from PIL import ImageFont

from cvae_grounding.core.predictions import GroundedWord
from cvae_grounding.core.samples import Box, Mention
from cvae_grounding.metrics.boxes import as_box, word_hits
from cvae_grounding.outputs.plotting.frames import fit
from cvae_grounding.outputs.plotting.grounded import GroundedPicture
from cvae_grounding.outputs.plotting.labels import LabelPlacer, shortened
from cvae_grounding.outputs.plotting.style import boxes_on, colour, doubt_mark, fractions
from cvae_grounding.outputs.plotting.templates import render

_MOST_WORDS = 32
_MOST_REGIONS = 4
_LEAST_PROBABILITY = 0.05
_PICTURE = (480, 480)
# Labels are laid out in the pixels of a panel at its largest, and shrink with it.
_PANEL, _ONLY_PANEL = (348, 360), (560, 480)
_LETTER, _LABEL_HEIGHT = 12, 17
_WIDEST_FONT = 1.18  # a browser's letters may be this much wider than Pillow's
_FONT = ImageFont.load_default(_LETTER)
_PANELS = {"p": "p, before reading the word", "q": "q, knowing the word"}


class _Token(NamedTuple):
    """`rank` counts the words that have a box; `hit` is None without a true box."""

    text: str
    rank: int | None
    hit: bool | None


class _DrawnBox(NamedTuple):
    """`edges` are fractions of the picture, and `kind` names classes of `card.css`."""

    edges: Box
    kind: str
    rank: int
    label: str
    weight: float


class _Label(NamedTuple):
    """That of a frame has no `rank`."""

    edges: Box
    text: str
    rank: int | None


class _Layer(NamedTuple):
    frame: int
    boxes: list[_DrawnBox]


def stylesheet() -> Markup:
    """The `<style>` element that cards need."""
    return render("style.html", most_words=_MOST_WORDS)


def missed(words: Sequence[GroundedWord], truth: Sequence[Mention]) -> set[int]:
    """The positions of the words whose true boxes were not hit."""
    placed = {word.position: word for word in words}
    pairs = [(m, placed[m.position]) for m in truth if m.boxes and m.position in placed]
    hits = {m.position for (m, _), hit in zip(pairs, word_hits(pairs), strict=True) if hit}
    return {mention.position for mention in truth if mention.boxes} - hits


class Card:
    """The HTML of a result.

    Args:
        truth: The caption's mentions, whose true boxes are drawn too.
    """

    def __init__(
        self, result: GroundedPicture, title: str = "", truth: Sequence[Mention] = ()
    ) -> None:
        self._result, self._title = result, title
        self._words = result.words[:_MOST_WORDS]
        self._truth = {mention.position: mention for mention in truth if mention.boxes}
        self._missed = missed(result.words, truth)
        self._panel = fit(result.size, _PANEL if "q" in result.distributions else _ONLY_PANEL)

    def html(self) -> Markup:
        result = self._result
        panels = {"answer": self._answer()}
        for name in _PANELS if "q" in result.distributions else ():
            panels[_PANELS[name]] = self._distribution(name)
        frames = sorted({layer.frame for layers in panels.values() for layer in layers})
        return render(
            "card.html",
            title=self._title,
            aspect=result.size[0] / result.size[1],
            tokens=self._tokens(),
            has_words=bool(self._words),
            panels=panels,
            pictures={frame: self._jpeg(frame) for frame in frames},
            width=self._panel[0],
            letter=_LETTER,
            labels=self._labels,
            place=_place,
            colour=colour,
        )

    def _tokens(self) -> list[_Token]:
        ranks = {word.position: rank for rank, word in enumerate(self._words)}
        doubts = {word.position: doubt_mark(word.confidence) for word in self._words}
        hits = {position: position not in self._missed for position in self._truth}
        return [
            _Token(text + doubts.get(position, ""), ranks.get(position), hits.get(position))
            for position, text in self._result.pieces().items()
        ]

    def _answer(self) -> list[_Layer]:
        frames = [self._judged_frame(word) for word in self._words]
        first = frames[0] if frames else 0
        at_rest = [box for rank in range(len(frames)) for box in self._word_on(first, rank)]
        words = (_Layer(f, self._word_on(f, rank, alone=True)) for rank, f in enumerate(frames))
        return [_Layer(first, at_rest), *words]

    def _judged_frame(self, word: GroundedWord) -> int:
        """In a video, a word is judged on the frame that has its true box."""
        truth = self._truth.get(word.position)
        return truth.frames[0] if truth and word.frame not in truth.frames else word.frame

    def _word_on(self, frame: int, rank: int, alone: bool = False) -> list[_DrawnBox]:
        word, parts = self._words[rank], []
        doubt = doubt_mark(word.confidence)
        label = shortened(self._result.spelling(word)) + doubt
        if alone and frame == word.frame:
            label += f" {word.confidence:.0%} sure"
        for member, box in enumerate(boxes_on(word, frame)):
            kind = "member" if member else "lit" if alone else "plain"
            kind += " doubtful" if doubt else ""
            parts.append(self._box(box, kind, rank, "" if member else label))
        if (truth := self._truth.get(word.position)) and (alone or word.position in self._missed):
            pairs = zip(truth.boxes, truth.frames, strict=True)
            parts += [self._box(box, "true", rank) for box, own in pairs if own == frame]
        return parts

    def _distribution(self, name: str) -> list[_Layer]:
        result, layers, at_rest = self._result, [], []
        first = self._judged_frame(self._words[0]) if self._words else 0
        for rank, word in enumerate(self._words):
            if word.position >= len(result.distributions[name]):  # the network read no further
                layers.append(_Layer(first, []))
                continue
            chances = result.distributions[name][word.position]
            order = np.argsort(-chances, kind="stable")
            frame = int(result.frames[order[0]])
            best, *others = order[result.frames[order] == frame][:_MOST_REGIONS]
            likely = [best, *(other for other in others if chances[other] >= _LEAST_PROBABILITY)]
            boxes = (
                self._box(result.boxes[n], "chance", rank, f"{chances[n]:.0%}", chances[n])
                for n in reversed(likely)
            )
            layers.append(_Layer(frame, list(boxes)))
            for n in order[result.frames[order] == first][:1]:
                at_rest.append(self._box(result.boxes[n], "plain", rank))
        return [_Layer(first, at_rest), *layers]

    def _box(self, box: Box, kind: str, rank: int, label: str = "", weight: float = 1) -> _DrawnBox:
        return _DrawnBox(fractions(box, self._result.size), kind, rank, label, weight)

    def _labels(self, layer: _Layer) -> list[_Label]:
        """Those for which there is room."""
        wanted = [_Label(box.edges, box.label, box.rank) for box in layer.boxes if box.label]
        if self._result.frames.any():
            wanted.insert(0, _Label((1, 2, 1, 2), self._result.pictures.name(layer.frame), None))
        placer, scale, labels = LabelPlacer(self._panel, _LABEL_HEIGHT), np.tile(self._panel, 2), []
        for label in wanted:
            if edges := placer.place(as_box(label.edges * scale), _width(label.text)):
                labels.append(label._replace(edges=as_box(edges / scale)))
        return labels

    def _jpeg(self, frame: int) -> str:
        file = io.BytesIO()
        self._result.pictures.picture(frame, fit(self._result.size, _PICTURE)).save(file, "JPEG")
        return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"


def _place(edges: Box) -> str:
    x1, y1, x2, y2 = edges
    return f"left:{x1:.2%};top:{y1:.2%};width:{x2 - x1:.2%};height:{y2 - y1:.2%}"


def _width(label: str) -> float:
    """Enough for it in a browser. A letter that Pillow's font may lack counts as a wide one."""
    plain = "".join(filter(str.isascii, label))
    return _WIDEST_FONT * _FONT.getlength(plain) + _LETTER * (len(label) - len(plain) + 0.5)
