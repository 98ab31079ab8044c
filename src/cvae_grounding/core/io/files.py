"""Reading with clear errors, and writing without leaving half a file."""

import codecs
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.code_pages import western_text
from cvae_grounding.core.limits import (
    MAX_CONFIG_BYTES,
    MAX_CONFIG_DEPTH,
    MAX_CONFIG_VALUES,
    MAX_TEXT_BYTES,
)

_FORMULA_STARTS = tuple("=+-@\t\r")


def require_file(path: Path, remedy: str = "Check the path.") -> Path:
    """Return `path` if it is a file; otherwise say so, with `remedy`."""
    if not path.is_file():
        cause = "this is a folder, not a file" if path.is_dir() else "no such file"
        raise InputError(f"{path}: {cause}. {remedy}")
    return path


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    """The text of a file of at most `limit` bytes, with `\\n` line ends."""
    return read_text_and_encoding(path, limit)[0]


def read_text_and_encoding(path: Path, limit: int = MAX_TEXT_BYTES) -> tuple[str, str]:
    """What `read_text` gives, and the name of the encoding that it was read in."""
    try:
        if (size := require_file(path).stat().st_size) > limit:
            raise InputError(
                f"{path}: has {size:,} bytes; the limit is {limit:,}. Check that it is the right "
                "file, or split it."
            )
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the file's permissions.") from None
    encoding = "UTF-16" if data[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "UTF-8"
    try:
        text = data.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError:
        text, encoding = western_text(data, path), "Windows-1252"
    if "\0" in text:
        raise InputError(f"{path}: not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n"), encoding


def read_lines(path: Path) -> list[str]:
    """The lines of a text file that are not blank, stripped."""
    return [line.strip() for line in read_text(path).split("\n") if line.strip()]


def read_json(path: Path, object_hook: Callable[[dict[str, Any]], Any] | None = None) -> Any:
    try:
        return parse_json(read_text(path), path, object_hook=object_hook)
    except json.JSONDecodeError as error:
        raise invalid_json(f"{path}, line {error.lineno}", error) from None


def parse_json(text: str, where: object, **hooks: Any) -> Any:
    """`json.loads`, which refuses what is valid but beyond Python's limits."""
    try:
        return json.loads(text, **hooks)
    except json.JSONDecodeError:
        raise
    except RecursionError:
        cause = "its lists or objects are nested too deeply"
    except ValueError as error:  # such as a number of thousands of digits
        cause = str(error).partition(";")[0]
    raise InputError(f"{where}: {cause}. Check that it is the right file.")


def invalid_json(where: str, error: json.JSONDecodeError) -> InputError:
    return InputError(
        f"{where}: not valid JSON ({error.msg}, column {error.colno}). Correct it or, if the file "
        "was cut short, copy it again."
    )


def read_yaml(path: Path) -> Any:
    """A config."""
    try:
        config = yaml.safe_load(read_text(path, MAX_CONFIG_BYTES))
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else path
        raise InputError(
            f"{where}: not valid YAML ({getattr(error, 'problem', error)}). Mend it."
        ) from None
    except RecursionError:
        raise _oversized(path) from None
    if not _is_modest(config):
        raise _oversized(path)
    return config


def _is_modest(config: Any) -> bool:
    """Aliases let a few lines of YAML stand for millions of values, or contain themselves."""
    level, count = [config], 0
    for _ in range(MAX_CONFIG_DEPTH):
        groups = [v.values() if isinstance(v, dict) else v for v in level if _is_group(v)]
        if (count := count + sum(map(len, groups))) > MAX_CONFIG_VALUES:
            return False
        level = [value for group in groups for value in group]
    return not any(map(_is_group, level))


def _is_group(value: Any) -> bool:
    return isinstance(value, dict | list | tuple)


def _oversized(path: Path) -> InputError:
    return InputError(
        f"{path}: is nested more than {MAX_CONFIG_DEPTH} deep, or holds more than "
        f"{MAX_CONFIG_VALUES:,} values. Check that it is the right file."
    )


@contextmanager
def expecting(path: Path | str, kind: str) -> Iterator[None]:
    """Report a missing key or ill-typed value met inside the block as `path` not being a `kind`."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(
            f"{path}: not {kind} ({cause}). Check that it is the right file, and unchanged."
        ) from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path beside `path`, and move it onto `path` once the block has succeeded."""
    scratch = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"{path}: could not be written ({error.strerror or error}); any earlier version is "
            "intact. Free some disk space or choose another folder."
        ) from None


def inert(cell: str) -> str:
    """The text for a CSV file, such that no spreadsheet runs it as a formula."""
    return f"'{cell}" if cell.startswith(_FORMULA_STARTS) else cell


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any, indent: int | None = None) -> None:
    write_text(path, json.dumps(value, indent=indent, allow_nan=False) + "\n")
