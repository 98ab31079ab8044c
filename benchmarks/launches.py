"""How many operations a training step would launch on a GPU. It needs none.

The step runs on the meta device, which takes the GPU's code path and computes nothing. Forward and
backward pass are counted, without views and allocations, which launch nothing. A recurrent layer
is one call to cuDNN in each pass. Autocast's casts, clipping and the fused Adam are not counted.
"""

from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.workloads import WORKLOADS
from cvae_grounding.core.batch import Batch
from cvae_grounding.model.network import Network
from cvae_grounding.model.objective import HybridObjective, Objective

_META = torch.device("meta")
_NO_KERNEL = ("empty", "new_empty", "_unsafe_view", "unsafe_split")
_OBJECTIVES = {
    "soft_attention": HybridObjective(0),
    "gumbel": HybridObjective(),
    "exact": HybridObjective(estimator="exact"),
}


def count_launches(network: Network, batch: Batch, objective: Objective) -> int:
    network, batch = network.to(_META), batch.to(_META)
    network.zero_grad()
    with _Counter() as counter, _OneCallEachRNN():
        objective(network, batch.visual, batch.captions, 0, 0.5).total.backward()
    return counter.count


def launches(dataset: str) -> dict[str, dict[int, int]]:
    """By task, for a quarter of the paper's batch and for all of it."""
    workload = WORKLOADS[dataset]
    network, sizes = workload.network(), (workload.gpu_batch // 4, workload.gpu_batch)
    batches = {size: workload.batch(size).to(_META) for size in sizes}
    return {
        task: {size: count_launches(network, batch, objective) for size, batch in batches.items()}
        for task, objective in _OBJECTIVES.items()
    }


def print_launches(counts: dict[str, dict[int, int]]) -> None:
    for task, by_size in counts.items():
        parts = (f"{count} for a batch of {size}" for size, count in by_size.items())
        print(f"Launches on a GPU, {task}: {', '.join(parts)}")


class _Counter(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not op.is_view and not op.__name__.startswith(_NO_KERNEL):
            self.count += 1
        if op is torch.ops.aten.nonzero.default:  # the word table has nothing to recompute
            return torch.empty(0, args[0].ndim, dtype=torch.long, device=_META)
        return op(*args, **kwargs or {})


class _OneCallEachRNN(TorchFunctionMode):
    def __torch_function__(self, call: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if call not in (torch.lstm, torch.gru):
            return call(*args, **kwargs or {})
        inputs, state, weights = args[:3]
        return _RNN.apply(inputs, *weights), *(state if call is torch.lstm else [state])


class _RNN(torch.autograd.Function):
    """Outputs and gradients of the right shapes, for one launch in each pass."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, *weights: Tensor) -> Tensor:
        ctx.save_for_backward(inputs, *weights)
        return inputs.new_zeros(*inputs.shape[:2], weights[1].shape[1])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, ...]:
        inputs, *weights = ctx.saved_tensors
        return torch.zeros_like(inputs), *map(torch.empty_like, weights)


if __name__ == "__main__":
    for name in WORKLOADS:
        print(name)
        print_launches(launches(name))
