"""The network against the plain transcription of its equations."""

import pytest
import torch
from torch.testing import assert_close

from benchmarks.transcription import hybrid_loss, quantities
from cvae_grounding.core.batch import Batch
from cvae_grounding.model import attention, linear, recurrent
from cvae_grounding.model.objective import HybridObjective
from cvae_grounding.model.posterior import LSTMPosterior
from cvae_grounding.model.regions import gumbel_softmax, kl_divergence
from tests.networks import (
    BARE,
    PICTURES,
    VIDEO,
    captions_of,
    gradients,
    read,
    tiny_captions,
    tiny_network,
    tiny_visual,
)

MODELS = {
    "flickr": (PICTURES, {}, {}),
    "activitynet": (VIDEO, {}, {}),
    "gvd": (VIDEO, {}, {"embedding_relu": True, "classifier_relu": True, "frame_encoder": "gvd"}),
    "youcook2": (
        VIDEO,
        {"score": "concat", "gamma": 0},
        {"decoder": "one_lstm", "class_scores": False},
    ),
    "ablation": (BARE, {"bidirectional": False, "gamma": 0}, {"decoder": "one_lstm"}),
    "class_head": (BARE, {"gamma": 0.5}, {"class_head": True, "fc7": False}),
}


@pytest.fixture(params=[False, True], ids=["fused LSTM", "LSTM without padding"])
def either_lstm(request, monkeypatch):
    if request.param:
        monkeypatch.setattr(recurrent, "_LEAST_WORK", 0)


@pytest.fixture(params=MODELS)
def case(request, either_lstm):
    layout, posterior, architecture = MODELS[request.param]
    network = tiny_network(layout, LSTMPosterior(**posterior), **architecture)
    return network, tiny_visual(layout), tiny_captions()


def test_distributions_match_enumeration(case):
    alignments, plain = read(*case), quantities(*case, "exact")
    joint = plain["prior"].exp() * plain["table"].exp()
    assert_close(alignments.prior.exp(), plain["prior"].exp())
    assert_close(alignments.q.exp(), plain["q"].exp())
    assert_close(alignments.table[alignments.mask], plain["table"][alignments.mask])
    assert_close(kl_divergence(alignments.q, alignments.prior), plain["kl"])
    assert_close(alignments.true_posterior.exp(), joint / joint.sum(-1, keepdim=True))
    assert_close(alignments.marginal_log_likelihood, joint.sum(-1).log())
    assert (alignments.true_posterior.exp()[~alignments.mask] == 0).all()


@pytest.mark.parametrize("weight", [0.0, 0.5])
def test_loss_and_gradients_match_enumeration(case, weight):
    ours = HybridObjective(weight, estimator="exact")(*case, epoch=0, beta=0.3).total
    plain = hybrid_loss(quantities(*case, "exact"), weight, beta=0.3)
    assert_close(ours, plain)
    assert_close(gradients(case[0], ours), gradients(case[0], plain))


def test_gumbel_loss_and_gradients_match_the_transcriptions_on_the_same_noise(case, monkeypatch):
    noise = torch.randn(10, case[1].mask.shape[1])

    def draw(q, temperature):
        return ((q + noise) / temperature).softmax(-1)

    monkeypatch.setattr(torch.nn.functional, "gumbel_softmax", draw)
    monkeypatch.setattr(
        "cvae_grounding.model.network.gumbel_softmax", lambda q, _, heat: draw(q[:, None], heat)
    )
    ours = HybridObjective(0.3)(*case, epoch=0, beta=0.3).total
    plain = hybrid_loss(quantities(*case, "gumbel"), 0.3, beta=0.3)
    assert_close(ours, plain)
    assert_close(gradients(case[0], ours), gradients(case[0], plain))


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
def test_training_through_onednn_changes_only_the_rounding(case, monkeypatch):
    network, visual, captions = case
    wanted = gradients(network, hybrid_loss(quantities(*case, "exact"), 0.5, beta=0.3))
    monkeypatch.setattr(linear, "_LEAST_WIDTH", 0)
    monkeypatch.setattr(linear, "_is_amd_with_avx512", lambda: True)
    with torch.profiler.profile() as profile:
        loss = HybridObjective(estimator="exact")(network.float(), visual, captions, 0, 0.3).total
        found = gradients(network, loss)
    assert "aten::mkldnn_linear_backward" in {event.name for event in profile.events()}
    assert_close(found, wanted, check_dtype=False, rtol=1e-3, atol=1e-5)


def test_an_lstm_that_skips_padding_ends_in_the_cell_of_its_longest_rows(monkeypatch):
    monkeypatch.setattr(recurrent, "_LEAST_WORK", 0)
    lstm, inputs = torch.nn.LSTM(3, 5, batch_first=True), torch.randn(4, 6, 3)
    lengths = torch.tensor([2, 6, 0, 6])
    for found, wanted in zip(
        recurrent.advance(lstm, inputs, lengths)[1], lstm(inputs)[1], strict=True
    ):
        assert_close(found[:, lengths == 6], wanted[:, lengths == 6])


def test_true_posterior_gradients_match_enumeration(case):
    alignments, plain = read(*case), quantities(*case, "exact")
    weights = torch.randn_like(alignments.prior)
    ours = (alignments.true_posterior.exp() * weights).sum()
    enumerated = ((plain["prior"] + plain["table"]).softmax(-1) * weights).sum()
    assert_close(gradients(case[0], ours), gradients(case[0], enumerated))


