"""A video with its boxes moving, above the captions that they belong to."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from PIL import Image
from tqdm import tqdm

from cvae_grounding.core.io.encoding import write_mp4
from cvae_grounding.core.io.videos import Video
from cvae_grounding.core.predictions import points_of
from cvae_grounding.outputs.plotting.frames import fit
from cvae_grounding.outputs.plotting.grounded import GroundedPicture
from cvae_grounding.outputs.plotting.marks import Mark, draw_marks
from cvae_grounding.outputs.plotting.motion import point_at
from cvae_grounding.outputs.plotting.overlay import draw_caption

_SIDES = (640, 1280)  # the longer side is brought within these
_NARROWEST = 320  # of the captions
_FASTEST = 60  # frames a second
_MOST_CAPTIONS = 4  # at once
_LETTERS_A_SIDE = 32


class _Shown(NamedTuple):
    """A caption while it is on show. Its first word has the colour of rank `first`."""

    result: GroundedPicture
    first: int
    strip: Image.Image


def write_movie(
    source: Path,
    results: Sequence[GroundedPicture],
    path: Path,
    span: tuple[float, float] | None = None,
) -> None:
    """Write `span` of the video `source`, or all of it. Each result shows during its own span."""
    results = sorted(results, key=_span)
    side = min(max(*results[0].size, _SIDES[0]), _SIDES[1])
    size, text = fit(results[0].size, (side, side)), side // _LETTERS_A_SIDE
    width, margin = _even(max(size[0], _NARROWEST)), text // 2
    at_starts = _on_show(results, [_span(own)[0] for own in results], width - margin, text)
    below = max(sum(shown.strip.height for shown in own) for own in at_starts)
    blank = Image.new("RGB", (width, _even(size[1] + margin + below)), "white")
    with Video(source) as video:
        start, end = span = span or (0, video.duration)
        rate = Fraction(min(video.frame_rate, _FASTEST)).limit_denominator(1001) or Fraction(1)
        cuts, numbers = video.cuts(span), range(max(round((end - start) * rate), 1))

        def times() -> Iterator[float]:
            return (start + (number + 0.5) / rate for number in numbers)

        def drawn(time: float, frame: Image.Image, captions: Sequence[_Shown]) -> Image.Image:
            sheet, picture = blank.copy(), frame.resize(size, Image.Resampling.BILINEAR)
            marks = [mark for shown in captions for mark in _marks(shown, time, cuts)]
            draw_marks(picture, marks, results[0].size, text)
            sheet.paste(picture, ((width - size[0]) // 2, 0))
            tops = accumulate((own.strip.height for own in captions), initial=size[1] + margin)
            for shown, top in zip(captions, tops, strict=False):
                sheet.paste(shown.strip, (margin, top))
            return sheet

        on_show = _on_show(results, times(), width - margin, text)
        sheets = map(drawn, times(), video.frames(times()), on_show)
        bar = tqdm(sheets, "Drawing", len(numbers), leave=False, unit="", disable=None)
        write_mp4(path, bar, blank.size, rate)


def _on_show(
    results: Sequence[GroundedPicture], times: Iterable[float], width: int, text: int
) -> Iterator[list[_Shown]]:
    """The captions at each of the rising `times`. Only their strips are held."""
    coming, shown = deque(results), list[_Shown]()
    for time in times:
        shown = [own for own in shown if time < _span(own.result)[1]]
        while coming and _span(coming[0])[0] <= time and len(shown) < _MOST_CAPTIONS:
            if time < _span(result := coming.popleft())[1]:
                first = max((own.first + len(own.result.words) for own in shown), default=0)
                shown.append(_Shown(result, first, draw_caption(result, width, text, first)))
        yield shown


def _marks(shown: _Shown, time: float, cuts: Sequence[float]) -> Iterator[Mark]:
    result, (start, end) = shown.result, _span(shown.result)
    assert result.pictures.timing is not None
    step = (end - start) / len(result.pictures.timing.seconds)
    for rank, word in enumerate(result.words, shown.first):
        if point := point_at(points_of(word), time, step, cuts):
            yield Mark(result.spelling(word), rank, [point.box, *point.members], point.confidence)


def _span(result: GroundedPicture) -> tuple[float, float]:
    """To the millisecond, so that a subtitle does not overlap the next by a rounding error."""
    assert result.pictures.span is not None
    start, end = result.pictures.span
    return round(start, 3), round(end, 3)


def _even(side: int) -> int:
    return side + side % 2
