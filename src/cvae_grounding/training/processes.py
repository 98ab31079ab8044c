"""Work that the first process does for all."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

import torch.distributed as dist

from cvae_grounding.core.errors import InputError

T = TypeVar("T")

_POLL_SECONDS = 0.05


def from_first_process(work: Callable[[], T]) -> T:
    """What `work` returns in the first process. All processes must call this.

    If it raises, they all do. Scoring with Java can take hours, and a collective times out after
    half of one. So the others wait by asking the store through which the processes first met.
    """
    if not dist.is_initialized():
        return work()
    world: Any = dist.group.WORLD
    store, rank = world.get_group_store(), dist.get_rank()
    key = f"cvae-grounding/done/{store.add(f'cvae-grounding/calls/{rank}', 1)}"
    outcome: list[Any] = [None, None]  # the value, and the error for the other processes
    raised = None
    if rank == 0:
        try:
            outcome[0] = work()
        except Exception as error:
            raised = error
            is_ours = isinstance(error, InputError)  # other errors may not survive pickling
            outcome[1] = error if is_ours else RuntimeError(f"The first process failed: {error!r}")
        store.set(key, "yes")
    while not store.check([key]):
        time.sleep(_POLL_SECONDS)
    dist.broadcast_object_list(outcome, 0)
    if outcome[1] is not None:
        dist.barrier()  # so that the first does not exit while the others still read from it
        raise raised or outcome[1]
    return outcome[0]
