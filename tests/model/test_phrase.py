import math
from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from cvae_grounding.core.batch import END, NO_CLASS, NO_TERM, SEVERAL
from cvae_grounding.model.architecture import Architecture, DataSizes
from cvae_grounding.model.contrast import DENIED, UNMENTIONED, Said, chance_unnamed, presence_loss
from cvae_grounding.model.geometry import geometry
from cvae_grounding.model.marginal import MarginalObjective
from cvae_grounding.model.phrase import PhrasePosterior
from cvae_grounding.model.refiner import Candidates, members
from cvae_grounding.model.whitening import Whitening
from tests.networks import (
    ARTICLE,
    BARE,
    PICTURES,
    WORD_CLASSES,
    captions_of,
    gradients,
    read,
    tiny_captions,
    tiny_network,
    tiny_visual,
    with_queries,
)


def aligned(network, visual=None, captions=None):
    captions = with_queries(captions or tiny_captions(), network)
    return read(network, visual or tiny_visual(), captions)


def by_the_equations(q, scene, queries, p, b):
    """Phrase p in picture b: trust, logit, evidence, the noun's own evidence, and prior."""
    real, row = scene.mask[b], queries.rows[p]
    inputs = q.detector.fc7(stored := scene.features[b, real])
    features = q.features(torch.cat([inputs, stored], 1) if q.detector.has_fc7 else stored)
    place = geometry(scene.boxes[b, real])
    hidden = q.hidden(torch.cat([features / 2, place], 1)).relu()
    terms, width = queries.terms[p].tolist(), features.shape[1]
    trust = q.gamma * (1 + 2 * q.trust[terms[0], 0])
    vector = q.scales[3] * trust * (q.rows(row) @ q.of_rows) + q.scales[4] * q.of_any
    for slot, term in enumerate(terms):
        vector = vector + q.scales[min(slot, 2)] * q.terms[term]
    logits = (inputs - q.features.mean[: inputs.shape[1]]) @ row[:-1]
    of_noun = features @ (q.scales[0] * q.terms[terms[0]])[:width]
    prior = torch.cat([place, hidden], 1) @ vector[width:]
    return trust, logits, features @ vector[:width], of_noun, prior


@pytest.mark.parametrize("fc7", [False, True])
def test_scores_and_contrast_are_those_of_the_equations(fc7):
    alignments = aligned(tiny_network(posterior=PhrasePosterior(0.3, 0.8), fc7=fc7))
    q, scene, captions = alignments.network.posterior, alignments.scene, alignments.captions
    queries, loss, silences = captions.queries, 0, 0
    said = [(terms[0], set(terms[2:]) - {NO_TERM}) for terms in queries.terms.tolist()]
    owners = queries.owner.tolist()
    for p, (owner, (noun, modifiers)) in enumerate(zip(owners, said, strict=True)):
        trust, logits, evidence, of_noun, prior = by_the_equations(q, scene, queries, p, owner)
        in_full = (1 - trust).clamp(0, 1) * of_noun
        learnt = in_full + 0.3 * (1.75 * (evidence - in_full) + prior)
        wanted = (min(trust, 0.8) * logits + learnt).log_softmax(0)
        assert_close(alignments.q[queries.noun[p], scene.mask[owner]], wanted)

        naming = {b for b, (n, m) in zip(owners, said, strict=True) if n == noun and modifiers <= m}
        silent, bias = set(owners) - naming, 3 * q.bias[noun, 0] + 10 * q.bias[NO_TERM, 0]
        for b in (owner, *silent) if silent else ():
            trust, logits, evidence, *_ = by_the_equations(q, scene, queries, p, b)
            odds = (trust * logits + evidence + bias).exp().mean() / len(silent)
            loss = loss - (odds / (1 + odds) if b == owner else 0.3 + 0.7 / (1 + odds)).log()
        silences += len(silent)
    assert silences > 2
    twins = replace(queries, has_twin=torch.ones_like(queries.has_twin))  # these teach no box
    assert_close(q.own_loss(scene, replace(captions, queries=twins)), loss / len(captions.owner))


def test_one_unmentioned_thing_costs_little_however_plain_it_is():
    owner, silent = torch.tensor([0]), torch.tensor([[1, UNMENTIONED]])
    plain = presence_loss(torch.tensor([[50.0, 50.0]]), owner, silent)
    assert plain.item() == pytest.approx(-math.log(UNMENTIONED))
    assert presence_loss(torch.tensor([[-50.0, -50.0]]), owner, silent).item() == pytest.approx(50)


