"""A function's signature and docstring as a command line."""

from pathlib import Path
from typing import Annotated, Literal

import pytest

from cvae_grounding.cli.verbs import run
from cvae_grounding.core.errors import InputError


@pytest.fixture
def parse():
    given = {}

    def draw(
        source: Path | None = None,
        *,
        output: Path,
        caption: str | None = None,
        scores: list[str] | None = None,
        size: int = 768,
        format: Literal["csv", "coco"] = "csv",
        model: Annotated[str | None, {"nargs": "?", "const": "usual"}] = None,
        no_mp4: bool = False,
    ) -> None:
        """Draw boxes.

        Args:
            size: The side, at 100% zoom.
        """
        given.update(locals())

    def parse(*args):
        run({"draw": draw}, "tool", args)
        return given

    return parse


def test_each_kind_of_parameter_is_read(parse):
    given = parse("draw", "--output=out")
    assert (given["source"], given["output"], given["size"]) == (None, Path("out"), 768)
    assert (given["scores"], given["model"], given["no_mp4"]) == (None, None, False)
    given = parse("draw", "--no_mp4", "in", "--output=o", "--scores", "a", "1", "--model")
    assert (given["source"], given["scores"]) == (Path("in"), ["a", "1"])
    assert (given["model"], given["no_mp4"]) == ("usual", True)


@pytest.mark.parametrize(
    "text", ["null", "2024", "1e3", "no", "a: b", "[a]", "{", "a # b", "-", ""]
)
def test_text_and_paths_are_taken_as_typed(parse, text):
    given = parse("draw", text, f"--output={text}", "--caption", text, "--scores", text)
    assert (given["caption"], given["scores"]) == (text, [text])
    assert given["source"] == given["output"] == Path(text)


@pytest.mark.parametrize(
    ("args", "named"),
    [
        ([], "draw"),
        (["draw"], "output"),
        (["draw", "--output=o", "--size=big"], "size"),
        (["draw", "--output=o", "--format=xml"], "coco"),
        (["draw", "--output=o", "--colour"], "--colour"),
    ],
)
def test_a_bad_option_is_named_in_one_line(parse, args, named):
    with pytest.raises(InputError, match=named) as error:
        parse(*args)
    assert "\n" not in str(error.value)


def test_help_comes_from_the_docstring(parse, capsys):
    parse("--help")
    assert "Draw boxes." in capsys.readouterr().out
    with pytest.raises(SystemExit):
        parse("draw", "--help")
    assert "The side, at 100% zoom. (default: 768)" in capsys.readouterr().out
