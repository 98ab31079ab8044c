"""One extraction over the processes that `torchrun` or SLURM's `srun` has started.

The first process plans the job and writes the store, as it would alone. The others are its workers.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any, NamedTuple

import torch
import torch.distributed as dist

from cvae_grounding.core.errors import InputError
from cvae_grounding.features.extraction.decoding import Outcome, Worker

_PATIENCE = timedelta(days=7)  # the others wait while the first reads through all the files


class Launch(NamedTuple):
    """This process's place among all, and among those of its machine."""

    rank: int
    processes: int
    local_rank: int
    address: str

    @classmethod
    def detect(cls) -> "Launch | None":
        """None for a lone process. In a SLURM job, only `srun` starts several."""
        names = ("WORLD_SIZE", "SLURM_STEP_NUM_TASKS")
        by_torch, by_slurm = (int(os.environ.get(name, 1)) for name in names)
        if by_torch > 1 and "RANK" in os.environ:
            local_rank = int(os.environ.get("LOCAL_RANK", 0))
            return cls(int(os.environ["RANK"]), by_torch, local_rank, "env://")
        if by_slurm == 1 or "WORLD_SIZE" in os.environ:
            return None
        from pytorch_lightning.plugins.environments import SLURMEnvironment  # slow to import

        slurm = SLURMEnvironment()
        address = f"tcp://{slurm.main_address}:{slurm.main_port}"
        return cls(slurm.global_rank(), by_slurm, slurm.local_rank(), address)

    def device(self, asked: str | None) -> str | None:
        count = torch.cuda.device_count()
        return f"cuda:{self.local_rank % count}" if count and asked in (None, "cuda") else asked

    def join(self) -> None:
        """From now on the processes can talk, and the end of one is noticed by its partner."""
        dist.init_process_group("gloo", self.address, _PATIENCE, self.processes, self.rank)

    def workers(self, plan: object) -> list[Worker]:
        """For the first process: the others, each of which makes its worker from `plan`."""
        self._tell_all(plan)
        return [partial(_ask, rank) for rank in range(1, self.processes)]

    def dismiss(self) -> None:
        self._tell_all(None)

    def _tell_all(self, message: object) -> None:
        for rank in range(1, self.processes):
            _send(message, rank)

    def serve(self, make: Callable[[Any], Worker]) -> None:
        """For the others: work until the first has no more tasks."""
        worker = make(_receive(0))
        while task := _receive(0):
            _send(worker(task, Event()), 0)


def _ask(rank: int, files: Mapping[str, Path], _: Event) -> list[Outcome]:
    _send(files, rank)
    return list(_receive(rank))


def _send(message: object, rank: int) -> None:
    with _talking_to(rank):
        dist.send_object_list([message], rank)


def _receive(rank: int) -> Any:
    with _talking_to(rank):
        dist.recv_object_list(box := [None], rank)
    return box[0]


@contextmanager
def _talking_to(rank: int) -> Iterator[None]:
    try:
        yield
    except RuntimeError:
        raise InputError(
            f"Process {rank} has stopped; its own output says why. Run the same command again to "
            "carry on."
        ) from None
