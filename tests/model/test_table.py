"""The word table and the KL against enumeration."""

import math
from contextlib import nullcontext

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.overrides import TorchFunctionMode
from torch.testing import assert_close

from cvae_grounding.model import table
from cvae_grounding.model.regions import kl_divergence, normalise
from cvae_grounding.model.table import Mixture, word_table
from tests.networks import tiny_captions
from tests.pretend_gpu import pretend_gpu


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


@pytest.mark.parametrize("spelling", ["earlier", "cuda", "mkldnn"])
@pytest.mark.parametrize("place", [nullcontext, pretend_gpu], ids=["cpu", "gpu"])
def test_autocast_and_tf32_stay_out_of_it(matmul_flags, spelling, place):
    *inputs, captions = logits(3, seed=0)
    exact, seen = word_table(*inputs, captions), set()
    if spelling == "earlier":
        torch.set_float32_matmul_precision("medium")
    else:
        getattr(torch.backends, spelling).matmul.fp32_precision = "tf32"
    chosen = [flags.fp32_precision for flags in matmul_flags]

    class Watch(TorchFunctionMode):
        def __torch_function__(self, call, types, args=(), kwargs=None):
            if call is torch.Tensor.matmul:
                seen.add(matmul_flags[args[0].is_cpu].fp32_precision)
            return call(*args, **kwargs or {})

    with place() as device, torch.autocast("cpu", torch.bfloat16, enabled=not device), Watch():
        there = captions.map(lambda tensor: tensor.to(device))
        assert_close(word_table(*(x.to(device) for x in inputs), there).cpu(), exact)
    assert seen == {"ieee"}
    assert [flags.fp32_precision for flags in matmul_flags] == chosen


@pytest.mark.parametrize("scale", [1, 60])
def test_mixture_over_regions(scale):
    from_states, from_regions, captions = logits(scale, seed=0)
    weights = torch.randn(len(from_states), 5).softmax(-1)
    plain = (enumerated(from_states, from_regions, captions) + weights.log()[..., None]).logsumexp(
        1
    )
    assert_close(Mixture(from_regions)(from_states, weights, captions), plain.float())


SEEDS = st.integers(0, 2**31)
# The lengths of each picture's two captions, of which the second may be absent.
LENGTHS = st.lists(st.tuples(st.integers(1, 6), st.integers(0, 6)), min_size=1, max_size=4)


@given(LENGTHS, st.integers(1, 7), st.floats(0.01, 300, allow_subnormal=False), SEEDS)
def test_any_table_is_the_enumeration(lengths, regions, scale, seed):
    captions = tiny_captions(lengths, seed)
    from_states = torch.randn(len(captions.owner), 8) * scale
    from_regions = torch.randn(len(lengths), regions, 8) * scale
    every_word = enumerated(from_states, from_regions, captions)
    plain = every_word[torch.arange(len(from_states)), :, captions.targets].float()
    ours = word_table(from_states, from_regions, captions)
    assert_close(ours, plain, rtol=1e-5, atol=max(scale, 1) * 2e-6)


@given(
    st.lists(st.tuples(*[st.floats(-60, 60, allow_subnormal=False)] * 2), min_size=1, max_size=8),
    st.integers(0, 3),
)
def test_any_kl_is_the_sum_over_the_real_regions(scores, padding):
    def probabilities(logits):
        return [math.exp(logit) / math.fsum(map(math.exp, logits)) for logit in logits]

    plain_q, plain_p = map(probabilities, zip(*scores, strict=True))
    plain = math.fsum(q * math.log(q / p) for q, p in zip(plain_q, plain_p, strict=True))

    padded = torch.tensor(scores + [(99.0, -99.0)] * padding).T.requires_grad_()
    q, p = normalise(padded, torch.arange(padded.shape[1]) < len(scores))
    ours = kl_divergence(q, p)
    assert ours.item() == pytest.approx(plain, rel=1e-4, abs=1e-4)
    (gradient,) = torch.autograd.grad(ours, padded)
    assert gradient.isfinite().all()
    assert not gradient[:, len(scores) :].any()
