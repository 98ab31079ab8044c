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
from cvae_grounding.core.limits import (
    MAX_CONFIG_BYTES,
    MAX_CONFIG_DEPTH,
    MAX_CONFIG_VALUES,
    MAX_TEXT_BYTES,
)

_FORMULA_STARTS = tuple("=+-@\t\r")
_CODE_PAGES = [*(f"cp{n}" for n in (874, 932, 949, *range(1250, 1258))), "gb18030", "big5", "utf-8"]
_CLOSE = 0.7  # a guess with this share of the best one's confidence is as good as a tie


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
        text, encoding = _western_text(data, path), "Windows-1252"
    if "\0" in text:
        raise InputError(f"{path}: not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n"), encoding


def _western_text(data: bytes, path: Path) -> str:
    """Excel's plain CSV states no code page. Take it for Windows-1252 if chardet agrees."""
    import chardet

    accented = b"\n".join(line for line in data.splitlines() if not line.isascii())
    guesses = chardet.detect_all(accented, ignore_threshold=True, include_encodings=_CODE_PAGES)
    likely = (
        g["encoding"] for g in guesses if g["confidence"] >= _CLOSE * guesses[0]["confidence"]
    )
    text = data.decode("cp1252", "replace")
    if "\ufffd" in text or all(data.decode(page or "ascii", "replace") != text for page in likely):
        raise InputError(
            f"{path}: is not in UTF-8, and its letters could be those of several code pages. Save "
            'it as UTF-8, which Excel calls "CSV UTF-8".'
        )
    return text


def read_lines(path: Path) -> list[str]:
    """The lines of a text file that are not blank, stripped."""
    return [line.strip() for line in read_text(path).split("\n") if line.strip()]


def read_json(path: Path, object_hook: Callable[[dict[str, Any]], Any] | None = None) -> Any:
    with parsing_json(path):
        return json.loads(read_text(path), object_hook=object_hook)


@contextmanager
def parsing_json(where: object) -> Iterator[None]:
    """Report JSON that is invalid, or beyond Python's limits, as an `InputError` at `where`."""
    try:
        yield
    except json.JSONDecodeError as error:
        raise InputError(
            f"{where}, line {error.lineno}: not valid JSON ({error.msg}, column {error.colno}). "
            "Correct it or, if the file was cut short, copy it again."
        ) from None
    except (RecursionError, ValueError) as error:  # such as a number of thousands of digits
        is_deep = isinstance(error, RecursionError)
        cause = "its values are nested too deeply" if is_deep else str(error).partition(";")[0]
        raise InputError(f"{where}: {cause}. Check that it is the right file.") from None


def read_yaml(path: Path) -> Any:
    """A config, within the limits on its size."""
    try:
        if _is_within_limits(config := yaml.safe_load(read_text(path, MAX_CONFIG_BYTES))):
            return config
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else path
        raise InputError(
            f"{where}: not valid YAML ({getattr(error, 'problem', error)}). Mend it."
        ) from None
    except RecursionError:
        pass
    raise InputError(
        f"{path}: is nested more than {MAX_CONFIG_DEPTH} deep, or holds more than "
        f"{MAX_CONFIG_VALUES:,} values. Check that it is the right file."
    )


def _is_within_limits(config: Any) -> bool:
    """Aliases let a few lines of YAML stand for millions of values, or contain themselves."""
    level, count = [config], 0
    for _ in range(MAX_CONFIG_DEPTH + 1):
        groups = [value for value in level if isinstance(value, dict | list | tuple)]
        if (count := count + sum(map(len, groups))) > MAX_CONFIG_VALUES:
            return False
        level = [value for g in groups for value in (g.values() if isinstance(g, dict) else g)]
    return not groups


@contextmanager
def expecting(path: Path | str, kind: str) -> Iterator[None]:
    """Report a missing key or ill-typed value met inside the block as `path` not being a `kind`."""
    try:
        yield
    except (
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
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
