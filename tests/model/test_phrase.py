import torch
from torch.testing import assert_close

from cvae_grounding.core.batch import END, NO_CLASS
from cvae_grounding.model.marginal import MarginalObjective
from cvae_grounding.model.phrase import PhrasePosterior
from tests.networks import (
    ARTICLE,
    BARE,
    LINK,
    captions_of,
    gradients,
    read,
    tiny_captions,
    tiny_network,
    tiny_visual,
)


def parse_by_hand(words, position):
    start = position
    while start and words[start - 1] not in (ARTICLE, LINK):
        start -= 1
    governor = start - 2 if start and words[start - 1] == ARTICLE else start - 1
    modifiers = words[max(start, position - 4) : position][::-1]
    return [*modifiers, *[END] * (4 - len(modifiers))], words[governor] if governor >= 0 else END


def test_parsing_matches_a_scan_from_each_word():
    posterior = tiny_network(posterior=PhrasePosterior()).posterior
    words = torch.randint(1, 8, (10, 3, 12))
    modifiers, governors = (part.flatten(0, 1).tolist() for part in posterior.parse(words))
    for row, caption in enumerate(words.flatten(0, 1).tolist()):
        for t in range(len(caption)):
            assert (modifiers[row][t], governors[row][t]) == parse_by_hand(caption, t)


def test_at_weight_zero_it_is_the_detector():
    alignments = read(tiny_network(posterior=PhrasePosterior(0.0)), tiny_visual(), tiny_captions())
    assert_close(
        alignments.q, alignments.class_logit.masked_fill(~alignments.mask, -1e9).log_softmax(-1)
    )


def test_padded_regions_change_nothing():
    network, visual = tiny_network(posterior=PhrasePosterior()), tiny_visual()
    noisy = visual._replace(regions=visual.regions + 9 * ~visual.mask[..., None])
    losses = [
        MarginalObjective()(network, v, tiny_captions(), 0, 0.0).total for v in (visual, noisy)
    ]
    assert_close(*losses)
    assert all(value.isfinite().all() for value in gradients(network, losses[1]).values())


def test_a_batch_without_a_noun_has_no_contrast_to_learn_from():
    network = tiny_network(posterior=PhrasePosterior())
    captions = captions_of(torch.tensor([[[ARTICLE, END]]] * 3), torch.full((3, 1), 2))
    assert (captions.classes == NO_CLASS).all()
    assert MarginalObjective()(network, tiny_visual(), captions, 0, 0.0).terms["posterior"] == 0


def test_contrast_alone_teaches_a_modifier_to_pick_among_look_alikes():
    """Each picture has two things of class 0 in two of three colours; the caption names one."""
    network = tiny_network(BARE, PhrasePosterior(), fc7=False, train_classifier=False)
    network.encoder.detector.classes.weight.data = 5 * torch.eye(3, 7, dtype=torch.float64)
    for parameter in network.posterior.parameters():
        parameter.data *= 0.01
    colour_words, optimiser = (
        torch.tensor([2, 3, 5]),
        torch.optim.Adam(network.posterior.parameters(), 0.03),
    )
    visual, pictures = tiny_visual(BARE, counts=(3,) * 24), torch.arange(24)
    for _ in range(120):
        colours, named = torch.rand(24, 3).argsort(-1), torch.randint(2, (24,))
        colours[:, 2] = torch.randint(3, (24,))  # a third thing, of another class and any colour
        kinds = torch.eye(4)[torch.tensor([0, 0, 3])].expand(24, -1, -1)
        regions = torch.cat([kinds, torch.eye(3)[colours]], -1)
        words = torch.tensor([[[0, 1, END]]] * 24)
        words[:, 0, 0] = colour_words[colours[pictures, named]]
        captions = captions_of(words, torch.full((24, 1), 3))
        captions.classes[..., 0] = NO_CLASS
        alignments = read(network, visual._replace(regions=regions), captions)
        optimiser.zero_grad()
        network.posterior.own_loss(alignments.scene, captions).backward()
        optimiser.step()
    assert (captions.unpack(alignments.q)[:, 0, 1].argmax(-1) == named).float().mean() > 0.9
