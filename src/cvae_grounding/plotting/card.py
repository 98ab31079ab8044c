"""One result as HTML: its caption above the answer, p and q.

Each of the three panels has a layer for when nothing is pointed at, and one for each word. Style
rules alone choose the layer, so a card needs no script, and works in a notebook too.
"""

import base64
import io
from collections.abc import Sequence
from html import escape
from importlib.resources import files

import numpy as np

from cvae_grounding.core.predictions import GroundedWord
from cvae_grounding.core.samples import Box, Mention
from cvae_grounding.metrics.boxes import word_hits
from cvae_grounding.plotting.frames import fit
from cvae_grounding.plotting.grounded import GroundedPicture
from cvae_grounding.plotting.style import boxes_on, colour, fractions

_MOST_WORDS = 32
_MOST_REGIONS = 4
_LEAST_PROBABILITY = 0.05
_PICTURE = (480, 480)
_PANELS = {"p": "p, before reading the word", "q": "q, knowing the word"}


def stylesheet() -> str:
    """The `<style>` element that cards need. The pointer beats the keyboard's focus."""
    lit = ",\n".join(
        f".cvae-card:has(.word.w{n}:hover) .layer.w{n}, "
        f".cvae-card:not(:has(.word:hover)):has(.word.w{n}:focus) .layer.w{n}"
        for n in range(_MOST_WORDS)
    )
    rules = files(__package__).joinpath("card.css").read_text(encoding="utf-8")
    return f"<style>\n{rules}{lit} {{ display: block; }}\n</style>"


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
        self._frames_used: set[int] = set()

    def html(self) -> str:
        width, height = self._result.size
        panels = self._answer() + "".join(map(self._distribution, _PANELS))
        # As variables, the pictures are in the page once, however many layers show them.
        pictures = "".join(f";--f{n}:url({self._jpeg(n)})" for n in sorted(self._frames_used))
        title = f"<h2>{escape(self._title)}</h2>" if self._title else ""
        return (
            f'<section class="cvae-card" style="--shape:{width / height:.4f}{pictures}">{title}'
            f'<p class="caption">{self._caption()}</p><div class="panels">{panels}</div></section>'
        )

    def _caption(self) -> str:
        tokens = list(map(escape, self._result.tokens))
        for position in self._truth:
            miss = position in self._missed
            tokens[position] += f"<sup>{'✗ miss' if miss else '✓'}</sup>"
        for rank, word in enumerate(self._words):
            tokens[word.position] = (
                f'<span class="word w{rank}" tabindex="0" style="--c:{colour(rank)}">'
                f"{tokens[word.position]}</span>"
            )
        return " ".join(tokens) + ("" if self._words else " <em>(no word has a box)</em>")

    def _answer(self) -> str:
        frames = [self._judged_frame(word) for word in self._words]
        first = frames[0] if frames else 0
        at_rest = "".join(self._word_on(first, rank) for rank in range(len(frames)))
        layers = [self._word_on(frame, rank, alone=True) for rank, frame in enumerate(frames)]
        return self._panel("answer", (first, at_rest), list(zip(frames, layers, strict=True)))

    def _judged_frame(self, word: GroundedWord) -> int:
        """In a video, a word is judged on the frame that has its true box."""
        truth = self._truth.get(word.position)
        return truth.frames[0] if truth and word.frame not in truth.frames else word.frame

    def _word_on(self, frame: int, rank: int, alone: bool = False) -> str:
        word, parts = self._words[rank], []
        label = self._result.tokens[word.position]
        if alone and frame == word.frame:
            label += f" {word.probability:.0%}"
        for member, box in enumerate(boxes_on(word, frame)):
            kind = "member" if member else "lit" if alone else "plain"
            parts.append(self._box(box, kind, rank, "" if member else label))
        if (truth := self._truth.get(word.position)) and (alone or word.position in self._missed):
            pairs = zip(truth.boxes, truth.frames, strict=True)
            parts += [self._box(box, "true", rank) for box, own in pairs if own == frame]
        return "".join(parts)

    def _distribution(self, name: str) -> str:
        result, layers, at_rest = self._result, [], []
        first = self._judged_frame(self._words[0]) if self._words else 0
        for rank, word in enumerate(self._words):
            chances = result.distributions[name][word.position]
            order = np.argsort(-chances, kind="stable")
            frame = int(result.frames[order[0]])
            best, *others = order[result.frames[order] == frame][:_MOST_REGIONS]
            likely = [best, *(other for other in others if chances[other] >= _LEAST_PROBABILITY)]
            boxes = (
                self._box(result.boxes[n], "chance", rank, f"{chances[n]:.0%}", chances[n])
                for n in reversed(likely)
            )
            layers.append((frame, "".join(boxes)))
            for n in order[result.frames[order] == first][:1]:
                at_rest.append(self._box(result.boxes[n], "plain", rank))
        return self._panel(_PANELS[name], (first, "".join(at_rest)), layers)

    def _panel(self, title: str, at_rest: tuple[int, str], words: list[tuple[int, str]]) -> str:
        """Each layer is a frame and the boxes on it."""
        layers = []
        for rank, (frame, boxes) in enumerate([at_rest, *words], start=-1):
            self._frames_used.add(frame)
            if self._result.frames.any():
                boxes += f'<span class="frame">{self._result.pictures.name(frame)}</span>'
            name = "rest" if rank < 0 else f"w{rank}"
            layers.append(f'<div class="layer {name}" style="--f:var(--f{frame})">{boxes}</div>')
        view = f'<div class="view">{"".join(layers)}</div>'
        return f"<figure>{view}<figcaption>{title}</figcaption></figure>"

    def _box(self, box: Box, kind: str, rank: int, label: str = "", weight: float = 1) -> str:
        x1, y1, x2, y2 = fractions(box, self._result.size)
        place = f"left:{x1:.2%};top:{y1:.2%};width:{x2 - x1:.2%};height:{y2 - y1:.2%}"
        tag = f"<b>{escape(label)}</b>" if label else ""
        style = f"{place};--c:{colour(rank)};--weight:{weight:.2f}"
        return f'<div class="box {kind}" style="{style}">{tag}</div>'

    def _jpeg(self, frame: int) -> str:
        file = io.BytesIO()
        self._result.pictures.picture(frame, fit(self._result.size, _PICTURE)).save(file, "JPEG")
        return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
