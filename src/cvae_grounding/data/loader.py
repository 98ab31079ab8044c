"""The order of samples: a pure function of seed and epoch, whatever the number of processes."""

import math
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from cvae_grounding.core.batch import Batch
from cvae_grounding.core.errors import InputError

_STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT}
_CAN_WAIT_FOR_SIGNALS = hasattr(signal, "sigtimedwait")  # on Linux
_PARENT_POLL_SECONDS = 0.5


class Share(NamedTuple):
    """The samples that one process reads for one step. `Batch` explains `filler`."""

    indices: list[int]
    epoch: int
    filler: bool


@dataclass
class Loader:
    """Global batches, dealt out among the processes.

    It is not a `DataLoader`, so Lightning leaves its order alone.

    Attributes:
        read: Makes the batch of a share; it runs in the workers.
        size: The number of samples.
        batch_size: Samples a step, over all processes.
        seed: Seeds the shuffling. None keeps the order.
        position: Tells the epoch, and how many of its batches are already done.
    """

    read: Callable[[Share], Batch]
    size: int
    batch_size: int
    seed: int | None = None
    position: Callable[[], tuple[int, int]] = lambda: (0, 0)
    rank: int = 0
    world_size: int = 1
    num_workers: int = 0
    pin_memory: bool = False

    def __len__(self) -> int:
        return math.ceil(self.size / self.batch_size)

    def shares(self, epoch: int) -> list[Share]:
        order = np.arange(self.size)
        if self.seed is not None:
            np.random.default_rng([self.seed, epoch]).shuffle(order)
        shares = []
        for start in range(0, self.size, self.batch_size):
            batch = order[start : start + self.batch_size].tolist()
            indices = batch[self.rank :: self.world_size]
            shares.append(Share(indices or batch[:1], epoch, filler=not indices))
        return shares

    def __iter__(self) -> Iterator[Batch]:
        # As a generator, this asks for the position only when the first batch is wanted. Lightning
        # calls `iter` earlier, before it has restored a resumed run's counters.
        epoch, done = self.position()
        loader = DataLoader(
            _Batches(self.read),
            batch_size=None,
            sampler=self.shares(epoch)[done:],
            num_workers=self.num_workers,
            pin_memory=self.pin_memory,
            generator=torch.Generator(),  # leaves the global random state alone
            worker_init_fn=_start_worker if _CAN_WAIT_FOR_SIGNALS else None,
        )
        with _stop_signals_blocked():  # workers inherit that, and so are safe from the outset
            batches = iter(loader)
        for batch in batches:
            if isinstance(batch, InputError):
                raise batch
            yield batch

    def state_dict(self) -> dict[str, int]:
        """Empty, as `position` is all the state. Without it, Lightning warns on resuming."""
        return {}

    def load_state_dict(self, state: dict[str, int]) -> None:
        """See `state_dict`."""


class _Batches(Dataset):
    def __init__(self, read: Callable[[Share], Batch]) -> None:
        self.read = read

    def __getitem__(self, share: Share) -> Batch | InputError:
        try:
            return self.read(share)
        except InputError as error:  # if raised, a worker would wrap its message in a traceback
            return error


@contextmanager
def _stop_signals_blocked() -> Iterator[None]:
    if not _CAN_WAIT_FOR_SIGNALS:
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _start_worker(worker_id: int) -> None:
    """Make a worker ignore stop signals, unless they come from its parent.

    SLURM, Kubernetes and Ctrl-C signal every process. If a worker died of that, torch would raise
    in the training process, in the middle of a step and before anything was saved.
    """
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    threading.Thread(target=_exit_with_the_parent, daemon=True).start()


def _exit_with_the_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    while parent.is_alive():
        received = signal.sigtimedwait(_STOP_SIGNALS, _PARENT_POLL_SECONDS)
        if received and received.si_pid == parent.pid:
            break
    os._exit(0)
