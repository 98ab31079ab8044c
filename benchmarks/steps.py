"""Time, peak memory and FLOPs of one operation, ours or the transcription's."""

import resource
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks import transcription
from benchmarks.workloads import MAX_LENGTH, WORKLOADS
from cvae_grounding.core.batch import END, Batch
from cvae_grounding.model.decoding import Decoding
from cvae_grounding.model.network import Network
from cvae_grounding.model.objective import HybridObjective
from cvae_grounding.training.cpu import tune_cpu

_WARM_UP = 2


def measure(
    dataset: str, task: str, plain: bool, device: str, bf16: bool, repeats: int, size: int | None
) -> dict[str, float]:
    """Run this in a new process: the peak memory is the process's, less what it began with."""
    tune_cpu()
    # The transcription borrows our layers. This leaves them with torch's own matrix product.
    torch.backends.mkldnn.enabled = not plain
    matrix, product = torch.rand(2, 2048, 2048, device=device)
    workload, baseline = WORKLOADS[dataset], peak_megabytes()
    size = size or (workload.cpu_batch if device == "cpu" else workload.gpu_batch)
    network, batch = workload.network().to(device), workload.batch(size).to(torch.device(device))
    autocast = torch.autocast(device, torch.bfloat16, enabled=bf16)
    make = _inference if task in ("grounding", "captioning") else _training
    operation = make(network, batch, task, plain, autocast)
    # In turns with the product that gives the machine's rate, as a shared machine's speed drifts.
    multiply = partial(torch.mm, matrix, matrix, out=product)
    seconds, *products = median_seconds([operation, *[multiply] * 3], device, repeats)
    peak = (
        peak_megabytes() - baseline
        if device == "cpu"
        else torch.cuda.max_memory_allocated() / 2**20
    )
    with FlopCounterMode(display=False, custom_mapping=_ONEDNN_FLOPS) as counter:
        operation()
    return {
        "seconds": seconds / size,
        "megabytes": peak,
        "matmul_gflop_per_s": 2 * len(matrix) ** 3 / statistics.median(products) / 1e9,
        "gflop": counter.get_total_flops() / size / 1e9,
    }


def median_seconds(operations: list[Callable[[], object]], device: str, rounds: int) -> list[float]:
    """Of each operation, after the rounds in which the heap still grows."""

    def seconds(operation: Callable[[], object]) -> float:
        start = time.perf_counter()
        operation()
        if device == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter() - start

    times = [list(map(seconds, operations)) for _ in range(_WARM_UP + rounds)]
    return list(map(statistics.median, zip(*times[_WARM_UP:], strict=True)))


def peak_megabytes() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def _training(
    network: Network, batch: Batch, task: str, plain: bool, autocast: torch.autocast
) -> Callable[[], None]:
    """Forward, backward, clipping and Adam. Both sides get the fused Adam."""
    weight, estimator = (0.0, None) if task == "soft_attention" else (0.5, task)
    objective = HybridObjective(weight, estimator=estimator or "exact")
    optimiser = torch.optim.Adam(
        [p for p in network.parameters() if p.requires_grad], 2e-4, fused=True
    )

    def step() -> None:
        optimiser.zero_grad()
        with autocast:
            if plain:
                parts = transcription.quantities(network, batch.visual, batch.captions, estimator)
                loss = transcription.hybrid_loss(parts, weight, beta=0.5)
            else:
                loss = objective(network, batch.visual, batch.captions, 0, beta=0.5).total
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 0.1)
        optimiser.step()

    return step


def _inference(
    network: Network, batch: Batch, task: str, plain: bool, autocast: torch.autocast
) -> Callable[[], object]:
    network.eval().requires_grad_(False)
    network.head.state.bias[END] = -100  # so that both sides write all 20 words
    visual, captions = batch.visual, batch.captions

    @torch.no_grad()
    def run() -> object:
        with autocast:
            if task == "captioning" and plain:
                return transcription.greedy(network, visual, MAX_LENGTH)
            if task == "captioning":
                return Decoding(max_length=MAX_LENGTH).search(network, network.encoder(visual))
            if plain:
                model = transcription.Transcription(network, visual, captions.words.shape[1])
                return [q.argmax(-1) for q in model.q(captions)]
            return network(network.encoder(visual), captions).q.argmax(-1)

    return run


def _lstm_flops(inputs: torch.Size, w_ih: torch.Size, w_hh: torch.Size, *_: Any, **__: Any) -> int:
    return 2 * inputs[0] * inputs[1] * (w_ih.numel() + w_hh.numel())


# torch's counter knows none of oneDNN's kernels.
_ONEDNN_FLOPS = {
    torch.ops.aten.mkldnn_linear: lambda rows, weight, *_, **__: 2 * rows[0] * weight.numel(),
    torch.ops.aten.mkldnn_linear_backward: lambda rows, _, weight, wanted, **__: (
        2 * rows[0] * weight.numel() * sum(wanted[:2])
    ),
    torch.ops.aten.mkldnn_rnn_layer: _lstm_flops,
    torch.ops.aten.mkldnn_rnn_layer_backward: lambda *shapes, **_: 2 * _lstm_flops(*shapes),
}
