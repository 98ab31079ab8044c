"""`predict --captions`: each caption of a file, grounded in its own picture."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from tqdm import tqdm

from cvae_grounding.core.errors import InputError, listed
from cvae_grounding.core.samples import Sentence
from cvae_grounding.core.segments import Span
from cvae_grounding.data.formats.own.agreement import require_same_folders, require_same_times
from cvae_grounding.data.formats.own.album import Album
from cvae_grounding.data.formats.own.classes import require_language
from cvae_grounding.data.formats.own.ids import has_suffix
from cvae_grounding.data.formats.own.rows import Row
from cvae_grounding.data.formats.own.samples import CaptionsFile, read_captions
from cvae_grounding.data.formats.own.summary import report_captions
from cvae_grounding.features.extraction.runtime import batches
from cvae_grounding.grounding.grounder import Grounder, ground_prepared, reader_of
from cvae_grounding.grounding.predict.inputs import Input, require_own_pictures
from cvae_grounding.grounding.predict.job import ANOTHER_LANGUAGE
from cvae_grounding.grounding.predict.output import Output
from cvae_grounding.grounding.sources import Prepared

_SAMPLES_AT_ONCE = 64  # of a store


@dataclass
class _Task:
    """A picture or segment with its captions, by their numbers in the file."""

    item: Input
    span: Span | None
    sentences: dict[int, Sentence] = field(default_factory=dict)


def ground_file(
    model: Grounder,
    inputs: Sequence[Input],
    path: Path,
    fields: str | None,
    album: Album,
    output: Output,
) -> None:
    """Every caption gets a line. One whose picture is missing or unreadable says so in `error`."""
    tasks, strays = _tasks(inputs, path, fields) if inputs else ([], {})
    sentences = [sentence for task in tasks for sentence in task.sentences.values()]
    require_language(sentences, model.language, path, ANOTHER_LANGUAGE)
    require_own_pictures((task.item for task in tasks), album)
    bar = tqdm(desc="Grounding", total=len(sentences), unit="", leave=False, disable=None)
    with output.filling(album), bar:
        if strays:
            output.failures.append(
                f"{path}: the pictures of {len(strays):,} captions are not among the inputs."
            )
        for number, (sample_id, sentence) in strays.items():
            _add_failed(output, number, sample_id, None, sentence, "No input has this name.")
        for part in _parts(tasks, model):
            captions = [
                (number, task.item, prepared, sentence)
                for task, prepared in _read(part, model, album, output)
                for number, sentence in task.sentences.items()
            ]
            results = ground_prepared(model, [caption[2:] for caption in captions])
            for (number, item, *_), result in zip(captions, results, strict=True):
                output.add(number, item, result, album)
            bar.update(sum(len(task.sentences) for task in part))


def _tasks(
    inputs: Sequence[Input], path: Path, fields: str | None
) -> tuple[list[_Task], dict[int, tuple[str, Sentence]]]:
    """And by their numbers, the captions that have no input, each after its sample's id."""
    by_id = defaultdict(list)
    for item in inputs:
        by_id[item.id].append(item)
    file = read_captions(path, by_id.keys(), any(item.is_video for item in inputs), fields)
    report_captions(file, splits=False)
    require_same_folders(
        file.source, lambda name: by_id[name][0].file if name in by_id else None, file.row_ids
    )
    tasks: dict[str, _Task] = {}
    strays = {}
    number = 0
    for row, sample_id in zip(file.source.rows, file.row_ids, strict=True):
        # A store has each segment under its own id, while a video file holds them all.
        items = by_id.get(sample_id) or by_id.get(file.source.found[row.name] or "", [])
        if len({item.path.resolve() for item in items}) > 1:
            raise InputError(
                f"{row.record.where}: {row.name!r} could mean {items[0].path} or {items[1].path}. "
                "Give only one of them, or the folder that holds both."
            )
        if items and items[0].store and row.span:
            require_same_times(items[0].store, items[0].id, row.span, row.record.where)
        for sentence in _sentences(row):
            if not items:
                strays[number] = sample_id, sentence
            else:
                item = items[0]._replace(facts=_facts(file, row, sample_id, items[0]))
                if row.span and item.is_video:
                    item = item._replace(id=sample_id)
                tasks.setdefault(item.id, _Task(item, row.span)).sentences[number] = sentence
            number += 1
    if not tasks:
        raise InputError(
            f"{path}: none of its names ({listed(file.source.found, 3)}) is among the inputs "
            f"({listed(by_id, 3)}). Check both."
        )
    return list(tasks.values()), strays


def _facts(file: CaptionsFile, row: Row, sample_id: str, item: Input) -> dict[str, object]:
    """What the file says of a sample. Not every store knows the name of its picture."""
    facts = {
        "picture": row.name if item.store and has_suffix(row.name) else None,
        "coco_id": file.coco_ids.get(sample_id),
        "split": file.splits.get(sample_id),
    }
    return {key: value for key, value in facts.items() if value is not None}


def _sentences(row: Row) -> list[Sentence]:
    """One for each caption, even for one without a word, which training leaves out."""
    by_text = {sentence.text: sentence for sentence in row.sentences}
    return [by_text.get(text, Sentence((), text=text)) for text in row.texts]


def _parts(tasks: Sequence[_Task], model: Grounder) -> Iterator[list[_Task]]:
    """Pictures go in the extractor's own batches, so a bad one is met before any is worked on."""
    for (stored, video), alike in groupby(tasks, lambda t: (bool(t.item.store), t.item.is_video)):
        size = _SAMPLES_AT_ONCE if stored else 1 if video else reader_of(model).extractor.batch_size
        yield from batches(alike, size)


def _read(
    tasks: Sequence[_Task], model: Grounder, album: Album, output: Output
) -> list[tuple[_Task, Prepared]]:
    """Those tasks that can be read, each with its features."""
    first, reader = tasks[0], reader_of(model)
    try:
        if first.item.is_video and first.item.store is None:
            return [(first, reader.segment(first.item.path, first.span))]
        sources, backdrops = zip(*(task.item.read(album) for task in tasks), strict=True)
        return list(zip(tasks, reader.read(sources, backdrops, [""] * len(tasks)), strict=True))
    except InputError as error:
        if len(tasks) > 1:
            return [read for task in tasks for read in _read([task], model, album, output)]
        output.failures.append(str(error))
        for number, sentence in first.sentences.items():
            _add_failed(output, number, first.item.id, str(first.item.path), sentence, str(error))
        return []


def _add_failed(
    output: Output, number: int, sample_id: str, source: str | None, sentence: Sentence, cause: str
) -> None:
    line = {"id": sample_id, "source": source, "overlay": None, "text": sentence.text}
    caption = " ".join(sentence.tokens)
    output.add_line(number, line | {"caption": caption, "size": None, "words": [], "error": cause})
