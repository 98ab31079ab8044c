"""Subtitles, which pysubs2 parses: SRT, WebVTT, SBV, ASS, SSA and TTML."""

import html
import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from pysubs2 import SSAEvent, SSAFile

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.limits import check_text
from cvae_grounding.data.formats.own.records import Reading, Record

SUBTITLE_SUFFIXES = (".srt", ".vtt", ".ass", ".ssa", ".sbv", ".ttml")

_START = re.compile(r"\s*(?:WEBVTT|\[Script Info\]|\d+ *\n[\d:.,]+ *-->)")
_ASS_EVENTS = re.compile(r"^\[Events\]\n+(Format:.*)?", re.MULTILINE)
_ASS_COLUMNS = re.compile(r"Format: *\w+, *Start, *End(, *\w+){6}, *Text", re.IGNORECASE)
_TIME = r"(?:(\d\d?): ?)?(\d\d?): ?(\d\d?)(?:(?:[.,]|:(?=\d{3}))(\d{1,3})\d{0,6})?"
_HEADING = re.compile(
    rf"""^(?:\d+\n | (?<=\n\n)(?:\d+\n\n | (?!.*->).+\n))?  # a cue's number or name
    (?=.*--> | \d+:\ ?\d+:)  # "10:30 -> 11:00" is a line of text
    {_TIME} (?:\s*[-\u2013]{{1,3}}\ ?>\s* | ,) {_TIME}  # SBV has the comma
    (?:[ \t].*)?$  # its position
    """,
    re.MULTILINE | re.VERBOSE,
)
_BLOCK_START = re.compile(r"(?<=\n\n)(?=.)|(?<=\n)(?=\d+\n.*-->)")
_BAD_HEADING = re.compile(r"(?:.+\n)?.*\d.*-->|\d+\n.")
_NOT_A_CUE = re.compile(r"WEBVTT|(?:NOTE|STYLE|REGION)\s")
# What pysubs2 would take for a part of a time, or for markup. {\an8} and {y:i} are markup.
_MISREAD = re.compile(r":|\{(?!\\|\w:)")
_WORD_TIME = re.compile(r"<\d+:[\d:.]+>")
# A pronunciation above a word, a tag such as <i> or <v Anna>, or the outline of an ASS drawing.
_MARKUP = re.compile(r"<rt>[^<]*|</?[A-Za-z][^<>]*>|\{(?=[^{}]*\\p[1-9])[^{}]*\}[^{]*")
_INSTANT_MS = 50  # too short to be read, or to be seen as a gap


class _Cue(NamedTuple):
    start: int  # in milliseconds
    end: int
    lines: tuple[str, ...]
    styled: str  # the text with its markup


def is_subtitles(path: Path, text: str) -> bool:
    return path.suffix.lower() in SUBTITLE_SUFFIXES or _START.match(text) is not None


def read_subtitles(reading: Reading, text: str) -> None:
    lines = [line.strip() for line in text.split("\n")]
    check_text(max(lines, key=len), reading.path)
    cues = [cue for cue in map(_cue, _events(reading, "\n".join(lines))) if cue.lines]
    reading.layout = "subtitles"
    if _is_rolling(cues):
        reading.layout, cues = "rolling subtitles", _unrolled(cues)
    # ASS repeats a line in each of its layers.
    for start, end, words in dict.fromkeys((c.start, c.end, " ".join(c.lines)) for c in cues):
        fields = {"start": start / 1000, "end": end / 1000, "text": words}
        reading.records.append(Record(f"{reading.path}, subtitle at {start / 1000:g} s", fields))


