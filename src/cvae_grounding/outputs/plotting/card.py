"""One result as HTML: its caption above three panels, for the answer, p and q.

Each panel has a layer for when nothing is pointed at, and one for each word. Style rules alone
choose the layer, so a card needs no script, and works in a notebook too.
"""

import base64
import io
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from PIL import ImageFont

from cvae_grounding.core.predictions import GroundedWord
from cvae_grounding.core.samples import Box, Mention
from cvae_grounding.metrics.boxes import as_box, word_hits
from cvae_grounding.outputs.plotting import style
from cvae_grounding.outputs.plotting.frames import fit
from cvae_grounding.outputs.plotting.style import Mark, colour, fractions

if TYPE_CHECKING:
    from cvae_grounding.outputs.result import Result

_MOST_WORDS = 32
_MOST_REGIONS = 4
_LEAST_PROBABILITY = 0.05
_PICTURE = (480, 480)
# Labels are laid out in the pixels of a panel at its largest, and shrink with it.
_PANEL, _ONLY_PANEL = (348, 360), (560, 480)
_FONT_SIZE, _LABEL_HEIGHT = 12, 17
_WIDEST_FONT = 1.18  # a browser's letters may be this much wider than Pillow's
_FONT = ImageFont.load_default(_FONT_SIZE)
_HEADINGS = {"p": "p, before reading the word", "q": "q, knowing the word"}
_TEMPLATES = Environment(
    loader=PackageLoader("cvae_grounding.outputs.plotting", "html"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)

_Layer = tuple[int, list[Mark]]  # a frame, and what is drawn on it


def render(template: str, **values: Any) -> Markup:
    """Fill a template of `html/`. Every value is escaped, unless it is `Markup`."""
    return Markup(_TEMPLATES.get_template(template).render(values, most_words=_MOST_WORDS))


def missed(words: Sequence[GroundedWord], truth: Sequence[Mention]) -> set[int]:
    """The positions of the words whose true boxes were not hit."""
    placed = {word.position: word for word in words}
    pairs = [(m, placed[m.position]) for m in truth if m.boxes and m.position in placed]
    hits = {m.position for (m, _), hit in zip(pairs, word_hits(pairs), strict=True) if hit}
    return {mention.position for mention in truth if mention.boxes} - hits


class Card:
    """The HTML of a result, with the true boxes of any mentions in `truth`."""

    def __init__(self, result: "Result", title: str = "", truth: Sequence[Mention] = ()) -> None:
        self._result, self._title = result, title
        self._groups = result.groups()[:_MOST_WORDS]
        self._words = [words[0] for words in self._groups]
        self._truth = {mention.position: mention for mention in truth if mention.boxes}
        self._missed = missed(result.words, truth)
        self._panel = fit(result.size, _PANEL if "q" in result.distributions else _ONLY_PANEL)
        self._first_frame = self._judged_frame(self._words[0]) if self._words else 0

    def html(self) -> Markup:
        result, ranks = self._result, range(len(self._words))
        at_rest = [mark for rank in ranks for mark in self._marks(rank, self._first_frame)]
        panels = {"answer": [(self._first_frame, at_rest), *map(self._lit, ranks)]}
        if "q" in result.distributions:
            panels |= {heading: self._distribution(name) for name, heading in _HEADINGS.items()}
        frames = sorted({frame for layers in panels.values() for frame, _ in layers})
        return render(
            "card.html",
            title=self._title,
            aspect=result.size[0] / result.size[1],
            pieces=result.pieces(),
            ranks={word.position: rank for rank, word in enumerate(self._words)},
            doubtful={w.position for w in self._words if w.confidence < style.DOUBTFUL_BELOW},
            truth=self._truth,
            missed=self._missed,
            panels=panels,
            pictures={frame: self._jpeg(frame) for frame in frames},
            width=self._panel[0],
            font_size=_FONT_SIZE,
            labels=self._labels,
            place=_place,
            colour=colour,
        )

    def _judged_frame(self, word: GroundedWord) -> int:
        """In a video, a word is judged on the frame that has its true box."""
        truth = self._truth.get(word.position)
        return truth.frames[0] if truth and word.frame not in truth.frames else word.frame

    def _marks(self, rank: int, frame: int, is_lit: bool = False) -> list[Mark]:
        """A word's boxes on a frame, and its true boxes if it missed them."""
        marks, size = [], self._result.size
        for word in self._groups[rank]:
            own = style.word_marks(
                self._result.spelling(word), rank, style.point_on(word, frame), size
            )
            if is_lit and own:
                sure = f" {word.confidence:.0%} sure" if frame == word.frame else ""
                # The shade around one instance would fall on the others.
                kind = own[0].kind if len(self._groups[rank]) > 1 else "lit"
                own[0] = own[0]._replace(kind=kind, label=own[0].label + sure)
            marks += own
        truth = self._truth.get(word.position)
        if truth and (is_lit or word.position in self._missed):
            boxes = (box for box, on in zip(truth.boxes, truth.frames, strict=True) if on == frame)
            marks += [Mark(fractions(box, size), colour(rank), kind="true") for box in boxes]
        return marks

    def _lit(self, rank: int) -> _Layer:
        """The answer while one word is pointed at."""
        frame = self._judged_frame(self._words[rank])
        return frame, self._marks(rank, frame, is_lit=True)

    def _distribution(self, name: str) -> list[_Layer]:
        """At rest, each word's best region. For each word, its few likeliest on one frame."""
        result, layers, at_rest = self._result, list[_Layer](), []
        for rank, word in enumerate(self._words):
            if word.position >= len(result.distributions[name]):  # the caption was cut before it
                layers.append((self._first_frame, []))
                continue
            chances = result.distributions[name][word.position]
            order = np.argsort(-chances, kind="stable")
            frame, marks = int(result.frames[order[0]]), list[Mark]()
            for n in order[result.frames[order] == frame][:_MOST_REGIONS]:
                if not marks or chances[n] >= _LEAST_PROBABILITY:
                    edges, label = fractions(result.boxes[n], result.size), f"{chances[n]:.0%}"
                    marks.append(Mark(edges, colour(rank), label, "chance", weight=chances[n]))
            layers.append((frame, marks[::-1]))
            for n in order[result.frames[order] == self._first_frame][:1]:
                at_rest.append(Mark(fractions(result.boxes[n], result.size), colour(rank)))
        return [(self._first_frame, at_rest), *layers]

    def _labels(self, frame: int, marks: list[Mark]) -> list[tuple[Mark, Box]]:
        """The marks whose labels have room, each with its label's edges as fractions."""
        marks = [style.note(self._result.frame_name(frame)), *marks]
        placed = style.place_labels(marks, self._panel, _LABEL_HEIGHT, _label_width)
        return [(mark, as_box(np.divide(edges, self._panel * 2))) for mark, edges in placed]

    def _jpeg(self, frame: int) -> str:
        file = io.BytesIO()
        self._result.pictures.picture(frame, fit(self._result.size, _PICTURE)).save(file, "JPEG")
        return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"


def _place(edges: Box) -> str:
    x1, y1, x2, y2 = edges
    return f"left:{x1:.2%};top:{y1:.2%};width:{x2 - x1:.2%};height:{y2 - y1:.2%}"


def _label_width(label: str) -> float:
    """Enough for it in a browser. A letter that Pillow's font may lack counts as a wide one."""
    plain = "".join(filter(str.isascii, label))
    return _WIDEST_FONT * _FONT.getlength(plain) + _FONT_SIZE * (len(label) - len(plain) + 0.5)
