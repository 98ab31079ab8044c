"""Ctrl-C, and the SIGTERM with which a scheduler or `kill` stops a job."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

_KILLED = 128  # plus the signal's number is the exit status that a shell would report


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Delay SIGINT and SIGTERM until the block has ended."""
    received: list[int] = []
    try:
        with _handling(lambda number, _: received.append(number), signal.SIGINT, signal.SIGTERM):
            yield
    finally:
        if received:
            signal.raise_signal(received[0])


@contextmanager
def exiting_on_sigterm() -> Iterator[None]:
    """SIGTERM unwinds the block as Ctrl-C does, so that its `finally` clauses run."""
    with _handling(lambda number, _: sys.exit(_KILLED + number), signal.SIGTERM):
        yield


@contextmanager
def _handling(handler: Callable[[int, FrameType | None], None], *numbers: int) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():  # which alone gets signals
        yield
        return
    earlier = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, previous in earlier.items():
            signal.signal(number, previous)
