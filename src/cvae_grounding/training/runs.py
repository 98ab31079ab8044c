"""Run folders: `<root>/<config name>-<number>`, with config.yaml, logs/ and checkpoints/."""

import hashlib
import itertools
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml
from filelock import BaseFileLock, FileLock, SoftFileLease, Timeout

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.files import read_text, read_yaml, write_text

DEFAULT_ROOT = Path("runs")
CONFIG = "config.yaml"
LAST = Path("checkpoints/last.ckpt")
BEST = Path("checkpoints/best.ckpt")
NOUNS = "nouns.html"
BOXED = "boxed_pictures"  # in metrics.json: on how many pictures' true boxes the model was trained

_ELSEWHERE = DEFAULT_ROOT / "elsewhere.txt"  # names the latest run made under another root
_LOCK_SECONDS = 2  # the time for a killed run's workers to end
_LEASE_SECONDS = 20  # after this, a run that was killed on another machine counts as gone


def new_run(root: Path, name: str) -> Path:
    """Make a folder that no other run has, even one that starts at the same moment."""
    try:
        root.mkdir(parents=True, exist_ok=True)
        taken = [int(run.name.rpartition("-")[2]) for run in root.iterdir() if _is_named(run, name)]
        for number in itertools.count(max(taken, default=0) + 1):
            run = root / f"{name}-{number:03d}"
            with suppress(FileExistsError):
                run.mkdir()
                break
    except OSError as error:
        raise InputError(
            f"{root}: cannot hold a run ({error.strerror}). Choose another folder with "
            "--trainer.default_root_dir."
        ) from None
    return run


def record(run: Path, config: dict[str, Any]) -> None:
    """Write the run's config, and let `latest_checkpoint` find it even outside the default root."""
    write_text(run / CONFIG, yaml.safe_dump(config, sort_keys=False))
    if run.parent.resolve() != DEFAULT_ROOT.resolve():
        with suppress(OSError):  # a mere convenience, and the current folder may be read-only
            DEFAULT_ROOT.mkdir(exist_ok=True)
            _ELSEWHERE.write_text(str(run.resolve()), encoding="utf-8")


def latest_checkpoint(root: Path | None, name: str | None = None) -> Path | None:
    """The newest `last.ckpt` under `root`; given a name, only among the runs of that name."""
    runs = [*(root or DEFAULT_ROOT).glob("*"), *([root] if root else [])]
    if root is None and _ELSEWHERE.is_file():
        runs.append(Path(_ELSEWHERE.read_text(encoding="utf-8")))
    found = [
        run / LAST for run in runs if (run / LAST).is_file() and (not name or _is_named(run, name))
    ]
    return max(found, key=lambda path: path.stat().st_mtime_ns, default=None)


def run_of(checkpoint: Path) -> Path | None:
    """The run folder in which a checkpoint lies."""
    run = checkpoint.parent.parent
    return run if checkpoint.parent.name == LAST.parent.name and (run / CONFIG).is_file() else None


def run_to_continue(checkpoint: Path, root: Path | None) -> Path | None:
    """The checkpoint's run, if training may go on in that folder.

    It may not if the user asks for another `root`, or if that would overwrite a later checkpoint
    or a config.yaml that the user wrote.
    """
    run = run_of(checkpoint)
    if run is None or checkpoint.name != LAST.name:
        return None
    if root is not None and not run.resolve().is_relative_to(root.resolve()):
        return None
    with suppress(InputError):
        config = read_yaml(run / CONFIG)
        complete = isinstance(config, dict) and list(config)[:3] == [
            "model",
            "data",
            "seed_everything",
        ]
        if complete and read_text(run / CONFIG) == yaml.safe_dump(config, sort_keys=False):
            return run
    return None


@contextmanager
def holding(run: Path) -> Iterator[None]:
    """Keep other commands from training in the folder. A killed holder leaves it free."""
    try:
        lock = _acquire(run)
    except Timeout:
        raise InputError(
            f"{run}: another command is training in it. Wait for that to end, or leave out "
            "--resume to start a run of your own."
        ) from None
    except OSError as error:
        raise InputError(
            f"{run}: cannot be written ({error.strerror}). Give --ckpt_path, and another folder "
            "as --trainer.default_root_dir."
        ) from None
    try:
        yield
    finally:
        lock.release()


def _acquire(run: Path) -> BaseFileLock:
    lock: BaseFileLock = FileLock(run / ".lock", fallback_to_soft=False)
    try:
        lock.acquire(_LOCK_SECONDS)
    except Timeout:
        raise
    except OSError:  # Some cluster file systems have no locks. A lease is a file that is renewed.
        lock = SoftFileLease(run / ".lease", lease_duration=_LEASE_SECONDS)
        lock.acquire(_LEASE_SECONDS + _LOCK_SECONDS)
    return lock


def wandb_id(run: Path) -> str:
    """The run's id in Weights & Biases. It is kept in the folder, so that resuming continues it."""
    path = run / "wandb-id.txt"
    if not path.is_file():
        # The first release used the hash of the run's path as its id.
        by_path = hashlib.sha256(str(run.resolve()).encode()).hexdigest()[:12]
        used_before = any(run.glob(f"wandb/*-{by_path}"))
        write_text(path, f"{by_path if used_before else secrets.token_hex(6)}\n")
    return read_text(path).strip()


def _is_named(run: Path, name: str) -> bool:
    return re.fullmatch(rf"{re.escape(name)}-\d+", run.name) is not None
