"""The details of GVD's encoder, each an option."""

import pytest
import torch
from torch.testing import assert_close

import cvae_grounding as cg
from cvae_grounding.core.batch import END
from cvae_grounding.model.frames import GvdFrameEncoder, MaskedBatchNorm
from tests.networks import VIDEO, tiny_captions, tiny_network, tiny_visual


@pytest.mark.parametrize("fc7", [True, False], ids=["GVD's features", "from extract"])
def test_only_a_classifier_behind_fc7_loses_its_negative_weights(fc7):
    network, visual = tiny_network(fc7=fc7, classifier_relu=True, dropout=0.5), tiny_visual()
    detector = network.encoder.detector
    weight = detector.classes.weight.relu() if fc7 else detector.classes.weight
    wanted = detector.fc7(visual.regions.double()) @ weight.T + detector.classes.bias
    assert detector.classes.weight.min() < 0
    assert torch.allclose(network.encoder(visual).class_logits, wanted) is not fc7  # dropout
    assert_close(network.eval().encoder(visual).class_logits, wanted)


@pytest.mark.parametrize("relu", [True, False])
def test_relu_on_word_embeddings(relu):
    embed = tiny_network(embedding_relu=relu).embed
    assert_close(embed(torch.arange(8)), embed[0].weight.relu() if relu else embed[0].weight)


def test_appearance_and_motion_are_projected_apart():
    def shapes(inputs):
        encoder = GvdFrameEncoder(inputs, 8, 0.5)
        assert encoder(torch.rand(2, 3, inputs), torch.ones(2, 3, dtype=bool)).shape == (2, 3, 8)
        return [tuple(projection[0].weight.shape) for projection in encoder.projections]

    assert shapes(3072) == [(4, 2048), (4, 1024)]
    assert shapes(2048) == [(8, 2048)]


def test_batch_norm_is_torchs_on_the_real_frames_and_survives_bad_batches():
    torch.manual_seed(0)
    ours, theirs = MaskedBatchNorm(5), torch.nn.BatchNorm1d(5)
    mask = torch.arange(4) < torch.tensor([[4], [1], [2]])
    for training in (True, True, False):
        values = torch.randn(3, 4, 5) * 3 + 1
        assert_close(ours.train(training)(values, mask)[mask], theirs.train(training)(values[mask]))
    ours.train()(values * torch.inf, mask)
    assert ours(values[1:2], mask[1:2]).isfinite().all()  # a single frame
    assert ours.running.isfinite().all()


def test_self_critical_training_leaves_batch_norm_as_it_is():
    network, objective = tiny_network(VIDEO, frame_encoder="gvd"), cg.SelfCriticalObjective()
    before = network.encoder.frames.norm.running.clone()
    objective.prepare([[[1, END]]])
    objective(network, tiny_visual(VIDEO), tiny_captions(), 0, 0.0)
    assert torch.equal(network.encoder.frames.norm.running, before)
