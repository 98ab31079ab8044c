"""Tiny runs, and what they leave behind."""

import csv
import json
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import yaml
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.utilities import rank_zero_only

import cvae_grounding as cg
from cvae_grounding.cli import main

REPOSITORY = Path(__file__).parents[2]

SMALL = [
    *("--model.architecture.width=8", "--model.architecture.embedding=4"),
    *("--model.architecture.attention=4", "--model.architecture.box_embedding=2"),
    *("--model.decoding.max_length=4", "--data.min_count=1"),
    *("--trainer.accelerator=cpu", "--trainer.enable_progress_bar=false"),
]


def write_config(path, root):
    """Three epochs of three steps, with the λ switch after the first."""
    config = {
        "model": {
            "architecture": {"width": 8, "embedding": 4, "attention": 4, "box_embedding": 2},
            "posterior": {"class_path": "cvae_grounding.LSTMPosterior"},
            "objective": {
                "class_path": "cvae_grounding.HybridObjective",
                "init_args": {"warmup_epochs": 1},
            },
            "beta": {"class_path": "cvae_grounding.PIBeta", "init_args": {"ki": -0.05}},
            "optimisation": {"learning_rate": 0.01, "decay_every": 1},
            "decoding": {"max_length": 4},
        },
        "data": {
            "class_path": "cvae_grounding.Flickr30kDataModule",
            "init_args": {"root": str(root), "batch_size": 5, "eval_batch_size": 1, "min_count": 1},
        },
        "trainer": {
            "max_epochs": 3,
            "accelerator": "cpu",
            "enable_progress_bar": False,
            "log_every_n_steps": 1,
        },
    }
    path.write_text(yaml.safe_dump(config))
    return path


def tiny_module(kind=cg.GroundingModule):
    """That of `write_config`."""
    return kind(
        cg.Architecture(8, 4, 4, 2),
        objective=cg.HybridObjective(warmup_epochs=1),
        beta=cg.PIBeta(ki=-0.05),
        optimisation=cg.Optimisation(0.01, decay_every=1),
        decoding=cg.Decoding(max_length=4),
    )


def tiny_data(config, **changes):
    options = yaml.safe_load(config.read_text())["data"]["init_args"]
    return cg.Flickr30kDataModule(**options | changes)


def quiet_trainer(callbacks=(), logger=False, **options):
    """On the CPU. It writes only what its callbacks and logger do."""
    return Trainer(
        accelerator="cpu",
        callbacks=list(callbacks),
        logger=logger,
        enable_checkpointing=any(isinstance(callback, Checkpoint) for callback in callbacks),
        enable_progress_bar=False,
        enable_model_summary=False,
        **options,
    )


def start(*args, cwd, launcher=(), **environment):
    """`cvae-ground ARGS` in a process of its own."""
    return subprocess.Popen(
        [sys.executable, *launcher, "-m", "cvae_grounding", *map(str, args)],
        cwd=cwd,
        env=os.environ
        | {"PYTHONPATH": f"{REPOSITORY}{os.pathsep}{REPOSITORY / 'src'}"}
        | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        # As a terminal starts it: in a group of its own, and with Ctrl-C not ignored.
        process_group=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def finish(process, status=0):
    """The output. It ends only when every process that inherited it has."""
    output = process.communicate(timeout=400)[0]
    assert process.returncode == status, output
    return output


def forked(*args, cwd, processes=1, status=0, **environment):
    """Like `finish(start(...))`, but forked from a process that has done the imports, once.

    Several processes are given their ranks, as by a cluster's launcher, and must all end alike.
    """
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["cvae_grounding.cli.fit", "torch._dynamo"])
    args = list(map(str, args))
    if processes > 1:
        args.append(f"--trainer.devices={processes}")
        environment |= {"LOCAL_RANK": "0", "MASTER_PORT": str(free_port())}
    with tempfile.NamedTemporaryFile("r") as log:
        job = args, cwd, processes, os.environ | environment, log.name
        first = context.Process(target=_run_job, args=job)
        first.start()
        first.join(timeout=400)
        if first.is_alive():
            os.killpg(first.pid, signal.SIGKILL)
        output = log.read()
    assert first.exitcode == status, output
    return output


def _run_job(args, cwd, processes, environment, log):
    os.setpgid(0, 0)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.chdir(cwd)
    os.environ.update(environment)
    for stream in (1, 2):
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), stream)
    multiprocessing.set_start_method("fork", force=True)
    others = [
        multiprocessing.Process(target=_run_rank, args=(args, n)) for n in range(1, processes)
    ]
    for other in others:
        other.start()
    try:
        status = main(args)
    except SystemExit as stop:
        status = stop.code
    for other in others:
        other.join()
        assert other.exitcode == status
    sys.exit(status)


def _run_rank(args, rank):
    os.environ["LOCAL_RANK"] = str(rank)
    rank_zero_only.rank = rank  # Lightning read the environment when it was imported
    sys.exit(main(args))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def last(folder):
    (path,) = Path(folder).rglob("last.ckpt")
    return path


def load(folder):
    return torch.load(last(folder), weights_only=True)


def outcome(folder):
    """All that decides how a run would go on."""
    checkpoint = load(folder)
    return {
        "weights": checkpoint["state_dict"],
        "adam": checkpoint["optimizer_states"][0]["state"],
        "beta": checkpoint["callbacks"]["PIBeta"],
        "step": checkpoint["global_step"],
    }


def logged(folder, name):
    values = []
    for path in sorted(Path(folder).rglob("metrics.csv")):
        with path.open() as file:
            values += [float(row[name]) for row in csv.DictReader(file) if row.get(name)]
    return values


def read_json(path):
    return json.loads(Path(path).read_text())
