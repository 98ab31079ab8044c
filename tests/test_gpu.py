"""These need a GPU, and skip without one."""

import math
from copy import deepcopy

import pytest
import torch
from torch.testing import assert_close

import cvae_grounding as cg
from cvae_grounding.core.batch import Batch
from cvae_grounding.model.decoding import Decoding
from cvae_grounding.model.objective import HybridObjective
from tests.media import DETECTOR_SIZE, draw_picture, write_detector
from tests.networks import VIDEO, gradients, tiny_captions, tiny_network, tiny_visual
from tests.training.runs import finish, last, load, logged, outcome, read_json, start

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

GPU = "--trainer.accelerator=gpu"


def on_gpu(network):
    batch = Batch((), tiny_visual(VIDEO), tiny_captions()).pin_memory().to(torch.device("cuda"))
    return deepcopy(network).cuda(), batch.visual, batch.captions


def test_the_gpu_computes_what_the_cpu_does():
    network = tiny_network(VIDEO)
    found = []
    for model, visual, captions in (network, tiny_visual(VIDEO), tiny_captions()), on_gpu(network):
        loss = HybridObjective(estimator="exact")(model, visual, captions, 0, 0.5).total
        written = Decoding("marginal", beam_size=2).search(model, model.encoder(visual))
        found.append((loss, gradients(model, loss), written.words))
    assert_close(*found, check_device=False, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("weight", [0.0, 0.5])
def test_the_papers_step_never_waits_for_the_gpu(weight):
    network, visual, captions = on_gpu(tiny_network(VIDEO).float())
    optimiser = torch.optim.Adam([p for p in network.parameters() if p.requires_grad], fused=True)
    for mode in ("default", "error"):  # the first step sets things up
        torch.cuda.set_sync_debug_mode(mode)
        try:
            with torch.autocast("cuda", torch.bfloat16):
                loss = HybridObjective(weight)(network, visual, captions, 0, 0.5).total
            loss.backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 0.1)
            optimiser.step()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert all(parameter.isfinite().all() for parameter in network.parameters())


def test_the_demo_learns_in_bfloat16(cli):
    cli("fit", "--config=demo.yaml", "--trainer.accelerator=gpu", "--trainer.precision=bf16-mixed")
    cli("test", "--java=false", "--output_dir=.")
    assert read_json("metrics.json")["accuracy"] >= 0.9


@pytest.mark.parametrize("precision", ["32", "bf16-mixed", "16-mixed"])
def test_a_stopped_run_resumes(cli, config, precision):
    flags = ["-c", config, GPU, f"--trainer.precision={precision}"]
    cli("fit", *flags, "--trainer.default_root_dir=whole")
    cli("fit", *flags, "--trainer.default_root_dir=broken", "--trainer.max_steps=4")
    cli("fit", "--resume", "--trainer.max_steps=-1")
    assert logged("broken", "train/loss") == pytest.approx(logged("whole", "train/loss"), rel=0.02)
    assert outcome("broken")["beta"] == pytest.approx(outcome("whole")["beta"], abs=0.01)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_all_gpus_train_and_test_like_one(cli, tmp_path, config):
    exact = ["--model.architecture.dropout=0", "--model.objective.estimator=exact"]
    for folder, count in (("one", 1), ("all", min(torch.cuda.device_count(), 4))):
        flags = [GPU, f"--trainer.devices={count}", f"--trainer.default_root_dir={folder}"]
        finish(start("fit", "-c", config, *exact, *flags, cwd=tmp_path))
        finish(start("test", *flags, "--java=false", f"--output_dir={folder}", cwd=tmp_path))
    for name in ("train/loss", "train/beta", "val/loss"):
        assert logged("all", name) == pytest.approx(logged("one", name), abs=0.01)
    assert read_json("all/metrics.json")["coverage"] == 1


@pytest.mark.parametrize("precision", ["32", "bf16-mixed"])
def test_self_critical_training_moves_the_decoder_alone(cli, trained, precision):
    flags = [GPU, f"--trainer.precision={precision}", "--trainer.log_every_n_steps=1"]
    cli("fit", "-c=flickr8k-scst", "--model.init_from", last(trained), *flags)
    before, after = load(trained)["state_dict"], load("runs")["state_dict"]
    moved = {name.split(".")[1] for name in before if not before[name].equal(after[name].cpu())}
    assert moved == {"embed", "language", "head"}
    assert all(map(math.isfinite, logged("runs", "train/reward")))


def test_a_run_takes_tf32_in_torchs_newer_spelling(cli, config, matmul_flags):
    matmul_flags[0].fp32_precision = "tf32"
    cli("fit", "-c", config, GPU, "--model.objective.estimator=exact")
    assert len(logged("runs", "train/kl")) == 6


def test_extraction_gives_the_cpus_features(tmp_path):
    settings = cg.ExtractorSettings(detector=str(write_detector(tmp_path)), size=DETECTOR_SIZE)
    pictures = [draw_picture(seed) for seed in range(3)]
    on_cpu, there = (
        cg.Extractor(settings, device).pictures(pictures) for device in ("cpu", "cuda")
    )
    for wanted, found in zip(on_cpu, there, strict=True):
        assert found.scores == pytest.approx(wanted.scores, abs=0.01)
        assert found.regions.shape == wanted.regions.shape