def test_a_denial_covers_every_kind_of_its_thing_unless_the_picture_names_one():
    hat, red_hat, dog = [1, 0, 0, 0, 0, 0], [1, 0, 2, 0, 0, 0], [3, 0, 0, 0, 0, 0]
    # Picture 0 has no hat, 1 no red hat, 2 a red hat on one head only, and 3 a dog.
    terms, owners = torch.tensor([hat, red_hat, hat, red_hat, dog]), torch.tensor([0, 1, 2, 2, 3])
    said = Said(terms, owners, torch.tensor([True, True, True, False, False]))
    assert_close(
        chance_unnamed(torch.tensor([hat, red_hat]), said, 4),
        torch.tensor([[DENIED, UNMENTIONED, 1, UNMENTIONED], [DENIED, DENIED, 1, UNMENTIONED]]),
    )


def members_of(scores, boxes, things):
    everywhere = torch.ones(1, len(scores), dtype=torch.bool)
    boxes, owner = torch.tensor([boxes]).float(), torch.tensor([0])
    found = Candidates.best(torch.tensor([scores]).float(), everywhere, boxes, owner)
    taught, are_real = members(found, torch.tensor([things]))
    return sorted(taught[are_real].round().int().tolist())


@pytest.mark.parametrize(("things", "wanted"), [(1, [0]), (3, [1, 2, 3]), (SEVERAL, [1, 2, 3])])
def test_a_count_teaches_the_members_and_not_the_box_around_them(things, wanted):
    boxes = [[0, 0, 40, 10], [0, 0, 10, 10], [15, 0, 25, 10], [30, 0, 40, 10], [80, 80, 90, 90]]
    assert members_of([0, -0.5, -0.6, -0.7, -6], boxes, things) == [boxes[n] for n in wanted]


def test_no_member_is_made_up_where_there_are_too_few():
    assert members_of([0, -1], [[0, 0, 9, 9], [20, 0, 29, 9]], 5) == [[0, 0, 9, 9], [20, 0, 29, 9]]


def test_the_refiner_learns_from_noise_to_prefer_the_usual_size():
    """The detector likes the large box a little better in training, and the small one later."""
    network = tiny_network(BARE, PhrasePosterior(), fc7=False, train_classifier=False)
    network.detector.classes.weight.data = torch.eye(3, 7, dtype=torch.float64)
    network.posterior = q = PhrasePosterior()
    q.prepare(Architecture(), DataSizes(BARE, WORD_CLASSES, 3, terms=9), network.detector)
    q.double().bias.data[NO_TERM] = 0.5  # every picture is sure to have the thing
    captions = captions_of(torch.tensor([[[1, END]]] * 16), torch.full((16, 1), 2))
    boxes = torch.tensor([[0.0, 0, 60, 60], [80, 80, 90, 90]]).expand(16, -1, -1)

    def with_logits(*logits):
        regions = torch.tensor(logits)[:, None] * torch.eye(1, 7).expand(16, 2, 7)
        visual = tiny_visual(BARE, (2,) * 16)._replace(boxes=boxes, regions=regions)
        return aligned(network, visual, captions)

    assert with_logits(0.0, 0.3).q_of_phrases.total[0].argmax() == 1
    optimiser = torch.optim.Adam(q.refiner.parameters(), 0.01)
    for _ in range(40):
        alignments = with_logits(1.0, 0.0)
        optimiser.zero_grad()
        q.own_loss(alignments.scene, alignments.captions).backward()
        optimiser.step()
    assert with_logits(0.0, 0.3).q_of_phrases.total[0].argmax() == 0


def test_before_its_first_step_it_is_the_detector():
    network, fresh = tiny_network(), PhrasePosterior()
    fresh.prepare(Architecture(), DataSizes(PICTURES, WORD_CLASSES, 3, terms=9), network.detector)
    network.posterior = fresh.double()
    alignments = aligned(network)
    fresh.measure(alignments.scene, queries := alignments.captions.queries)
    assert_close(alignments.q_of_phrases.total, alignments.detector_logit(queries.rows))


def test_a_class_word_takes_the_networks_logit():
    network = tiny_network(posterior=PhrasePosterior(0.0))
    network.posterior.trust.data.zero_()
    captions = with_queries(tiny_captions(), network)
    queries = replace(
        captions.queries, classes=captions.pack(captions.classes)[captions.queries.noun]
    )
    alignments = read(network, tiny_visual(), replace(captions, queries=queries))
    assert_close(alignments.q_of_phrases.total, captions.at_nouns(alignments.class_logit))


