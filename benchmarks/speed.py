"""`make bench`: our code beside the plain transcription, at the paper's sizes."""

import argparse
import json
import multiprocessing
import os
import platform
import statistics
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch

from benchmarks import loading, steps
from benchmarks.launches import launches, print_launches
from benchmarks.workloads import WORKLOADS

# Each task, and the transcription's task beside which it stands.
TASKS = {
    "soft_attention": "soft_attention",
    "gumbel": "gumbel",
    "exact": "gumbel",  # enumerating the regions would be far slower still
    "grounding": "grounding",
    "captioning": "captioning",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument(
        "--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu"
    )
    parser.add_argument("--precision", choices=["32", "bf16"], help="bf16 on a GPU, 32 on a CPU")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--output", type=Path, default=Path("bench.json"))
    options = parser.parse_args()
    device = options.device
    precision = options.precision or ("32" if device == "cpu" else "bf16")

    machine = {
        "device": torch.cuda.get_device_name() if device == "cuda" else platform.machine(),
        "cores": os.cpu_count(),
        "torch": torch.__version__,
        "precision": precision,
    }
    results: dict[str, Any] = {"machine": machine}
    print(", ".join(f"{name} {value}" for name, value in machine.items()))
    with tempfile.TemporaryDirectory() as scratch:
        for dataset in options.datasets:
            figures = _compare(dataset, device, precision == "bf16", options.repeats)
            results[dataset] = figures | {
                "loader": alone(loading.loader_rate, dataset, Path(scratch)),
                "launches": alone(launches, dataset),
            }
            _print(dataset, results[dataset])
        results["start_up"] = {}
        print(
            "\n| Pictures | Store, MB | Start-up, s | Peak MB at start | After an epoch |\n"
            + "|---" * 5
            + "|"
        )
        for count in (7_500, 75_000):
            alone(loading.write_pictures, root := Path(scratch, str(count)), count)
            row = results["start_up"][count] = alone(loading.start_up, root)
            print("| {:,} | {:.0f} | {:.1f} | {:.0f} | {:.0f} |".format(count, *row.values()))
    options.output.write_text(json.dumps(results, indent=2) + "\n")


def _compare(dataset: str, device: str, bf16: bool, repeats: int) -> dict[str, Any]:
    figures: dict[str, Any] = {}
    plain = {}
    for task, beside in TASKS.items():
        if beside not in plain:
            plain[beside] = alone(steps.measure, dataset, beside, True, device, bf16, repeats)
        ours = alone(steps.measure, dataset, task, False, device, bf16, repeats)
        figures[task] = ours | {
            "per_second": 1 / ours["seconds"],
            "gflop_equivalents": ours["seconds"] * ours["matmul_gflop_per_s"],
            "speedup": plain[beside]["seconds"] / ours["seconds"],
            "transcription": plain[beside],
        }
    hybrids = figures["gumbel"], figures["exact"]
    return figures | {
        "matmul_gflop_per_s": statistics.median(figures[t]["matmul_gflop_per_s"] for t in TASKS),
        "hybrid_speedup": min(row["speedup"] for row in hybrids),
        "hybrid_gflop_equivalents": max(row["gflop_equivalents"] for row in hybrids),
        "hybrid_memory_share": max(row["megabytes"] for row in hybrids)
        / plain["gumbel"]["megabytes"],
    }


def alone(function: Callable[..., Any], *args: Any) -> Any:
    """Call it in a new process, whose peak memory is then its own."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["benchmarks.loading", "torch._dynamo"])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(function, *args).result()


def _print(dataset: str, figures: dict[str, Any]) -> None:
    print(f"\n{dataset}, for each sample; the transcription's figures in brackets\n")
    print(
        "| Task | ms | Speed-up | GFLOP | GFLOP-equivalents | Peak MB a batch |\n"
        + "|---" * 6
        + "|"
    )
    for task in TASKS:
        ours, plain = figures[task], figures[task]["transcription"]
        print(
            f"| {task} | {1000 * ours['seconds']:.1f} ({1000 * plain['seconds']:.1f}) "
            f"| {ours['speedup']:.1f} | {ours['gflop']:.1f} ({plain['gflop']:.1f}) "
            f"| {ours['gflop_equivalents']:.1f} "
            f"| {ours['megabytes']:.0f} ({plain['megabytes']:.0f}) |"
        )
    print(f"\nMatrix product: {figures['matmul_gflop_per_s']:.0f} GFLOP/s")
    for place, rates in figures["loader"].items():
        print(f"Loader, {place}: {rates['mb_per_s']:.0f} MB/s, {rates['share']:.0%} of sequential")
    print_launches(figures["launches"])


if __name__ == "__main__":
    main()
