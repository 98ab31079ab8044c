"""Reading processes that outlive a signal to the whole job.

SLURM, Kubernetes and Ctrl-C signal every process. If a worker died of that, torch would raise in
the training process, in the middle of a step and before anything was saved. So workers leave
those signals to the process that started them, and end when it tells them to, or is gone.
"""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT}
_SECONDS_BETWEEN_LOOKS = 0.5  # at whether the parent is still there
_SUPPORTED = hasattr(signal, "sigtimedwait")  # on Linux


@contextmanager
def starting_workers() -> Iterator[None]:
    """A process started in this block inherits the blocked signals, and is safe from the outset."""
    if not _SUPPORTED:
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def obey_only_the_parent(worker_id: int) -> None:
    """A `DataLoader`'s `worker_init_fn`."""
    if _SUPPORTED:
        signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
        threading.Thread(target=_exit_with_the_parent, daemon=True).start()


def _exit_with_the_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    while parent.is_alive():
        received = signal.sigtimedwait(_STOP_SIGNALS, _SECONDS_BETWEEN_LOOKS)
        if received and received.si_pid == parent.pid:
            break
    os._exit(0)
