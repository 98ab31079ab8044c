"""The `cvae-ground` command: picks the verb, and turns bad input into one line.

Each verb is a module here, imported only when it is used. `verbs.py` says what it holds. `fit` and
`test` are LightningCLI commands, and have a `main(args)` instead.
"""

import io
import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version

from cvae_grounding.cli import verbs
from cvae_grounding.cli.options import help_page
from cvae_grounding.core.errors import InputError

VERBS = {
    "fit": "train a model",
    "test": "score a checkpoint and write the official result files",
    "compare": "means over seeds and learning curves, from runs",
    "predict": "caption and ground your own pictures or videos",
    "export": "turn predictions into a labelled dataset: COCO, YOLO or CSV",
    "extract": "turn pictures or videos into a feature store",
    "join": "join feature stores, such as the shards of an extraction",
    "pack": "turn a GVD download into a feature store",
    "score": "score result files, without a model",
}
_LIGHTNING_VERBS = ("fit", "test")

# How many times an idle torch thread polls for work before it sleeps. With OpenMP's default of
# 300,000, threads that share their cores with other processes spend most of their time waiting.
_SPIN_COUNT = "1000"

USAGE = "\n".join(
    [
        "usage: cvae-ground VERB [options]\n",
        *(f"  {verb:<9}{summary}" for verb, summary in VERBS.items()),
        "\n`cvae-ground VERB --help` lists a verb's options.",
    ]
)


class _EachWarningOnce(logging.Filter):
    """Every epoch's validation would repeat the warnings of the first."""

    def __init__(self) -> None:
        super().__init__()
        self._given: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING:
            return True
        is_new = record.getMessage() not in self._given
        self._given.add(record.getMessage())
        return is_new


def main(args: Sequence[str] | None = None) -> int:
    """Run one verb, and return the exit status."""
    verb, *options = (sys.argv[1:] if args is None else args) or [""]
    if verb in ("-h", "--help", "--version"):
        print(version("cvae-grounding") if verb == "--version" else USAGE)
        return 0
    if verb not in VERBS:
        print(f"error: {verb!r} is not a verb.\n{USAGE}" if verb else USAGE, file=sys.stderr)
        return 2
    if verb in _LIGHTNING_VERBS and {"-h", "--help"} & set(options):
        print(help_page(verb, VERBS[verb]), end="")
        return 0
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", _SPIN_COUNT)  # read once, when torch is imported
    if isinstance(
        sys.stdout, io.TextIOWrapper
    ):  # a console's code page may lack a caption's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    log, handler = logging.getLogger("cvae_grounding"), logging.StreamHandler()
    log.setLevel(logging.INFO)
    handler.addFilter(_EachWarningOnce())
    log.addHandler(handler)
    try:
        module = import_module(f"cvae_grounding.cli.{verb}")
        if verb in _LIGHTNING_VERBS:
            module.main(options)
        else:
            verbs.run(getattr(module, verb), f"cvae-ground {verb}", options)
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except OSError as error:  # such as a folder on the way that may not be entered
        if error.filename is None:
            raise
        print(f"error: {error.filename}: {error.strerror}. Check the path.", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    finally:
        log.removeHandler(handler)
    return 0