def test_padded_regions_change_nothing():
    network, visual = tiny_network(posterior=PhrasePosterior(noise=0)), tiny_visual()
    noisy = visual._replace(regions=visual.regions + 9 * ~visual.mask[..., None])
    captions, objective = with_queries(tiny_captions(), network), MarginalObjective(prior_weight=1)
    losses = [objective(network, v, captions, 0, 0.0).total for v in (visual, noisy)]
    assert_close(*losses)
    found = gradients(network, losses[1])
    assert all(value.isfinite().all() for value in found.values())
    alignments = aligned(network)
    contrast = network.posterior.own_loss(alignments.scene, alignments.captions)
    assert not gradients(network, contrast)["posterior.terms"][NO_TERM].any()


def test_the_prior_learns_from_q_and_not_q_from_the_prior():
    network = tiny_network(posterior=PhrasePosterior())
    captions = with_queries(tiny_captions(), network)
    kl = MarginalObjective(prior_weight=1)(network, tiny_visual(), captions, 0, 0.0).terms["prior"]
    alignments = aligned(network)
    q, p = (rows[captions.queries.noun] for rows in (alignments.q, alignments.prior))
    assert_close(kl, (q.exp() * (q - p)).sum() / len(captions.owner))
    assert {name.partition(".")[0] for name in gradients(network, kl)} == {
        "encoder",
        "embed",
        "language",
    }


def test_the_penalty_falls_as_the_data_grows():
    network, objective = tiny_network(posterior=PhrasePosterior()), MarginalObjective()
    captions, found = with_queries(tiny_captions(), network), []
    for pictures in (10, 1000):
        objective.prepare([[[END]]] * pictures)
        loss = objective(network, tiny_visual(), captions, 0, 0.0)
        assert_close(loss.total, sum(loss.terms.values()))
        found.append(loss.terms["penalty"])
    assert found[0] > 0
    assert_close(found[0], 100 * found[1])


def test_a_batch_without_a_noun_has_no_contrast_to_learn_from():
    network = tiny_network(posterior=PhrasePosterior())
    captions = captions_of(torch.tensor([[[ARTICLE, END]]] * 3), torch.full((3, 1), 2))
    assert (captions.classes == NO_CLASS).all()
    loss = MarginalObjective(prior_weight=1)(
        network, tiny_visual(), with_queries(captions, network), 0, 0.0
    )
    assert loss.terms["posterior"] == loss.terms["prior"] == 0
    assert all(value.isfinite().all() for value in gradients(network, loss.total).values())


def test_contrast_alone_teaches_a_modifier_to_pick_among_look_alikes():
    """Each picture has two things of class 0 in two of three colours; the caption names one."""
    network = tiny_network(BARE, PhrasePosterior(), fc7=False, train_classifier=False)
    network.detector.classes.weight.data = 5 * torch.eye(3, 7, dtype=torch.float64)
    for parameter in network.posterior.parameters():
        parameter.data *= 0.01
    colour_words = torch.tensor([4, 6, 7])
    optimiser = torch.optim.Adam(network.posterior.parameters(), 0.03)
    visual, pictures = tiny_visual(BARE, counts=(3,) * 24), torch.arange(24)
    for _ in range(120):
        colours, named = torch.rand(24, 3).argsort(-1), torch.randint(2, (24,))
        colours[:, 2] = torch.randint(3, (24,))  # a third thing, of another class and any colour
        kinds = torch.eye(4)[torch.tensor([0, 0, 3])].expand(24, -1, -1)
        regions = torch.cat([kinds, torch.eye(3)[colours]], -1)
        words = torch.tensor([[[0, ARTICLE, 1, END]]] * 24)
        words[:, 0, 0] = colour_words[colours[pictures, named]]
        captions = captions_of(words, torch.full((24, 1), 4))
        alignments = aligned(network, visual._replace(regions=regions), captions)
        optimiser.zero_grad()
        network.posterior.own_loss(alignments.scene, alignments.captions).backward()
        optimiser.step()
    assert (alignments.q_of_phrases.total.argmax(-1) == named).float().mean() > 0.9


def test_whitening_keeps_the_largest_components_uncorrelated():
    torch.manual_seed(0)
    samples, whitening = torch.randn(4000, 5) * torch.tensor([9, 4, 1, 0.1, 0]) + 3, Whitening(5, 3)
    whitening.measure(samples)
    assert_close(
        whitening(samples).T.cov(), torch.diag(torch.tensor([1, 4, 9]) * 3 / 14), atol=0.05, rtol=0
    )
    (alike := Whitening(5, 3)).measure(torch.ones(9, 5))
    assert not alike(samples).any()
