"""`cvae-ground export`: the function `export`, with a flag for each parameter but the first."""

from functools import wraps
from inspect import Signature, signature
from typing import Any

from cvae_grounding.core.io.signals import exiting_on_sigterm
from cvae_grounding.outputs.exporting import job


@wraps(job.export)
def export(**options: Any) -> str:
    with exiting_on_sigterm():
        return f"{job.export(**options)}\nWrote {options['output']}"


_first, *_rest = signature(job.export).parameters.values()
_flags = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in _rest]
export.__signature__ = Signature([_first, *_flags])  # type: ignore[attr-defined]
