"""Run folders: `<root>/<config name>-<number>`, with config.yaml, logs/ and checkpoints/."""

import hashlib
import itertools
import re
import secrets
from contextlib import suppress
from pathlib import Path

import yaml

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.files import read_text, read_yaml, write_text

DEFAULT_ROOT = Path("runs")
LAST = Path("checkpoints/last.ckpt")
BEST = Path("checkpoints/best.ckpt")

_ELSEWHERE = DEFAULT_ROOT / "elsewhere.txt"  # names the latest run made under another root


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


def remember(run: Path) -> None:
    """Let `latest_checkpoint` find a run that lies outside the default root."""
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
    return (
        run
        if checkpoint.parent.name == LAST.parent.name and (run / "config.yaml").is_file()
        else None
    )


def is_recorded(run: Path) -> bool:
    """Whether the run's config.yaml is the one that `fit` wrote, as opposed to the user's own."""
    with suppress(InputError):
        config = read_yaml(path := run / "config.yaml")
        if isinstance(config, dict) and list(config)[:3] == ["model", "data", "seed_everything"]:
            return read_text(path) == yaml.safe_dump(config, sort_keys=False)
    return False


def wandb_id(run: Path) -> str:
    """The run's id in Weights & Biases. It is kept in the folder, so that resuming continues it."""
    path = run / "wandb-id.txt"
    if not path.is_file():
        # A run that an earlier release has logged has the hash of its path as its id.
        by_path = hashlib.sha256(str(run.resolve()).encode()).hexdigest()[:12]
        logged_so = any(run.glob(f"wandb/*-{by_path}"))
        write_text(path, f"{by_path if logged_so else secrets.token_hex(6)}\n")
    return read_text(path).strip()


def _is_named(run: Path, name: str) -> bool:
    return re.fullmatch(rf"{re.escape(name)}-\d+", run.name) is not None
