"""The optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager

from cvae_grounding.core.errors import InputError


@contextmanager
def needing_extra(extra: str = "extract", purpose: str = "Extracting features") -> Iterator[None]:
    """Report a failed import inside the block with the command that installs the extra."""
    try:
        yield
    except ImportError as error:
        raise InputError(
            f"{purpose} needs packages that are not installed ({error}). "
            f'In the cvae-grounding checkout, run: pip install ".[{extra}]"'
        ) from None
