"""Shortens the parser's errors, which nest and quote whole configs, to one line."""

import difflib
import re
from collections.abc import Iterable

from cvae_grounding.cli.arguments import Arguments
from cvae_grounding.core.errors import InputError


def bad_option(
    error: Exception, verb: str, arguments: Arguments, known: Iterable[str]
) -> InputError:
    """Name the config that is at fault, or failing that all of them, and suggest a `known` key."""
    text = " ".join(str(error).split())
    remedy = f"`cvae-ground {verb} --help_all` lists the options."
    if "arguments are required: root" in text:
        return InputError("The config names no dataset folder. Give one with --data.root.")
    if "GroundingDataModule is abstract" in text or "arguments are required: data" in text:
        return InputError("No dataset is chosen. Name a config, as in --config own-data.yaml.")
    unknown = re.search(
        r"Option '(.+?)' is not|not accept option '(.+?)'|arguments: --([\w.]+)", text
    )
    if unknown is None:
        sources = list(map(str, arguments.files))
        if arguments.flags:
            sources.append("the flags")
        return InputError(f"{', '.join(sources)}: {cause_of(error)}. {remedy}")

    key = next(filter(None, unknown.groups()))
    name = key.rpartition(".")[2]
    source = next(
        (path for path in arguments.files if f"{name}:" in path.read_text("utf-8", "ignore")),
        "the flags",
    )
    nearest = difflib.get_close_matches(name, set(known) - {name}, 1, cutoff=0.75)
    hint = f"Did you mean `{nearest[0]}`? " if nearest else ""
    return InputError(f"{source}: there is no option `{key}`. {hint}{remedy}")


def cause_of(error: Exception) -> str:
    """A bad optional value gets two complaints: that it is not None, and the real one."""
    text = " ".join(str(error).split())
    noise = r"Does not validate .*? Errors: - | - Expected a <class 'NoneType'>.*"
    return re.sub(noise, "", text).rstrip(".")