@pytest.mark.parametrize("block", [1, 70, 400])
def test_attention_does_not_depend_on_its_block_size(monkeypatch, block):
    monkeypatch.setattr(attention, "_CPU_BLOCK", block)
    case = tiny_network(), tiny_visual(), tiny_captions()
    ours = HybridObjective(0)(*case, epoch=0, beta=0).total
    assert_close(gradients(case[0], ours), gradients(case[0], quantities(*case, None)["ce"].mean()))


@pytest.mark.parametrize("counts", [(3, 2, 3), (12, 9, 2)], ids=["project first", "mix first"])
@pytest.mark.parametrize("class_head", [False, True])
def test_sampled_likelihood_matches_the_head_run_on_each_sample(counts, class_head):
    network = tiny_network(class_head=class_head)
    alignments = read(network, tiny_visual(counts=counts), tiny_captions())
    head, captions, values = (
        network.head,
        alignments.captions,
        network.head.values(alignments.scene),
    )
    from_states = torch.randn(len(captions.owner), 8, dtype=torch.float64, requires_grad=True)
    z = gumbel_softmax(alignments.q, samples=4, temperature=0.8)
    ours = head.sampled_log_likelihood(from_states, z, values, captions)
    plain = torch.stack(
        [head.soft_logits(from_states, one, values, captions) for one in z.unbind(1)], 1
    )
    plain = plain.log_softmax(-1)[torch.arange(len(z)), :, captions.targets]
    weights = torch.randn_like(plain)
    assert_close(ours, plain)
    assert_close(
        gradients(network, (ours * weights).sum()), gradients(network, (plain * weights).sum())
    )
    assert_close(*(torch.autograd.grad((x * weights).sum(), from_states) for x in (ours, plain)))


def test_gumbel_estimate_agrees_with_torchs_sampler_and_cools_to_the_exact_value():
    case = tiny_network(), tiny_visual(), tiny_captions()
    alignments = read(*case)
    with torch.no_grad():
        plain = quantities(*case, "gumbel", samples=300)["reconstruction"].mean().item()
        assert -alignments.soft_and_sampled(3000, 0.8)[1].mean().item() == pytest.approx(
            plain, rel=0.02
        )
        exact = (alignments.q.exp() * alignments.table).sum(-1).mean().item()
        assert alignments.soft_and_sampled(3000, 0.01)[1].mean().item() == pytest.approx(
            exact, rel=0.01
        )


def test_the_prior_cannot_see_the_word_it_predicts_but_q_can():
    network, visual, lengths = tiny_network(), tiny_visual(counts=(4,)), torch.tensor([[5]])
    first, second = (
        read(network, visual, captions_of(torch.tensor([[words]]), lengths))
        for words in ([1, 2, 3, 4, 0], [1, 2, 5, 6, 0])
    )
    assert torch.equal(first.prior[:3], second.prior[:3])
    assert not torch.allclose(first.prior[3], second.prior[3])
    assert not torch.allclose(first.q[2], second.q[2])


def test_a_picture_reads_the_same_alone_as_padded_in_a_batch():
    network, visual, captions = tiny_network(VIDEO), tiny_visual(VIDEO), tiny_captions()
    cells = int(visual.grid_mask[1].sum())
    alone = visual._make(None if tensor is None else tensor[1:2] for tensor in visual)
    regions = {name: getattr(alone, name)[:, :2] for name in ("regions", "mask", "boxes", "frames")}
    alone = alone._replace(
        **regions, grid=alone.grid[:, :cells], grid_mask=alone.grid_mask[:, :cells]
    )
    own = read(network, alone, captions_of(captions.words[1:2, :1, :2], torch.tensor([[2]])))
    batched = read(network, visual, captions)
    for name in ("prior", "q", "table"):
        assert_close(getattr(batched, name)[captions.owner == 1, :2], getattr(own, name))


@pytest.mark.parametrize("estimator", ["gumbel", "exact"])
def test_bfloat16_gives_finite_gradients_with_padded_regions(estimator, either_lstm):
    network, visual, captions = tiny_network(VIDEO).float(), tiny_visual(VIDEO), tiny_captions()
    objective = HybridObjective(estimator=estimator, samples=200)
    with torch.autocast("cpu", torch.bfloat16):
        loss = objective(network, visual, captions, epoch=0, beta=1.0).total
    assert loss.dtype == torch.float32
    assert loss.item() == pytest.approx(
        objective(network, visual, captions, 0, 1.0).total.item(), rel=0.05
    )
    assert all(value.isfinite().all() for value in gradients(network, loss).values())


def test_warm_up_leaves_q_without_a_gradient():
    case, objective = (
        (tiny_network(), tiny_visual(), tiny_captions()),
        HybridObjective(warmup_epochs=2),
    )
    before, after = (gradients(case[0], objective(*case, epoch, 0.5).total) for epoch in (1, 2))
    assert (
        after.keys() - before.keys()
        == {name for name in after if name.startswith("posterior.")}
        != set()
    )


def test_a_frozen_classifier_does_not_learn():
    case = tiny_network(train_classifier=False), tiny_visual(), tiny_captions()
    learning = gradients(case[0], HybridObjective()(*case, 0, 0.5).total)
    assert "encoder.detector.fc7.0.weight" in learning
    assert not any("detector.classes" in name or name.startswith("detector") for name in learning)


@pytest.mark.parametrize("weight", [0.0, 0.5])
def test_the_papers_step_reads_no_value_on_the_host(weight):
    """Meta tensors have no values, so whatever would make the host wait for a GPU fails on them."""
    meta = torch.device("meta")
    network = tiny_network(VIDEO).float().to(meta)
    batch = Batch((), tiny_visual(VIDEO), tiny_captions()).to(meta)
    HybridObjective(weight)(network, batch.visual, batch.captions, 0, 0.5).total.backward()
    assert network.head.state.weight.grad.is_meta
