"""The phrases that a user gives with a caption."""

import operator
import reprlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.limits import check_caption
from cvae_grounding.core.samples import GivenPhrase, Mention, Sentence
from cvae_grounding.data.formats.own.boxes import box_of, reading_box
from cvae_grounding.text.tokens import token_spans


def holds_phrases(value: Any) -> bool:
    """Other files too have a field named `phrases`, which is none of ours."""
    if isinstance(value, list):
        return not value or any(isinstance(entry, dict) and "span" in entry for entry in value)
    return (
        '"span"' in value if isinstance(value, str) else isinstance(value, dict) and "span" in value
    )


def with_phrases(sentence: Sentence, entries: Iterable[Any], where: str) -> Sentence:
    """The sentence with `{"span": [start, end]}` entries, each of which may have a true `box`."""
    tokens, phrases = token_spans(sentence.text), []
    mentions = {mention.position: mention for mention in sentence.mentions}
    check_caption(entries := list(entries), f"{where}, `phrases`")
    for entry in entries:
        start, end = span = _span(entry, sentence.text, where)
        inside = [at for at, (first, last) in enumerate(tokens) if first < end and start < last]
        if not inside:
            raise InputError(
                f"{where}: the span {list(span)} is {sentence.text[start:end][:60]!r}, which holds "
                "no word. Count characters from 0."
            )
        phrase = GivenPhrase(inside[0], inside[-1] + 1, span=span)
        if entry.get("box") is not None:
            with reading_box(where, '{"span": [0, 5], "box": [x1, y1, x2, y2]}'):
                box, frame, instant = box_of(entry)
            phrase = replace(phrase, boxes=(box,), frames=(frame,), instants=(instant,))
            word = Mention(inside[-1], sentence.tokens[inside[-1]], (box,), (frame,))
            mentions.setdefault(word.position, replace(word, instants=(instant,)))
        phrases.append(phrase)
    in_order = tuple(mentions[position] for position in sorted(mentions))
    return replace(sentence, mentions=in_order, phrases=tuple(phrases))


def cut_phrases(sentence: Sentence) -> Iterator[str]:
    """The given phrases that begin or end within a word, as they do if the count is off."""
    tokens = token_spans(sentence.text) if sentence.phrases else []
    for phrase in sentence.phrases or ():
        start, end = phrase.span or (0, len(sentence.text))
        if tokens[phrase.start][0] < start or end < tokens[phrase.end - 1][1]:
            yield sentence.text[start:end]


def _span(entry: Any, text: str, where: str) -> tuple[int, int]:
    try:
        if isinstance(span := entry["span"], str):
            raise TypeError
        start, end = (operator.index(_whole(value)) for value in span)
    except (LookupError, TypeError, ValueError):
        raise InputError(
            f"{where}: the phrase {reprlib.repr(entry)} cannot be read. Write each as "
            '{"span": [start, end]}, in characters.'
        ) from None
    if not 0 <= start < end <= len(text):
        raise InputError(
            f"{where}: the span {[start, end]} is not a part of a caption of {len(text):,} "
            "characters. Count from 0, and end one past the phrase."
        )
    return start, end


def _whole(value: Any) -> Any:
    """pandas writes 12 as 12.0, and some tools put it in quotes."""
    if isinstance(value, str):
        return int(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value
