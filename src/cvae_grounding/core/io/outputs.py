"""The one rule for what commands write: nothing that is there is lost without `--overwrite`.

A command writes into a staging folder within its output folder. The files move into place only when
all are written, so nobody reads a partial result.
"""

import errno
import filecmp
import logging
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import count, filterfalse
from pathlib import Path

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.signals import uninterrupted

log = logging.getLogger(__name__)

UNFINISHED = "unfinished-"
"""The prefix of a staging folder's name."""

EARLIER = "earlier"
"""The folder in which earlier results are kept, each under a number."""

_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_Move = tuple[Path, Path]


class OutputFolder:
    """Adds files to a folder. A file that is there may be written again only with the same content.

    Args:
        option: The option that chose the folder, for messages.
        overwrite: Replace what is there.
    """

    def __init__(self, path: Path, option: str, overwrite: bool = False) -> None:
        self.path, self.overwrite, self._option = path, overwrite, option
        self._existed = path.exists()

    @cached_property
    def stage(self) -> Path:
        """This command's staging folder, to write in until `publish`."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            return Path(tempfile.mkdtemp(prefix=UNFINISHED, dir=self.path))
        except OSError as error:
            raise InputError(
                f"{self.path}: cannot be written ({error.strerror}). Choose another {self._option}."
            ) from None

    @contextmanager
    def writing(self, keep_unfinished: bool = False) -> Iterator[Path]:
        """Yield `stage` to a block that ends with `publish`, and remove it afterwards.

        Args:
            keep_unfinished: If the block fails, keep whatever it has written.
        """
        stage = self.stage
        try:
            yield stage
        except InputError as error:  # name the final path, not the staged one
            raise InputError(str(error).replace(str(stage), str(self.path))) from None
        except OSError as error:
            is_staged = Path(error.filename or "").absolute().is_relative_to(stage.absolute())
            if not (is_staged or error.errno in _DISK_FULL):
                raise
            raise InputError(
                f"{self.path.absolute()}: could not be written ({error.strerror or error}). Free "
                f"some disk space, or choose another {self._option}."
            ) from None
        finally:
            if keep_unfinished and any(p.is_file() and p.stat().st_size for p in stage.rglob("*")):
                log.warning(f"Stopped before the end. What was done is in {stage}")
            else:
                shutil.rmtree(stage, ignore_errors=True)
                if not self._existed:
                    with suppress(OSError):  # it is not empty
                        self.path.rmdir()

    def publish(self, index: str, superseded: Sequence[str] = (), archive: bool = False) -> None:
        """Move the staged files into place: all of them, or none.

        Args:
            index: The file that readers open first. The old one goes first, the new one last.
            superseded: Files and folders to remove, whether or not new ones are staged.
            archive: Move those to `EARLIER` instead of deleting them.
        """
        leaving = [self.path / name for name in superseded if os.path.lexists(self.path / name)]
        arriving = list(self._arrivals(self.stage, self.path, leaving))
        archives = (self.path / EARLIER / f"{number:03d}" for number in count(1))
        aside = next(filterfalse(Path.exists, archives)) if archive else self.stage / ".replaced"
        leaving.sort(key=lambda path: path != self.path / index)
        arriving.sort(key=lambda move: move[1] == self.path / index)
        with uninterrupted():
            _move_all([(path, aside / path.relative_to(self.path)) for path in leaving] + arriving)
        shutil.rmtree(self.stage)
        if archive and leaving:
            log.info(f"The earlier results have moved to {aside}. --overwrite would delete them.")

    def refusal(self, path: Path, cause: str = "would be replaced") -> InputError:
        return InputError(f"{path}: {cause}. Choose another {self._option}, or pass --overwrite.")

    def _arrivals(self, staged: Path, folder: Path, leaving: list[Path]) -> Iterator[_Move]:
        """The moves that merge `staged` into `folder`. What they replace is added to `leaving`."""
        superseded = set(leaving)
        for source in sorted(staged.iterdir()):
            target = folder / source.name
            if target in superseded or not os.path.lexists(target):
                yield source, target
            elif source.is_dir() and target.is_dir():
                yield from self._arrivals(source, target, leaving)
            elif not (target.is_file() and filecmp.cmp(source, target, shallow=False)):
                if not self.overwrite:
                    raise self.refusal(target)
                leaving.append(target)
                yield source, target


class ResultsFolder(OutputFolder):
    """For `predict` and `test`, whose files belong together. An earlier set moves to `EARLIER`.

    Args:
        names: All the files and folders that the command may write, with the index first.
    """

    def __init__(self, path: Path, names: Sequence[str], overwrite: bool = False) -> None:
        super().__init__(path, "--output_dir", overwrite)
        self._names = names
        there = [name for name in names if os.path.lexists(path / name)]
        are_results = len(there) > 1 and names[0] in there  # a lone file may be the user's
        if there and not (are_results or overwrite):
            raise self.refusal(path / there[0])

    def publish_results(self) -> None:
        self.publish(self._names[0], self._names, archive=not self.overwrite)


def _move_all(moves: Sequence[_Move]) -> None:
    """Make all the moves. If one fails, undo those before it."""
    done: list[_Move] = []
    try:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(source, target)  # a linked folder may be on another disk
            done.append((source, target))
    except OSError:
        for source, target in reversed(done):
            shutil.move(target, source)
        raise
