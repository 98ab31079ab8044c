"""Checks that captions and pictures are those that some features were made from."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from cvae_grounding.core.errors import InputError, counted
from cvae_grounding.core.io.stamps import may_be_same, stamp_of
from cvae_grounding.core.segments import Span
from cvae_grounding.data.formats.own.names import SPLITS
from cvae_grounding.data.formats.own.samples import MatchedRows
from cvae_grounding.features.source import FeatureSource

_SAME_TIME = 0.05  # seconds by which two times may differ and still agree
_SAME_LENGTH = 0.5  # seconds by which a time may miss the start or the end of a whole video


def changed_files(features: FeatureSource, files: Mapping[str, Path]) -> list[Path]:
    """Those of the samples' `files` that differ from what their features were made from."""
    stored = {
        (f, stamp) for name, f in files.items() if (stamp := features.origin.file_stamp(name))
    }
    return sorted({file for file, stamp in stored if not may_be_same(stamp, stamp_of(file))})


def require_same_files(features: FeatureSource, files: Mapping[str, Path]) -> None:
    if changed := changed_files(features, files):
        more = f" ({counted(len(changed), 'such file')} in all)" if len(changed) > 1 else ""
        raise InputError(
            f"{changed[0]}: is not the file that {features.path} was made from{more}. Name the "
            "right folder or, if it has been edited since, run `cvae-ground extract` again."
        )


def require_current(features: FeatureSource, ids: Iterable[str]) -> None:
    """Refuse features whose files are still in place, but have been edited or replaced.

    A file is read only if its size has changed, which keeps this quick for any collection.
    """
    origin, suspects = features.origin, {}
    for name in ids:
        if (file := origin.file(name)) is not None:
            with suppress(OSError):
                if not origin.file_stamp(name).startswith(f"{file.stat().st_size} "):
                    suspects[name] = file
    require_same_files(features, suspects)


def require_same_times(features: FeatureSource, sample_id: str, span: Span, where: str) -> None:
    """Refuse a caption's times if its segment's features are of another part of the video."""
    origin, timing = features.origin, features.timing(sample_id)
    if (stored := origin.span(sample_id)) is not None:
        agrees = all(abs(a - b) <= _SAME_TIME for a, b in zip(span, stored, strict=True))
    elif timing is None:
        return
    elif origin.is_whole_video(sample_id):  # whose frames are the middles of equal parts
        stored = 0, timing.seconds[0] + timing.seconds[-1]
        agrees = span[0] <= _SAME_LENGTH and span[1] >= stored[1] - _SAME_LENGTH
    else:
        stored = timing.seconds[0], timing.seconds[-1]
        agrees = span[0] - _SAME_TIME <= stored[0] and stored[1] <= span[1] + _SAME_TIME
    if not agrees:
        raise InputError(
            f"{where}: is from {span[0]:g} to {span[1]:g} s, but {sample_id!r} in {features.path} "
            f"is from {stored[0]:g} to {stored[1]:g} s. Run `cvae-ground extract` with this file "
            "as --segments."
        )


def require_same_folders(
    source: MatchedRows, file_of: Callable[[str], Path | None], row_ids: Sequence[str] | None = None
) -> None:
    """Refuse a name such as val/001.jpg that was matched to the 001.jpg of train/.

    Args:
        file_of: The picture or video of an id, if that is known.
        row_ids: The sample id of each row, if that may differ from the id that its name found.
    """
    first_rows = {row.name: index for index, row in reversed([*enumerate(source.rows)])}
    for name, found in source.found.items():
        if found is not None and _folders(name):
            row = source.rows[index := first_rows[name]]
            file = file_of(found) or (file_of(row_ids[index]) if row_ids else None)
            require_same_folder(name, file, row.record.where)


def require_same_folder(name: str, file: Path | None, where: str) -> None:
    if file is not None and _is_elsewhere(_folders(name), file.absolute()):
        raise InputError(
            f"{where}: {name!r} is in another folder than {file}, which has the same name. Use "
            "that folder or one that holds both, or correct the name."
        )


def _folders(name: str) -> list[str]:
    return re.split(r"[/\\]", name)[:-1]


def _is_elsewhere(folders: Sequence[str], file: Path) -> bool:
    """Whether a name's `folders` belong to a sibling of the file's, or look as if they did.

    Any other difference is allowed, as captions often have paths from another machine.
    """
    for depth, (named, parent) in enumerate(zip(reversed(folders), file.parents, strict=False), 1):
        if named.casefold() == parent.name.casefold():
            continue
        if named in ("", ".", ".."):
            return False
        if (sibling := parent.parent.joinpath(*folders[-depth:], file.name)).is_file():
            return not may_be_same(stamp_of(file), stamp_of(sibling))
        ours, theirs = (re.sub(r"[\W\d_]", "", name.casefold()) for name in (parent.name, named))
        if ours in SPLITS and theirs in SPLITS:
            return SPLITS[ours] != SPLITS[theirs]
        return ours == theirs != ""  # as in day1 and day2
    return False
