"""Work that the first process does for all."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeVar

import torch.distributed as dist

T = TypeVar("T")

_PATIENCE = timedelta(days=30)


def from_first_process(work: Callable[[], T]) -> T:
    """What `work` returns in the first process. All processes must call this.

    Scoring with Java can take hours, and a collective of the trainer's own group times out after
    half of one. So the others wait in a patient CPU group, which still fails if the first dies.
    """
    if not dist.is_initialized():
        return work()
    group: Any = dist.new_group(backend="gloo", timeout=_PATIENCE)
    box: list[Any] = [work() if dist.get_rank() == 0 else None]
    dist.broadcast_object_list(box, 0, group)
    dist.barrier(group)  # so that no process closes the group while another still reads from it
    dist.destroy_process_group(group)
    return box[0]
