"""The order of samples: a pure function of seed and epoch, whatever the number of processes."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from cvae_grounding.core.batch import Batch
from cvae_grounding.core.errors import InputError
from cvae_grounding.data.workers import obey_only_the_parent, starting_workers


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
            own = batch[self.rank :: self.world_size]
            shares.append(Share(own or batch[:1], epoch, filler=not own))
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
            worker_init_fn=obey_only_the_parent,
        )
        with starting_workers():
            batches = iter(loader)
        for batch in batches:
            if isinstance(batch, InputError):
                raise batch
            yield batch

    def state_dict(self) -> dict[str, int]:
        """Empty, as `position` tells all. Without it, Lightning warns on resuming mid-epoch."""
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
