"""`make gpu-check`: runs the GPU's paths on made-up data, and writes a report to send to us."""

import argparse
import getpass
import os
import platform
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import torch
from pytorch_lightning import Callback, Trainer

from tests import datasets, media

REPOSITORY = Path(__file__).parents[1]
_DEADLINE = 570  # seconds for all steps, which leaves some for starting and clearing up
_TARGET = "The target is 1,500 Flickr30k pictures a second on one H100."
_PACKAGES = ("cvae-grounding", "torch", "pytorch-lightning", "transformers")
_TAIL_LINES, _LINE_WIDTH = 20, 200
_PHOTOS = 64
_FIGURES = r"^.*(?:pictures a second|\d+ (?:passed|skipped)|^\| \w+ \|).*$"  # lines to report


class Step(NamedTuple):
    name: str
    share: int  # of the time that is left, against the shares of the steps after it
    arguments: Sequence[str]  # Python's


class Outcome(NamedTuple):
    name: str
    result: str  # "ok", or what went wrong
    seconds: float
    output: str


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", action="store_true", help="run the steps on the CPU, and small")
    parser.add_argument("--output", type=Path, default=Path("gpu-check.txt"))
    options = parser.parse_args()
    gpus = 0 if options.cpu else torch.cuda.device_count()
    if not gpus and not options.cpu:
        sys.exit(
            f"torch {torch.__version__} sees no CUDA GPU. To check the steps on the CPU, run "
            "`python -m benchmarks.gpu_check --cpu`."
        )
    machine, outcomes = describe_machine(gpus), []
    with tempfile.TemporaryDirectory() as scratch:
        for outcome in run_all(steps(gpus), Path(scratch), _DEADLINE, on_cpu=not gpus):
            print(_heading(outcome), flush=True)
            outcomes.append(outcome)
            text = anonymous(report(machine, outcomes), Path(scratch))
            options.output.write_text(text, encoding="utf-8")
    print(f"Wrote {options.output}. Please read it, and send it to us.")
    return any(outcome.result != "ok" for outcome in outcomes)


def steps(gpus: int) -> list[Step]:
    """On all GPUs, or with none on two processes of the CPU."""

    def command(line: str) -> list[str]:
        return ["-m", "cvae_grounding", *line.split()]

    def on_all(verb: str, name: str, flags: str) -> list[str]:
        return command(
            f"{verb} --trainer.accelerator={'gpu' if gpus else 'cpu'} --trainer.devices={gpus or 2}"
            f" --trainer.default_root_dir=runs/{name} --trainer.enable_progress_bar=false {flags}"
        )

    def fit(name: str, flags: str = "") -> list[str]:
        flags += f" --config={name}.yaml --data.root={name} --trainer.max_epochs=2"
        return on_all("fit", name, flags)

    paper = "--model.objective.warmup_epochs=0 --data.min_count=1"
    bench = ["--datasets=flickr30k", "--no-loading"]
    if not gpus:
        paper += " --model.architecture.width=32 --data.batch_size=4"
        bench += ["--device=cpu", "--batch=1", "--repeats=1"]
    timed = "--trainer.precision=bf16-mixed --trainer.callbacks+=benchmarks.gpu_check.Throughput"
    extract = "extract photos --output=own-data/features.h5 --detector=owlvit --appearance=siglip"
    write = f"from benchmarks.gpu_check import write_data; write_data(small={not gpus})"
    pytest = ["-m", "pytest", "-q", "--tb=line", "--show-capture=no", "--disable-warnings"]
    tests = ["--basetemp=pytest", f"-n{4 if gpus else 0}", str(REPOSITORY / "tests/test_gpu.py")]
    return [
        Step("made-up data", 3, ["-c", write]),
        Step("flickr.yaml, bf16-mixed", 3, fit("flickr", f"{paper} {timed}")),
        Step("test", 2, on_all("test", "flickr", "--java=false")),
        Step("activitynet.yaml", 3, fit("activitynet", paper)),
        Step("youcook2.yaml", 2, fit("youcook2", paper)),
        Step("extract", 2, command(f"{extract} --size={media.DETECTOR_SIZE}")),
        Step("own-data.yaml", 2, fit("own-data")),
        Step("GPU tests", 5, [*pytest, *tests]),
        Step("bench", 4, ["-m", "benchmarks.speed", *bench]),
    ]


def write_data(small: bool) -> None:
    """The three benchmarks, photos with captions, and tiny networks, in the working folder."""
    for folder, dataset, write, samples, more in (
        ("flickr", "flickr30k", datasets.write_flickr30k_store, 800, {"grid": 256}),
        ("activitynet", "activitynet", datasets.write_gvd_activitynet, 120, {"seconds": 36}),
        ("youcook2", "youcook2", datasets.write_youcook2, 160, {}),
    ):
        sizes = datasets.PAPER[dataset] | more | {"counts": (samples, 9, 9), "length": 13}
        write(Path(folder), **{"counts": (12, 5, 5)} if small else sizes)
    names = [f"{number}.jpg" for number in range(_PHOTOS)]
    media.write_pictures(Path("photos"), names)
    media.write_detector(Path("owlvit"))
    media.write_appearance_model(Path("siglip"))
    captions = ("A dog catches a red ball", "Two women carry baskets")
    rows = [f"{name},{captions[number % 2]}\n" for number, name in enumerate(names)]
    Path("own-data").mkdir()
    Path("own-data/captions.csv").write_text("".join(["id,caption\n", *rows]))


