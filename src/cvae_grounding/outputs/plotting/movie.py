"""A video with its boxes moving, above the captions that they belong to."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from PIL import Image
from tqdm import tqdm

from cvae_grounding.core.io.files import replacing
from cvae_grounding.core.io.mp4 import write_mp4
from cvae_grounding.core.io.videos import Video
from cvae_grounding.core.predictions import points_of
from cvae_grounding.core.segments import Span
from cvae_grounding.outputs.plotting.frames import fit
from cvae_grounding.outputs.plotting.motion import point_at
from cvae_grounding.outputs.plotting.overlay import draw_caption, draw_marks
from cvae_grounding.outputs.plotting.style import word_marks

if TYPE_CHECKING:
    from cvae_grounding.outputs.result import Result

_SIDES = (640, 1280)  # the longer side is brought within these
_NARROWEST_CAPTION = 320
_HIGHEST_RATE = 60
_MOST_CAPTIONS = 4  # at once
_LETTERS_A_SIDE = 32


class _Subtitle(NamedTuple):
    """A caption while it is on screen. Its first grounded word has the colour of `first_rank`."""

    result: "Result"
    first_rank: int
    image: Image.Image


def write_movie(
    source: Path, results: Sequence["Result"], path: Path, span: Span | None = None
) -> None:
    """Write `span` of the video `source`, or all of it. Each result shows during its own span."""
    results, box_size = sorted(results, key=_span), results[0].size
    side = min(max(*box_size, _SIDES[0]), _SIDES[1])
    size, font_size = fit(box_size, (side, side)), side // _LETTERS_A_SIDE
    width, margin = max(size[0] + size[0] % 2, _NARROWEST_CAPTION), font_size // 2

    def subtitles_at(times: Iterable[float]) -> Iterator[list[_Subtitle]]:
        """Those on screen at each of the rising `times`. Each is drawn once, when it appears."""
        coming, shown = deque(results), list[_Subtitle]()
        for time in times:
            shown = [subtitle for subtitle in shown if time < _span(subtitle.result)[1]]
            while coming and _span(coming[0])[0] <= time and len(shown) < _MOST_CAPTIONS:
                if time < _span(result := coming.popleft())[1]:
                    rank = max((s.first_rank + len(s.result.groups()) for s in shown), default=0)
                    image = draw_caption(result, width - margin, font_size, rank)
                    shown.append(_Subtitle(result, rank, image))
            yield shown

    def draw(time: float, frame: Image.Image, subtitles: Sequence[_Subtitle]) -> Image.Image:
        sheet, top, marks = Image.new("RGB", sheet_size, "white"), size[1] + margin, []
        for result, first_rank, image in subtitles:
            sheet.paste(image, (margin, top))
            top += image.height
            step = (_span(result)[1] - _span(result)[0]) / len(result.pictures.times)
            for rank, words in enumerate(result.groups(), first_rank):
                for word in words:
                    point = point_at(points_of(word), time, step, cuts)
                    marks += word_marks(result.spelling(word), rank, point, box_size)
        draw_marks(picture := frame.resize(size, Image.Resampling.BILINEAR), marks, font_size)
        sheet.paste(picture, ((width - size[0]) // 2, 0))
        return sheet

    at_starts = subtitles_at(_span(result)[0] for result in results)
    height = size[1] + margin + max(sum(s.image.height for s in shown) for shown in at_starts)
    sheet_size = width, height + height % 2  # H.264 needs even sides
    with Video(source) as video, replacing(path) as scratch:
        start, end = span = span or (0, video.duration)
        rate = Fraction(min(video.frame_rate, _HIGHEST_RATE)).limit_denominator(1001) or Fraction(1)
        times = [start + (n + 0.5) / rate for n in range(max(round((end - start) * rate), 1))]
        cuts = video.cuts(span)
        sheets = map(draw, times, video.frames(times), subtitles_at(times))
        bar = tqdm(sheets, "Drawing", len(times), leave=False, unit="", disable=None)
        write_mp4(scratch, bar, sheet_size, rate)


def _span(result: "Result") -> Span:
    """To the millisecond, so that a subtitle does not overlap the next by a rounding error."""
    assert result.pictures.span is not None
    return round(result.pictures.span[0], 3), round(result.pictures.span[1], 3)
