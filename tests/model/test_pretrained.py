"""The decoder's options that are not in the paper: fluency, word match and coverage."""

import pytest
import torch
from torch.testing import assert_close

import cvae_grounding as cg
from cvae_grounding.core.batch import END
from cvae_grounding.model.coverage import Coverage, Past
from tests.model.test_decoding import every_caption
from tests.networks import (
    DESCRIBED,
    captions_of,
    gradients,
    pretrained_network,
    read,
    tiny_captions,
    tiny_visual,
)


def alone(visual, picture):
    """Without the padding that other pictures have brought."""
    return visual.map(lambda t: t[picture : picture + 1]).first(int(visual.mask[picture].sum()))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("method", "likelihood"),
    [("expected", "soft_log_likelihood"), ("marginal", "marginal_log_likelihood")],
)
def test_word_by_word_each_caption_is_as_likely_as_in_training(gpt2, method, likelihood, seed):
    network, visual = pretrained_network(gpt2, seed), tiny_visual(DESCRIBED, (4, 2))
    decoding = cg.Decoding(method, beam_size=300, max_length=3)
    words, scores = decoding.candidates(network, network.encoder(visual))
    for picture in range(2):
        wanted = every_caption(network, alone(visual, picture), 3, likelihood)
        texts = [tuple(word for word in row if word != END) for row in words[picture].tolist()]
        found = {t: s for t, s in zip(texts, scores[picture].tolist(), strict=True) if s > -1e6}
        assert found == pytest.approx(wanted, abs=1e-3)


def test_every_new_weight_learns(gpt2):
    network, captions = pretrained_network(gpt2), tiny_captions(((9, 8), (7, 0), (1, 9)))
    loss = cg.MarginalObjective()(network, tiny_visual(DESCRIBED), captions, 0, 0).total
    found = gradients(network, loss)
    parts = ("fluency", "head.match", "head.coverage")
    new = [name for name, _ in network.named_parameters() if name.startswith(parts)]
    assert len(new) == 7
    assert all(found[name].any() for name in new)
    assert found["head.match.shared"].all()
    assert found["head.coverage.shared"].all()


def test_a_word_is_likelier_where_the_picture_matches_its_text(gpt2):
    network, visual = pretrained_network(gpt2), tiny_visual(DESCRIBED, (4,))
    match, captions = network.head.match, tiny_captions(((1,),))
    match.of_words.data.zero_(), match.shared.data.zero_()
    before = read(network, visual, captions).soft_logits[0]
    for word in range(1, 7):
        shown = visual.global_appearance + match.vectors[word]
        after = read(network, visual._replace(global_appearance=shown), captions).soft_logits[0]
        assert after[word] > before[word]


def test_self_critical_training_pays_for_each_thing_that_no_true_caption_names():
    true = captions_of(torch.tensor([[[4, 2, END], [END] * 3]]), torch.tensor([[3, 0]]))
    words = torch.tensor([[[4, 3, 6, END], [1, 6, 5, END], [1, 2, END, END]]])  # 2 and 3 are alike
    written, rewards = captions_of(words, torch.tensor([[4, 4, 3]])), []
    for cost in (0, 0.5):
        objective = cg.SelfCriticalObjective(invention_cost=cost)
        objective.prepare([[[4, 2, END]], [[1, END]]])
        rewards.append(objective._rewards(written, true))
    assert_close(rewards[0] - rewards[1], torch.tensor([[0, 1, 0.5]]))


def test_coverage_is_its_formula():
    captions, coverage = tiny_captions(((9, 8), (7, 0), (1, 9))), Coverage(8)
    captions.words.clamp_max_(3)  # so that words and pairs repeat
    coverage.of_words.data.normal_()
    again, pair_again = 3 * coverage.of_words.detach() - 1
    seen, wanted = torch.randn(3, 8), []
    for picture, rows in enumerate(captions.words.tolist()):
        for row, length in zip(rows, captions.lengths[picture], strict=True):
            for place in range(length):
                wanted.append(logits := torch.zeros(8))
                for before, word in zip([END, *row], row[:place], strict=False):
                    logits[word] += again[word] - seen[picture, word]
                    logits[word] += pair_again[word] * (before == row[place - 1])
    assert_close(
        coverage(Past.of(captions.previous, captions), seen, captions.owner), torch.stack(wanted)
    )
