"""The error for bad input, and the wording that messages share."""

from collections.abc import Collection
from itertools import islice


class InputError(Exception):
    """A file or option that cannot be used.

    The message names the file, the cause and the remedy. The command line prints it without a
    traceback.
    """


def listed(names: Collection[object], most: int = 20) -> str:
    """The first few of `names`, for a message."""
    return ", ".join(map(str, islice(names, most))) + (", ..." if len(names) > most else "")


def counted(count: int, noun: str) -> str:
    """Such as `1 caption` or `1,200 captions`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
