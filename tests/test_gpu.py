"""These need a GPU, and skip without one."""

from copy import deepcopy

import pytest
import torch
from torch.testing import assert_close

from cvae_grounding.core.batch import Batch
from cvae_grounding.model.decoding import Decoding
from cvae_grounding.model.objective import HybridObjective
from tests.networks import VIDEO, gradients, tiny_captions, tiny_network, tiny_visual
from tests.training.runs import read_json

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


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
