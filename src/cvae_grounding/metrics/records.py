"""Gathering records, such as predictions, over batches and processes."""

import io
import pickle
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat


class Records(Metric):
    """Keeps the first record of each sample id, so that a sampler's repeats do no harm.

    The state is pickles in byte tensors, which torchmetrics can move and gather as they are.

    Args:
        score: What `compute` applies to the records of all processes.
    """

    full_state_update = False
    is_differentiable = False
    higher_is_better = True

    pickles: list[torch.Tensor]

    def __init__(self, score: Callable[[dict[str, Any]], Any], **kwargs: Any) -> None:
        # A process that answered from its cache would leave the others waiting in the gather.
        super().__init__(**{"compute_with_cache": False, **kwargs})
        self.score = score
        self.add_state("pickles", default=[], dist_reduce_fx="cat")

    def update(self, predictions: Mapping[str, Any]) -> None:
        data = bytearray(pickle.dumps(dict(predictions)))
        self.pickles.append(torch.frombuffer(data, dtype=torch.uint8).to(self.device))

    def compute(self) -> Any:
        return self.score(self.merged())

    def merged(self) -> dict[str, Any]:
        """The records in the order of their ids; while synced, those of all processes."""
        data = dim_zero_cat(self.pickles).cpu().numpy().tobytes() if len(self.pickles) else b""
        stream, records = io.BytesIO(data), dict[str, Any]()
        while stream.tell() < len(data):
            for sample_id, record in pickle.load(stream).items():
                records.setdefault(sample_id, record)
        return dict(sorted(records.items()))

    def sync(self, *args: Any, **kwargs: Any) -> None:
        # For an empty list torchmetrics would send floats, while the other processes send bytes.
        if not len(self.pickles):
            self.update({})
        super().sync(*args, **kwargs)


def gather(records: Mapping[str, Any], device: torch.device) -> dict[str, Any]:
    """The records of all processes, each of which must call this."""
    collected = Records(len).to(device)
    collected.update(records)
    with collected.sync_context():
        return collected.merged()
