"""The work of `predict`. An input that cannot be used is listed and left out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, islice
from pathlib import Path

from tqdm import tqdm

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.samples import Sentence
from cvae_grounding.data.formats.own.classes import require_language
from cvae_grounding.grounding.grounder import (
    Grounder,
    ground_prepared,
    promising_in,
    reader_of,
    require_detection,
)
from cvae_grounding.grounding.predict.inputs import (
    Input,
    inputs_at,
    match_captions,
    require_same_pictures,
)
from cvae_grounding.grounding.predict.output import Output
from cvae_grounding.grounding.search import Ranking, on_original
from cvae_grounding.outputs.exporting.categories import Categories
from cvae_grounding.outputs.result import Result
from cvae_grounding.text.tokens import tokenize

_Line = tuple[int, Input, Result]  # its number in the output, what it is about, and the answer

_STORED_AT_ONCE = 64
_ANOTHER_LANGUAGE = "For those, use a model that was trained with --data.language {code}."


def predict_all(
    model: Grounder,
    paths: Sequence[Path],
    caption: str | None,
    captions: Path | None,
    fields: str | None,
    classes: Categories | None,
    output: Output,
    top: int | None = None,
) -> None:
    """Ground `caption` in every input, or each of `captions` in its own; or find the `classes`.

    Given none of those, it writes captions. `top` keeps only the best results of `caption`.
    """
    if classes:
        require_detection(model)
    inputs, unmatched = list[Input](), list[Input]()
    for path in dict.fromkeys(paths):
        try:
            inputs += inputs_at(path, model, output.folder)
        except InputError as error:
            output.failures.append(str(error))
    model.require(caption, media=any(item.store is None for item in inputs))
    if captions is not None and inputs:
        inputs, unmatched = match_captions(inputs, captions, fields)
    else:
        sentence = None if caption is None else Sentence(tokenize(caption), text=caption)
        if top and sentence:
            inputs = _promising(inputs, model, sentence, top)
        inputs = [replace(item, captions={n: sentence}) for n, item in enumerate(inputs)]
    sentences = [sentence for item in inputs for sentence in item.captions.values()]
    given = [sentence for sentence in sentences if sentence is not None]
    require_language(given, model.language, captions or "--caption", _ANOTHER_LANGUAGE)
    require_same_pictures(inputs, output.album)
    with output.writing():
        if count := sum(len(item.captions) for item in unmatched):
            output.failures.append(
                f"{captions}: the pictures of {count:,} captions are not among the inputs."
            )
        for item in unmatched:
            output.add_error(item, "No input has this name.")
        lines = _lines(inputs, model, classes, output, lists_errors=captions is not None)
        for line in _best(lines, top) if top else lines:
            output.add(*line)


def _promising(
    inputs: Sequence[Input], model: Grounder, caption: Sentence, top: int
) -> list[Input]:
    """Without the stored samples that will hardly be among the best."""
    stores = dict.fromkeys(item.store for item in inputs if item.store)
    ids = {store: set(promising_in(model, store, caption, top)) for store in stores}
    return [item for item in inputs if item.store is None or item.sample.id in ids[item.store]]


def _best(lines: Iterable[_Line], top: int) -> Iterator[_Line]:
    ranking = Ranking[Input](top)
    for _, item, result in lines:
        ranking.add(item, result)
    for number, (item, result) in enumerate(ranking.best):
        yield (
            number,
            item,
            on_original(result, item.store, item.sample.id) if item.store else result,
        )


def _lines(
    inputs: Sequence[Input],
    model: Grounder,
    classes: Categories | None,
    output: Output,
    lists_errors: bool,
) -> Iterator[_Line]:
    """`lists_errors`: whether the captions of an input that fails get lines too."""
    batches, total = list(_batches(inputs, model))[::-1], sum(len(i.captions) for i in inputs)
    with tqdm(desc="Predicting", total=total, unit="", leave=False, disable=None) as bar:
        while batches:
            try:
                results = _ground(batch := batches.pop(), model, classes, output)
            except InputError as error:
                if len(batch) > 1:  # one at a time, to find which is at fault
                    batches += [[item] for item in reversed(batch)]
                    continue
                output.failures.append(str(error))
                if lists_errors:
                    output.add_error(batch[0], str(error))
            else:
                places = [(number, item) for item in batch for number in item.captions]
                yield from ((*place, result) for place, result in zip(places, results, strict=True))
            bar.update(sum(len(item.captions) for item in batch))


def _batches(inputs: Sequence[Input], model: Grounder) -> Iterator[list[Input]]:
    """Pictures go in the extractor's own batches, so a bad one is met before any is worked on."""
    for (is_stored, is_video), group in groupby(inputs, lambda i: (bool(i.store), i.is_video)):
        size = (
            1
            if is_video
            else _STORED_AT_ONCE
            if is_stored
            else reader_of(model).extractor.batch_size
        )
        while batch := list(islice(group, size)):
            yield batch


def _ground(
    batch: Sequence[Input], model: Grounder, classes: Categories | None, output: Output
) -> list[Result]:
    """A result for each caption. Each input is read once, however many captions it has."""
    first, reader = batch[0], reader_of(model)
    sources, pictures = zip(*(item.read(output.album) for item in batch), strict=True)
    if classes and len(batch) == 1:  # so that an error does not start with an index
        return [model.detect(sources[0], classes, pictures[0], None, output.min_confidence)]
    if classes:
        return model.detect(sources, classes, pictures, None, output.min_confidence)
    if None in first.captions.values():
        return list(map(model.caption, sources, pictures))
    if first.is_video and first.store is None:
        prepared = [reader.segment(first.path, first.span)]
    else:
        prepared = reader.read(sources, pictures, [""] * len(batch))
    pairs = zip(prepared, batch, strict=True)
    asked = [(p, s) for p, item in pairs for s in item.captions.values() if s]
    return ground_prepared(model, asked, explain=output.report.has_room)
