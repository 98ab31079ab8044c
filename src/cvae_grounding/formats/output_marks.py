"""Telling our files by their content, in an output folder that has no manifest.

The first release wrote none, and a copy of a folder may have lost its hidden files.
"""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from cvae_grounding.core.errors import InputError
from cvae_grounding.formats.captions import EXTERNAL_DATA
from cvae_grounding.io.files import read_text

_REPORT_MARK = "Point at a word, or reach it with the Tab key, to light its box."
_PREDICTION_KEYS = {"id", "source", "overlay", "caption", "size", "words"}
_LATER_KEYS = {"text", "error", "picture", "coco_id", "split", "language"}  # not always written
_OVERLAY = re.compile(r"overlays/[\w-]*\.jpg")
_MISFITS = (InputError, OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError)


def recognise_outputs(folder: Path) -> Iterator[str]:
    """The names of the files that `test` or `predict` has written there."""
    if _passes(folder / "report.html", lambda text: _REPORT_MARK in text):
        yield "report.html"
    yield from _of_test(folder)
    with suppress(*_MISFITS):
        lines = [json.loads(line) for line in read_text(folder / "predictions.jsonl").splitlines()]
        if lines and all(line.keys() - _LATER_KEYS == _PREDICTION_KEYS for line in lines):
            yield "predictions.jsonl"
            yield from (own for line in lines if _OVERLAY.fullmatch(own := line["overlay"] or ""))


def _of_test(folder: Path) -> list[str]:
    marked = {
        "metrics.json": _json(_is_scores),
        "grounding-gt.json": _json(_is_submission),
        "grounding-gen.json": _json(_is_submission),
    }
    if not (found := [name for name, test in marked.items() if _passes(folder / name, test)]):
        return []
    # The rest could be anyone's, so they count only beside one of those.
    unmarked = {
        "captions.json": _json(lambda data: _is_submission(data) or _is_coco_results(data)),
        "misses.json": _json(lambda data: all(isinstance(n, int) for n in data.values())),
        "confidence.json": _json(lambda data: "calibration_error" in data),
        "per-class.txt": lambda text: "accuracy" in text.partition("\n")[0],
        "grounding-gt.json": _json(lambda data: [type(column) for column in data] == [list] * 4),
        "submission_yc2_bb.json": _json(lambda data: data.keys() == {"database"}),
    }
    found += [name for name, test in unmarked.items() if _passes(folder / name, test)]
    return [*found, "examples.png", "grounding-gt.pkl"]


def _passes(path: Path, test: Callable[[str], bool]) -> bool:
    with suppress(*_MISFITS):
        return test(read_text(path))
    return False


def _json(test: Callable[[Any], bool]) -> Callable[[str], bool]:
    """The value must pass, and be laid out just as `write_json` does it."""

    def passes(text: str) -> bool:
        data = json.loads(text)
        return test(data) and any(text == json.dumps(data, indent=n) + "\n" for n in (None, 2))

    return passes


def _is_scores(data: Any) -> bool:
    return "coverage" in data and all(isinstance(value, int | float) for value in data.values())


def _is_submission(data: Any) -> bool:
    return isinstance(data, dict) and data.get("external_data") == EXTERNAL_DATA


def _is_coco_results(data: Any) -> bool:
    is_list = isinstance(data, list) and all(list(row) == ["image_id", "caption"] for row in data)
    return is_list and len({row["image_id"] for row in data}) == len(data)
