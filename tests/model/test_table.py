"""The word table against a K × M × V enumeration."""

import pytest
import torch
from torch.testing import assert_close

from cvae_grounding.model import table
from cvae_grounding.model.table import Mixture, word_table
from tests.networks import tiny_captions


def logits(scale, seed):
    captions = tiny_captions(seed=seed)
    from_states = (torch.randn(len(captions.owner), 8) * scale).requires_grad_()
    return from_states, (torch.randn(3, 5, 8) * scale).requires_grad_(), captions


def enumerated(from_states, from_regions, captions):
    return (from_states.double()[:, None] + from_regions.double()[captions.owner]).log_softmax(-1)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("scale", [1, 15, 40, 300])
def test_values_and_gradients_in_float32(monkeypatch, scale, seed):
    monkeypatch.setattr(table, "_REPAIRS_AT_ONCE", 7)
    *inputs, captions = logits(scale, seed)
    ours = word_table(*inputs, captions)
    plain = enumerated(*inputs, captions)[torch.arange(len(ours)), :, captions.targets].float()
    assert_close(ours, plain, rtol=1e-5, atol=scale * 2e-6)
    weights = torch.rand_like(ours)
    found, wanted = (torch.autograd.grad((x * weights).sum(), inputs) for x in (ours, plain))
    assert_close(found, wanted, rtol=1e-4, atol=scale * 4e-6)


def test_autocast_and_tf32_stay_out_of_it():
    *inputs, captions = logits(3, seed=0)
    exact = word_table(*inputs, captions)
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast("cpu", torch.bfloat16):
            assert torch.equal(word_table(*inputs, captions), exact)
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize("scale", [1, 60])
def test_mixture_over_regions(scale):
    from_states, from_regions, captions = logits(scale, seed=0)
    weights = torch.randn(len(from_states), 5).softmax(-1)
    plain = (enumerated(from_states, from_regions, captions) + weights.log()[..., None]).logsumexp(
        1
    )
    assert_close(Mixture(from_regions)(from_states, weights, captions), plain.float())
