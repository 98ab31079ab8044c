"""The phrases and true boxes that a user gives with a caption."""

import json
import math
import reprlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.files import parsing_json
from cvae_grounding.core.limits import check_caption, check_text
from cvae_grounding.core.samples import Box, GivenPhrase, Mention, Sentence
from cvae_grounding.core.timing import UNSTATED, Instant
from cvae_grounding.data.formats.own.records import Notices
from cvae_grounding.text.tokens import token_spans, tokenize


def holds_phrases(value: Any) -> bool:
    """Whether a field named `phrases` has spans. Other datasets use that name for plain text."""
    return value == [] or any(key in str(value) for key in ('"span"', "'span':"))


def annotated(
    sentences: list[Sentence], boxes: Any, phrases: Any, where: str, notices: Notices
) -> list[Sentence]:
    """A row's one sentence, with the values of its `boxes` and `phrases` fields."""
    box_entries = _entries(boxes, f"{where}, `boxes`")
    phrase_entries = _entries(phrases, f"{where}, `phrases`")
    if len(sentences) != 1:
        if box_entries or phrase_entries:
            raise InputError(f"{where}: has boxes or phrases, so it needs exactly one caption.")
        return sentences
    sentence = replace(sentences[0], mentions=_mentions(box_entries, sentences[0].tokens, where))
    if phrases is None:
        return [sentence]
    sentence, tokens = with_phrases(sentence, phrase_entries, where), token_spans(sentence.text)
    for phrase in sentence.phrases or ():
        start, end = phrase.span or (0, len(sentence.text))
        if tokens[phrase.start][0] < start or end < tokens[phrase.end - 1][1]:
            notices.add(
                "Check spans that cut a word", f"{where}, {sentence.text[start:end][:60]!r}"
            )
    return [sentence]


def with_phrases(sentence: Sentence, entries: Iterable[Any], where: str) -> Sentence:
    """The sentence with `{"span": [start, end]}` entries, each of which may have a true `box`."""
    tokens, phrases = token_spans(sentence.text), []
    mentions = {mention.position: mention for mention in sentence.mentions}
    check_caption(entries := list(entries), f"{where}, `phrases`")
    for entry in entries:
        with _reading(where, f"the phrase {reprlib.repr(entry)}", '{"span": [start, end]}'):
            start, end = span = _span(entry["span"])
        if not 0 <= start < end <= len(sentence.text):
            raise InputError(
                f"{where}: the span {list(span)} is not a part of a caption of "
                f"{len(sentence.text):,} characters. Count from 0, and end one past the phrase."
            )
        inside = [at for at, (first, last) in enumerate(tokens) if first < end and start < last]
        if not inside:
            raise InputError(
                f"{where}: the span {list(span)} is {sentence.text[start:end][:60]!r}, which holds "
                "no word. Count characters from 0."
            )
        phrase = GivenPhrase(inside[0], inside[-1] + 1, span=span)
        if entry.get("box") is not None:
            with _reading(where, "a box", '{"span": [0, 5], "box": [x1, y1, x2, y2]}'):
                box, frame, instant = _box(entry)
            phrase = replace(phrase, boxes=(box,), frames=(frame,), instants=(instant,))
            word = Mention(inside[-1], sentence.tokens[inside[-1]], (box,), (frame,))
            mentions.setdefault(word.position, replace(word, instants=(instant,)))
        phrases.append(phrase)
    in_order = tuple(mentions[position] for position in sorted(mentions))
    return replace(sentence, mentions=in_order, phrases=tuple(phrases))


def _entries(value: Any, where: str) -> list[Any]:
    """A field's list of objects. In a table, the cell holds their JSON."""
    with parsing_json(where):
        value = json.loads(value) if isinstance(value, str) else value
    return value if isinstance(value, list) else [value] if value else []


def _mentions(entries: list[Any], tokens: Sequence[str], where: str) -> tuple[Mention, ...]:
    """One for each word that has boxes. Those of several words go to the last."""
    found, starts = defaultdict(list), {}
    with _reading(where, "a box", '{"word": "dog", "box": [x1, y1, x2, y2]}'):
        for entry in entries:
            box, (first, last) = _box(entry), _place(entry, tokens, where)
            found[last].append(box)
            if first < last:
                starts[last] = first
    mentions = []
    for last in sorted(found):
        boxes, frames, instants = zip(*found[last], strict=True)
        mentions.append(Mention(last, tokens[last], boxes, frames, starts.get(last), instants))
    return tuple(mentions)


def _place(entry: dict[str, Any], tokens: Sequence[str], where: str) -> tuple[int, int]:
    """The first and last token of an entry's `word`."""
    check_text(entry["word"], where)
    words = tokenize(entry["word"])
    starts = [at for at in range(len(tokens)) if words and tokens[at : at + len(words)] == words]
    if not starts:
        raise InputError(f"{where}: {entry['word']!r} has a box but is not in the caption. Fix it.")
    occurrence = int(entry.get("occurrence", 1 if len(starts) == 1 else 0))
    if not 1 <= occurrence <= len(starts):
        raise InputError(
            f"{where}: {entry['word']!r} occurs {len(starts)} time(s) in the caption. "
            'Say which one has the box with "occurrence", counting from 1.'
        )
    return starts[occurrence - 1], starts[occurrence - 1] + len(words) - 1


def _span(value: Any) -> tuple[int, int]:
    start, end = map(float, value)  # pandas writes 12 as 12.0, and some tools put it in quotes
    if isinstance(value, str) or start % 1 or end % 1:
        raise ValueError("it is not two whole numbers of characters")
    return int(start), int(end)


def _box(entry: Any) -> tuple[Box, int, Instant | None]:
    """An entry's box and its extracted frame. Without a `frame`, also its time in the video."""
    x1, y1, x2, y2 = map(float, entry["box"])
    if not (-math.inf < x1 <= x2 < math.inf and -math.inf < y1 <= y2 < math.inf):
        raise ValueError(f"{entry['box']} is not left, top, right, bottom")
    key = next((k for k in ("frame", "video_frame", "seconds") if entry.get(k) is not None), None)
    if key is None:
        return (x1, y1, x2, y2), 0, UNSTATED
    if not 0 <= (value := float(entry[key])) < math.inf or (key != "seconds" and value % 1):
        raise ValueError(f"its `{key}` is {value:g}")
    if key == "frame":
        return (x1, y1, x2, y2), int(value), None
    return (x1, y1, x2, y2), 0, Instant(value, key == "video_frame")


@contextmanager
def _reading(where: str, what: str, example: str) -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError, OverflowError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f"{where}: {what} cannot be read ({cause}). Write each as {example}."
        ) from None
