"""The work of `predict`. An input that cannot be used is listed and left out."""

from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from cvae_grounding.core.samples import Sentence
from cvae_grounding.data.formats.own.album import Album
from cvae_grounding.data.formats.own.classes import require_language
from cvae_grounding.grounding.grounder import Grounder
from cvae_grounding.grounding.predict.inputs import Input, inputs_at, require_own_pictures
from cvae_grounding.grounding.predict.output import Output
from cvae_grounding.text.tokens import tokenize

ANOTHER_LANGUAGE = "For those, use a model that was trained with --data.language {code}."


def find_inputs(model: Grounder, paths: Sequence[Path], output: Output) -> list[Input]:
    inputs: list[Input] = []
    for path in dict.fromkeys(paths):
        with output.or_left_out():
            inputs += inputs_at(path, model, output.folder)
    model.require(media=any(item.store is None for item in inputs))
    return inputs


def predict_each(
    model: Grounder, inputs: Sequence[Input], caption: str | None, album: Album, output: Output
) -> None:
    """Ground `caption` in each input or, without one, write each its own."""
    if caption is not None:
        require_language(
            [Sentence(tokenize(caption))], model.language, "--caption", ANOTHER_LANGUAGE
        )
    require_own_pictures(inputs, album)
    with output.filling(album):
        for number, item in enumerate(
            tqdm(inputs, "Predicting", unit="", leave=False, disable=None)
        ):
            result = None
            with output.or_left_out():
                source, picture = item.read(album)
                if caption is None:
                    result = model.caption(source, picture)
                else:
                    result = model.ground(source, caption, picture)
            if result is not None:
                output.add(number, item, result, album)