def _events(reading: Reading, text: str) -> SSAFile:
    if events := _ASS_EVENTS.search(text):
        if events[1] and not _ASS_COLUMNS.fullmatch(events[1]):  # pysubs2 assumes the usual ones
            raise InputError(
                f"{reading.path}: its events lack the ten usual columns of ASS. Save it again "
                "with a subtitle editor, or as SRT."
            )
        # On a section's heading, pysubs2 would set up Python's root logger.
        text = "\n".join(re.findall("^Dialogue:.*", text, re.MULTILINE))
        kind = "ssa" if "Marked" in events[0] else "ass"
    elif text.lstrip().startswith("<"):
        kind = "ttml"
    else:
        kind, text = "srt", _as_plain_srt(reading, text)
    try:
        return SSAFile.from_string(text, kind, keep_html_tags=True)
    except (ValueError, SyntaxError, NotImplementedError, RecursionError) as error:
        raise InputError(
            f"{reading.path}: not valid {kind.upper()} ({str(error)[:100]}). Correct it, or save "
            "it as SRT."
        ) from None


def _as_plain_srt(reading: Reading, text: str) -> str:
    """To pysubs2, all that follows a cue is its text, up to the next times in SRT's full form."""
    blocks, line = [], 1
    for block in _BLOCK_START.split(_WORD_TIME.sub("", text)):
        if _HEADING.search(block) or not (_NOT_A_CUE.match(block) or _BAD_HEADING.match(block)):
            blocks.append(block.strip())
        elif not _NOT_A_CUE.match(block):
            kind = "Left out, subtitles without readable times"
            reading.notices.add(kind, f"{reading.path}, line {line}")
        line += block.count("\n")
    _, *parts = _HEADING.split("\n\n".join(blocks))
    if not parts and re.search(r"\d:\d|->", text):
        raise InputError(
            f"{reading.path}: has no subtitle with readable times. Write them as in "
            "00:00:01,000 --> 00:00:03,500."
        )
    srt, size = [], _HEADING.groups + 1
    for *times, words in (parts[at : at + size] for at in range(0, len(parts), size)):
        srt.append("{}:{}:{},{} --> {}:{}:{},{}".format(*(number or 0 for number in times)))
        # A last line of digits is taken for the next cue's number, so each gets one.
        srt += _MISREAD.sub(lambda sign: f"&#{ord(sign[0])};", words), "0"
    return "\n".join(srt)


def _cue(event: SSAEvent) -> _Cue:
    text = html.unescape(SSAEvent(text=_MARKUP.sub("", event.text)).plaintext)
    lines = (" ".join(line.split()) for line in text.split("\n"))
    return _Cue(max(event.start, 0), max(event.end, 0), tuple(filter(None, lines)), event.text)


def _carried(before: _Cue, cue: _Cue) -> int:
    """How many of a cue's first lines stay on screen from the cue before it."""
    if abs(cue.start - before.end) > _INSTANT_MS:
        return 0
    most = min(len(before.lines), len(cue.lines))
    counts = [n for n in range(most, 0, -1) if before.lines[-n:] == cue.lines[:n]]
    return min(counts, key=lambda n: n == len(cue.lines), default=0)  # a line may be said twice


def _is_rolling(cues: Sequence[_Cue]) -> bool:
    """Whether lines stay on screen by design, and not because somebody repeats one.

    YouTube's automatic captions move each line up, after echoing it for an instant. Karaoke shows
    a line again for each word that it highlights.
    """
    pairs = [(before, cue) for before, cue in pairwise(cues) if _carried(before, cue)]
    has_echo = any(0 < cue.end - cue.start <= _INSTANT_MS for _, cue in pairs)
    changes = sum(before.styled != cue.styled for before, cue in pairs)
    return has_echo or 0 < len(cues) <= 2 * changes


def _unrolled(cues: Sequence[_Cue]) -> list[_Cue]:
    """Each line once, for as long as it is the newest."""
    spoken = [cues[0]]
    for before, cue in pairwise(cues):
        if lines := cue.lines[_carried(before, cue) :]:
            spoken.append(cue._replace(lines=lines))
        else:
            spoken[-1] = spoken[-1]._replace(end=cue.end)
    return spoken
