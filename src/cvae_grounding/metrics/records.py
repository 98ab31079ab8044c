"""Gathering over batches and processes, for the metrics and for the predictions themselves."""

import io
import pickle
from collections.abc import Mapping
from typing import Any

import torch
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat


class Records(Metric):
    """One record for each sample id. The first counts, so a sampler's repeats do no harm.

    The state is pickles in byte tensors, which torchmetrics can move and gather as they are.
    """

    full_state_update = False

    pickles: list[torch.Tensor]

    def __init__(self, **kwargs: Any) -> None:
        # A process that answered from its cache would leave the others waiting in the gather.
        super().__init__(**{"compute_with_cache": False, **kwargs})
        self.add_state("pickles", default=[], dist_reduce_fx="cat")

    def update(self, records: Mapping[str, Any]) -> None:
        # A `MetricCollection` lets metrics share a state if theirs are equal after the first batch.
        # Two rules that merely agree on that batch must not, so each state starts with its owner.
        data = bytearray(pickle.dumps((id(self), dict(records))))
        self.pickles.append(torch.frombuffer(data, dtype=torch.uint8).to(self.device))

    def compute(self) -> Any:
        """The number of samples. A subclass scores `merged` instead."""
        return len(self.merged())

    def merged(self) -> dict[str, Any]:
        """The records in the order of their ids; while synced, those of all processes."""
        data = dim_zero_cat(self.pickles).cpu().numpy().tobytes() if len(self.pickles) else b""
        stream, records = io.BytesIO(data), dict[str, Any]()
        while stream.tell() < len(data):
            _, batch = pickle.load(stream)
            for sample_id, record in batch.items():
                records.setdefault(sample_id, record)
        return dict(sorted(records.items()))

    def sync(self, *args: Any, **kwargs: Any) -> None:
        # For an empty list torchmetrics would send floats, while the other processes send bytes.
        if not len(self.pickles):
            self.update({})
        super().sync(*args, **kwargs)


def gather(records: Mapping[str, Any], device: torch.device) -> dict[str, Any]:
    """The records of all processes, each of which must call this."""
    collected = Records().to(device)
    collected.update(records)
    with collected.sync_context():
        return collected.merged()
