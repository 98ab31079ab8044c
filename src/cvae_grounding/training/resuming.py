"""Keeping a run's folder to one command and one dataset."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLease, Timeout

from cvae_grounding.core.errors import InputError
from cvae_grounding.data.base import GroundingDataModule
from cvae_grounding.data.schema import Schema
from cvae_grounding.training.checkpoint import KEY, read_checkpoint

_LOCK_SECONDS = 2  # for the reading processes of a killed run to end
_LEASE_SECONDS = 20  # after which a run that was killed on another machine counts as gone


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


def fingerprint(data: GroundingDataModule) -> str:
    """A hash of the training split's ids and captions, wherever its folder lies.

    Checkpoints keep it. If the same files ever give other tokens, earlier runs must still resume.
    """
    samples = sorted((s.id, [one.tokens for one in s.sentences]) for s in data.samples("train"))
    return hashlib.sha256(json.dumps(samples).encode()).hexdigest()


def require_same_data(checkpoint: Path, data: GroundingDataModule) -> None:
    """Refuse to go on in a run's own folder with other data than it was trained on."""
    entry = read_checkpoint(checkpoint)[KEY]
    schema, root = (
        Schema.from_state(entry["schema"]),
        entry["config"]["data"]["init_args"].get("root"),
    )
    if "fingerprint" in entry:
        same = entry["fingerprint"] == fingerprint(data)
    else:  # saved by an earlier release, or from Python
        same = root == str(data.root) or schema.vocabulary.words == data.build_vocabulary().words
    if same and schema.layout.provenance == data.source.layout.provenance:
        return
    raise InputError(
        f"{checkpoint}: was trained on other {'features' if same else 'captions'} than those in "
        f"{data.origin}, and resuming would overwrite it. Give this data a "
        "--trainer.default_root_dir of its own, or leave out --resume. To build on that model, "
        "name it as --model.init_from."
    )
