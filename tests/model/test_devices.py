"""The code that a GPU runs, on stand-ins for one."""

from copy import deepcopy
from dataclasses import replace

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.testing import assert_close

import cvae_grounding as cg
from benchmarks.launches import count_launches, launches
from cvae_grounding.core.batch import END, Batch
from cvae_grounding.model import recurrent
from cvae_grounding.model.table import word_table
from tests.networks import (
    DESCRIBED,
    VIDEO,
    gradients,
    pretrained_network,
    tiny_captions,
    tiny_network,
    tiny_visual,
    with_queries,
)
from tests.pretend_gpu import pretend_gpu
from tests.training.runs import last

GVD = {"embedding_relu": True, "classifier_relu": True, "frame_encoder": "gvd"}
OBJECTIVES = {
    "soft attention": lambda: cg.HybridObjective(0),
    "gumbel": cg.HybridObjective,
    "exact": lambda: cg.HybridObjective(estimator="exact"),
    "marginal": lambda: cg.MarginalObjective(prior_weight=0.5),
    "scst": lambda: cg.SelfCriticalObjective(max_length=4),
    "scst, mean": lambda: cg.SelfCriticalObjective(baseline="mean", max_length=4),
}
POSTERIORS = {
    "bilstm": cg.LSTMPosterior,
    "forward, concat": lambda: cg.LSTMPosterior(False, "concat", 0),
    "phrase": cg.PhrasePosterior,
}


def assert_same_on_both(work, network, counts=(5, 2, 4), layout=VIDEO, **tolerance):
    """`work(network, visual, captions)`, from the same seed."""
    captions, copy = with_queries(tiny_captions(), network), deepcopy(network)
    batch = Batch((), tiny_visual(layout, counts), captions)
    torch.manual_seed(0)
    wanted = work(network, batch.visual, batch.captions)
    with pretend_gpu() as device:
        batch = batch.to(device)
        torch.manual_seed(0)
        found = work(copy.to(device), batch.visual, batch.captions)
        assert not any(tensor.is_cpu for tensor in found.values())
        found = {name: tensor.cpu() for name, tensor in found.items()}
    assert_close(found, wanted, **tolerance)


def test_the_stand_in_refuses_what_cuda_does():
    with pretend_gpu() as device:
        there = torch.arange(3, device=device)
        assert (there * 2).tolist() == [0, 2, 4]
        for mistake in (lambda: there + torch.ones(3), lambda: torch.ones(3)[there], there.numpy):
            with pytest.raises((RuntimeError, TypeError)):
                mistake()


@pytest.mark.parametrize("posterior", POSTERIORS)
@pytest.mark.parametrize("name", OBJECTIVES)
def test_each_objective_gives_the_cpus_loss_and_gradients(name, posterior):
    objective = OBJECTIVES[name]()
    objective.prepare([[[1, 2, END]], [[3, 5, END]]])

    def step(network, visual, captions):
        loss = objective(network, visual, captions, 0, 0.5).total
        return {"loss": loss} | gradients(network, loss)

    paper = posterior == "bilstm"
    options = GVD if paper else {"class_head": True, "fc7": False}
    network = tiny_network(VIDEO, POSTERIORS[posterior](), **options)
    assert_same_on_both(step, network, (12, 9, 2) if paper else (5, 2, 4))


@pytest.mark.parametrize("beam_size", [1, 3])
@pytest.mark.parametrize("method", ["expected", "marginal", "monte_carlo"])
def test_each_decoder_writes_the_cpus_captions(method, beam_size):
    def write(network, visual, captions):
        decoding, scene = cg.Decoding(method, 5, beam_size, 0.7, 5), network.encoder(visual)
        best, drawn = decoding.search(network, scene), decoding.sample(network, scene, 2)
        return {"best": best.words, "drawn": drawn.words}

    assert_same_on_both(write, tiny_network(VIDEO, **GVD).eval())


def test_a_decoder_on_pretrained_models_learns_and_writes_there_too(gpt2):
    def work(network, visual, captions):
        loss = cg.MarginalObjective()(network, visual, captions, 0, 0).total
        decoding = cg.Decoding(beam_size=2, max_length=4)
        words, scores = decoding.candidates(network, network.encoder(visual))
        return {"loss": loss, "words": words, "scores": scores} | gradients(network, loss)

    assert_same_on_both(work, pretrained_network(gpt2), layout=DESCRIBED, atol=5e-3, rtol=5e-3)


def test_the_word_table_recomputes_its_underflows_there_too():
    from_states, from_regions = torch.randn(15, 8) * 300, torch.randn(3, 5, 8) * 300

    def table(network, visual, captions):
        there = (logits.to(visual.mask.device) for logits in (from_states, from_regions))
        return {"table": word_table(*there, captions)}

    assert_same_on_both(table, tiny_network(VIDEO))


@pytest.mark.parametrize("by", ["q", "p", "posterior", "detector", "phrase"])
def test_predictions_are_the_cpus(config, trained, by):
    def predict(model):
        store = model.open_store(config.parent / "data" / "features.h5")
        samples = [store.read(name) for name in list(store.ids)[:3]]
        results = model.ground(samples, " and ".join(model.classes)) + model.caption(samples)
        boxes = [(result.text, [word.box for word in result.words]) for result in results]
        return boxes, [result.distributions for result in results]

    model = cg.load(last(trained), "cpu", grounding=cg.Grounding(by))
    wanted = predict(model)
    with pretend_gpu() as device:
        found = predict(cg.Grounder(replace(model.module, network=model.module.network.to(device))))
    assert found[0] == wanted[0]
    assert_close(found[1], wanted[1])


@pytest.mark.parametrize("kind", [torch.nn.LSTM, torch.nn.GRU])
def test_autocast_is_kept_from_cudnns_layers(monkeypatch, kind):
    seen = []

    def record(layer, inputs, state=None):
        seen.append((inputs.device.type, inputs.dtype, torch.is_autocast_enabled("cuda")))
        return inputs.new_zeros(*inputs.shape[:2], layer.hidden_size), None

    layer = recurrent.BidirectionalRNN(kind, 4, 6)
    monkeypatch.setattr(kind, "forward", record)
    with pretend_gpu() as device:
        inputs = torch.zeros(2, 5, 4, dtype=torch.bfloat16, device=device)
        layer(inputs, torch.ones(2, dtype=torch.long, device=device))
    with FakeTensorMode():  # only CUDA has an autocast to turn off
        inputs = torch.zeros(2, 5, 4, dtype=torch.bfloat16, device="cuda")
        torch.set_autocast_enabled("cuda", True)  # the context manager would want a real GPU
        try:
            recurrent._call(layer.onward, inputs)
            assert torch.is_autocast_enabled("cuda")
        finally:
            torch.set_autocast_enabled("cuda", False)
    assert seen == [(where, torch.float32, False) for where in ("meta", "meta", "cuda")]


@pytest.mark.parametrize("name", ["soft attention", "gumbel", "exact", "marginal"])
def test_launches_do_not_grow_with_the_batch(name):
    def count(pictures):
        batch = Batch((), tiny_visual(VIDEO, (3,) * pictures), tiny_captions([(5, 3)] * pictures))
        network = tiny_network(VIDEO, cg.LSTMPosterior(score="concat"), **GVD).float()
        return count_launches(network, batch, OBJECTIVES[name]())

    assert 100 < count(2) == count(50)


def test_a_flickr30k_step_has_at_most_600_launches():
    for by_size in launches("flickr30k").values():
        assert 100 < by_size[10] == by_size[40] <= 600