class Throughput(Callback):
    """Prints the rate of `fit` over all processes, with loading, by its median step."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def on_train_batch_end(self, *_: Any) -> None:
        self.times.append(time.perf_counter())

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        seconds = statistics.median(end - start for start, end in pairwise(self.times))
        if trainer.is_global_zero:
            print(f"{module.data.batch_size / seconds:,.0f} pictures a second, with loading")


def run_all(
    steps: Sequence[Step], folder: Path, seconds: float, on_cpu: bool = False
) -> Iterator[Outcome]:
    """Each in turn, whatever became of the last. The time that one leaves goes to the rest."""
    # Under SLURM's variables, Lightning would wait for `srun` to start the other processes.
    environment = {name: v for name, v in os.environ.items() if not name.startswith("SLURM_")}
    paths = filter(None, [str(REPOSITORY), os.environ.get("PYTHONPATH")])
    environment |= {"PYTHONPATH": os.pathsep.join(paths), "PYTHONUNBUFFERED": "1"}
    environment |= {"HF_HUB_OFFLINE": "1", "HF_ASSETS_CACHE": str(folder / "cache")}
    if on_cpu:
        environment["CUDA_VISIBLE_DEVICES"] = ""
    deadline = time.monotonic() + seconds
    for number, step in enumerate(steps):
        share = step.share / sum(later.share for later in steps[number:])
        yield _run(step, folder, environment, share * (deadline - time.monotonic()))


def _run(step: Step, folder: Path, environment: dict[str, str], seconds: float) -> Outcome:
    start = time.monotonic()
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        process = subprocess.Popen(
            [sys.executable, *step.arguments],
            cwd=folder,
            env=environment,
            start_new_session=True,
            **streams,
        )
        try:
            status = process.wait(seconds)
            result = f"failed with status {status}" if status else "ok"
        except subprocess.TimeoutExpired:
            result = "timed out"
        finally:  # its other ranks and its workers too, which would keep the GPUs' memory
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        log.seek(0)
        return Outcome(step.name, result, time.monotonic() - start, log.read())


def describe_machine(gpus: int) -> list[str]:
    def installed(package: str) -> str:
        try:
            return f"{package} {version(package)}"
        except PackageNotFoundError:
            return f"no {package}"

    cards = map(torch.cuda.get_device_properties, range(gpus))
    return [
        ", ".join([f"Python {platform.python_version()}", *map(installed, _PACKAGES)]),
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, "
        + (f"CUDA {torch.version.cuda}" if gpus else "no GPU: small sizes on the CPU"),
        *(f"{card.name}, {card.total_memory / 2**30:.0f} GiB" for card in cards),
    ]


def report(machine: Sequence[str], outcomes: Sequence[Outcome]) -> str:
    """Under each step stand its figures, or the end of its output if it went wrong."""
    lines = [*machine, _TARGET, ""]
    for outcome in outcomes:
        if outcome.result == "ok":
            shown = re.findall(_FIGURES, outcome.output, re.MULTILINE)
        else:
            shown = list(filter(str.strip, outcome.output.splitlines()))[-_TAIL_LINES:]
        lines += [_heading(outcome), *(f"    {line}" for line in shown)]
    return "\n".join(lines)


def anonymous(text: str, scratch: Path) -> str:
    """Without this machine's folders, addresses and name, or the user's. Long lines are cut."""
    folders = {scratch: "SCRATCH", REPOSITORY: "REPOSITORY", Path.home(): "HOME"}
    folders |= dict.fromkeys(map(Path, (sys.prefix, sys.base_prefix)), "PYTHON")
    folders |= {folder.resolve(): label for folder, label in folders.items()}
    for folder in sorted(folders, key=lambda folder: -len(folder.parts)):
        if folder != folder.parent:
            text = text.replace(str(folder), folders[folder])
    text = re.sub(r"/(home|Users)/[^/\s]+", "HOME", text)
    text = re.sub(r"\b\d{1,3}(\.\d{1,3}){3}\b", "ADDRESS", text)
    names = {platform.node().split(".")[0]: "HOST"}
    with suppress(KeyError, OSError):  # a container's user may have no name
        names[getpass.getuser()] = "USER"
    for name in sorted(names.keys() - {"", "root"}, key=len, reverse=True):
        with_domain = rf"(?<![a-z0-9]){re.escape(name)}(?![a-z0-9])(\.[\w-]+)*"
        text = re.sub(with_domain, names[name], text, flags=re.IGNORECASE)
    return "".join(f"{line[:_LINE_WIDTH]}\n" for line in text.splitlines())


def _heading(outcome: Outcome) -> str:
    return f"{outcome.name}: {outcome.result}, {outcome.seconds:.0f} s"


if __name__ == "__main__":
    sys.exit(main())
