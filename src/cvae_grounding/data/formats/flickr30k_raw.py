"""Flickr30k Entities as released: `Sentences/<id>.txt` and `Annotations/<id>.xml`.

The benchmark grounds one word of each phrase, and the script that chose those words was never
published. Here it is the phrase's last word, and its box encloses all the boxes of the phrase.
The phrases themselves are kept too, whatever their last word.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.files import expecting, read_lines, read_text
from cvae_grounding.core.samples import Box, GivenPhrase, Mention, Sample, Sentence
from cvae_grounding.text.english import singular

_OPENER = "[/EN#"
_CLASS_COUNT = 100


def read_release(
    folder: Path, classes: Sequence[str] | None = None
) -> tuple[tuple[str, ...], dict[str, Sample]]:
    """The classes, and the samples by id. Punctuation is dropped.

    Args:
        folder: Holds `Sentences` and `Annotations`.
        classes: By default, the singulars of the words that end 100 or more boxed phrases.
    """
    samples = []
    for path in sorted((folder / "Sentences").glob("[!.]*.txt")):
        size, boxes = _read_boxes(folder / "Annotations" / f"{path.stem}.xml")
        with expecting(path, "a Flickr30k Entities sentence file"):
            sentences = tuple(_sentence(line, boxes) for line in read_lines(path))
        samples.append(Sample(path.stem, sentences, size))
    words = Counter(m.label for sample in samples for s in sample.sentences for m in s.mentions)
    if classes is None:
        classes = _common_singulars(words)
    known = set(classes)
    forms = {word: word if word in known else singular(word, known) for word in words}
    labels = {word: form for word, form in forms.items() if form in known}
    return tuple(classes), {
        sample.id: replace(sample, sentences=tuple(_label(s, labels) for s in sample.sentences))
        for sample in samples
    }


def has_letters(word: str) -> bool:
    """Whether a word has a letter or a digit. Any other is punctuation, and no token."""
    return any(map(str.isalnum, word))


def _read_boxes(path: Path) -> tuple[tuple[int, int], dict[str, Box]]:
    """The picture's size, and the enclosing box of each chain that has any."""
    try:
        annotation = ElementTree.fromstring(read_text(path))
    except ElementTree.ParseError as error:
        raise InputError(f"{path}: not valid XML ({error}). Unpack it again.") from None
    boxes: dict[str, Box] = {}
    with expecting(path, "a Flickr30k Entities annotation"):
        for item in annotation.iter("object"):
            if (drawn := item.find("bndbox")) is None:
                continue
            x1, y1, x2, y2 = (_number(drawn, tag) - 1 for tag in ("xmin", "ymin", "xmax", "ymax"))
            for chain in (str(name.text) for name in item.findall("name")):
                left, top, right, bottom = boxes.get(chain, (x1, y1, x2, y2))
                boxes[chain] = min(left, x1), min(top, y1), max(right, x2), max(bottom, y2)
        return (_number(annotation, "size/width"), _number(annotation, "size/height")), boxes


def _number(element: ElementTree.Element, tag: str) -> int:
    if (text := element.findtext(tag)) is None:
        raise KeyError(tag)
    return int(text)


def _sentence(line: str, boxes: Mapping[str, Box]) -> Sentence:
    """Every boxed phrase gets a mention, labelled for now with its last word."""
    tokens: list[str] = []
    written, mentions, phrases = [], [], []
    chain, start = None, 0
    for token in line.split():
        if token.startswith(_OPENER):
            chain, start = token.removeprefix(_OPENER).partition("/")[0], len(tokens)
            continue
        word = token if chain is None else token.removesuffix("]")
        written.append(word)
        if has_letters(word):
            tokens.append(word)
        if chain is not None and word != token:
            boxed = (boxes[chain],) if chain != "0" and chain in boxes else ()
            if len(tokens) > start:
                phrases.append(GivenPhrase(start, len(tokens), boxed, (0,) * len(boxed)))
                mentions += [Mention(len(tokens) - 1, tokens[-1].lower(), boxed)] if boxed else []
            chain = None
    if chain is not None:
        raise ValueError(f"a phrase is never closed in {line!r}")
    return Sentence(tuple(tokens), tuple(mentions), " ".join(written), tuple(phrases))


def _common_singulars(words: Mapping[str, int]) -> list[str]:
    counts: Counter[str] = Counter()
    for word, count in words.items():
        counts[singular(word, words)] += count
    return sorted(word for word, count in counts.items() if count >= _CLASS_COUNT)


def _label(sentence: Sentence, labels: Mapping[str, str]) -> Sentence:
    """Keep the mentions whose word has a class, and label them with it."""
    kept = (mention for mention in sentence.mentions if mention.label in labels)
    mentions = (Mention(m.position, labels[m.label], m.boxes, m.frames) for m in kept)
    return replace(sentence, mentions=tuple(mentions))
