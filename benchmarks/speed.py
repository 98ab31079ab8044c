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
    parser.add_argument("--batch", type=int, help="the paper's on a GPU, and less on a CPU")
    parser.add_argument("--no-loading", action="store_true", help="time only the model")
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
    settings = device, precision == "bf16", options.repeats, options.batch
    for dataset in options.datasets:
        results[dataset] = _compare(dataset, *settings) | {"launches": alone(launches, dataset)}
        _print(dataset, results[dataset])
    if not options.no_loading:
        with tempfile.TemporaryDirectory() as scratch:
            _add_loading(results, options.datasets, Path(scratch))
    options.output.write_text(json.dumps(results, indent=2) + "\n")


def _add_loading(results: dict[str, Any], datasets: list[str], scratch: Path) -> None:
    print()
    for dataset in datasets:
        results[dataset]["loader"] = alone(loading.loader_rate, dataset, scratch)
        for place, rates in results[dataset]["loader"].items():
            speed = f"{rates['mb_per_s']:.0f} MB/s, {rates['share']:.0%} of sequential"
            print(f"Loader, {dataset}, {place}: {speed}")
    print("\n| Pictures | Store, MB | Start-up, s | Peak MB at start | After an epoch |")
    print("|---" * 5 + "|")
    rows = results["start_up"] = {}
    for count in (7_500, 75_000):
        alone(loading.write_pictures, root := scratch / str(count), count)
        row = rows[count] = alone(loading.start_up, root)
        print("| {:,} | {:.0f} | {:.1f} | {:.0f} | {:.0f} |".format(count, *row.values()))


def _compare(dataset: str, *settings: Any) -> dict[str, Any]:
    figures: dict[str, Any] = {}
    plain = {}
    for task, beside in TASKS.items():
        if beside not in plain:
            plain[beside] = alone(steps.measure, dataset, beside, True, *settings)
        ours = alone(steps.measure, dataset, task, False, *settings)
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
    unit = "segments" if WORKLOADS[dataset].layout.video else "pictures"
    print(f"\nGumbel step: {figures['gumbel']['per_second']:,.0f} {unit} a second, on one device")
    print(f"Matrix product: {figures['matmul_gflop_per_s']:.0f} GFLOP/s")
    print_launches(figures["launches"])


if __name__ == "__main__":
    main()
