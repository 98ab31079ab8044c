import itertools

import pytest
import torch
from pycocoevalcap.cider.cider import Cider
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.transcription import greedy
from cvae_grounding.core.batch import END, NO_CLASS
from cvae_grounding.model.cider import CiderReward
from cvae_grounding.model.decoding import Decoding
from cvae_grounding.model.self_critical import SelfCriticalObjective
from tests.networks import (
    ARTICLE,
    LINK,
    captions_of,
    gradients,
    read,
    tiny_captions,
    tiny_network,
    tiny_visual,
)

UNKNOWN = 7


def sentences(captions):
    return [
        tuple(word for word in row if word != END) for row in captions.words.flatten(0, 1).tolist()
    ]


def every_caption(network, visual, longest, likelihood):
    """Each caption's log-probability by teacher forcing; the longest are cut before END."""
    texts = [t for n in range(longest + 1) for t in itertools.product(range(1, UNKNOWN), repeat=n)]
    words = torch.tensor([[[*text, *[END] * (longest + 1 - len(text))] for text in texts]])
    captions = captions_of(words, (words != END).sum(-1) + 1)
    scores = captions.unpack(getattr(read(network, visual, captions), likelihood))
    return dict(zip(texts, scores[0, :, :longest].sum(-1).tolist(), strict=True))


@pytest.mark.parametrize("seed", range(3))
def test_greedy_matches_the_transcription_and_never_writes_the_unknown_word(seed):
    network, visual = tiny_network(seed=seed), tiny_visual()
    network.head.state.bias.data[UNKNOWN] += 20
    ours = Decoding(max_length=6).search(network, network.encoder(visual))
    assert sentences(ours) == [
        tuple(row[row != END].tolist()) for row in greedy(network, visual, 6)
    ]
    assert (ours.words != UNKNOWN).all()


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
def test_onednns_products_change_only_the_rounding(monkeypatch):
    network, visual = tiny_network().float().eval().requires_grad_(False), tiny_visual()

    def infer():
        with torch.inference_mode(), FlopCounterMode(display=False) as in_plain_products:
            written = Decoding(beam_size=2).search(network, network.encoder(visual))
            logits = read(network, visual, tiny_captions()).soft_logits
        return (written.words, logits), in_plain_products.get_total_flops()

    wanted, before = infer()
    monkeypatch.setattr("cvae_grounding.model.linear._LEAST_WIDTH", 0)
    found, after = infer()
    torch.testing.assert_close(found, wanted)
    assert after < before / 2


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("penalty", [0.0, 1.5])
@pytest.mark.parametrize(
    ("method", "likelihood"),
    [("expected", "soft_log_likelihood"), ("marginal", "marginal_log_likelihood")],
)
def test_a_wide_beam_finds_the_best_of_all_captions(method, likelihood, penalty, seed):
    network, visual = tiny_network(seed=seed), tiny_visual(counts=(4, 3))
    network.head.state.bias.data[END] -= 2
    decoding = Decoding(method, beam_size=300, length_penalty=penalty, max_length=3)
    for picture, found in enumerate(sentences(decoding.search(network, network.encoder(visual)))):
        alone = visual._make(t if t is None else t[picture : picture + 1] for t in visual)
        scores = every_caption(network, alone, 3, likelihood)
        assert found == max(scores, key=lambda text: scores[text] / (len(text) + 1) ** penalty)


def breaks(text, option):
    """By brute force. Words 4 and 6 dangle."""
    triples = [text[at : at + 3] for at in range(len(text) - 2)]
    return {
        "min_length": len(text) < 3,
        "block_repeats": any(a == b for a, b in itertools.pairwise(text))
        or len(set(triples)) < len(triples),
        "block_dangling": text[-1:] in ((ARTICLE,), (LINK,)),
    }[option]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("option", ["min_length", "block_repeats", "block_dangling"])
def test_a_wide_beam_finds_the_best_caption_that_an_option_allows(option, seed):
    network, visual = tiny_network(seed=seed), tiny_visual(counts=(4,))
    network.head.state.bias.data[[ARTICLE, LINK]] += 6  # so that it stutters and dangles
    network.head.state.bias.data[END] += 12 if option == "min_length" else -8
    scores = every_caption(network, visual, 5, "soft_log_likelihood")
    assert breaks(max(scores, key=scores.get), option)
    decoding = Decoding(beam_size=2000, max_length=5, **{option: 3 if "min" in option else True})
    (found,) = sentences(decoding.search(network, network.encoder(visual)))
    assert found == max((text for text in scores if not breaks(text, option)), key=scores.get)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("favourite", [1, ARTICLE])
def test_a_wide_beam_finds_the_best_caption_under_a_repeat_penalty(favourite, seed):
    network, visual = tiny_network(seed=seed), tiny_visual(counts=(4,))
    network.head.state.bias.data[[favourite, END]] += torch.tensor([12.0, -30.0])
    scores = every_caption(network, visual, 4, "soft_log_likelihood")

    def penalised(text):
        words = [word for word in text if word not in (ARTICLE, LINK)]
        return scores[text] - 20 * (len(words) - len(set(words)))

    decoding = Decoding(beam_size=2000, max_length=4, repeat_penalty=20)
    (found,) = sentences(decoding.search(network, network.encoder(visual)))
    assert found == max(scores, key=penalised)
    assert (found == max(scores, key=scores.get)) == (favourite == ARTICLE)


def test_no_three_words_come_twice_in_long_samples():
    network, visual = tiny_network(), tiny_visual()
    network.head.state.bias.data[END] -= 8
    drawn = Decoding(block_repeats=True).sample(network, network.encoder(visual), 30)
    assert all(len(text) > 9 and not breaks(text, "block_repeats") for text in sentences(drawn))


def test_a_vocabulary_in_which_all_is_blocked_still_gives_a_caption():
    network, visual = tiny_network(words=(NO_CLASS,) * 3), tiny_visual()
    decoding = Decoding(beam_size=2, min_length=3, block_repeats=True)
    found = sentences(decoding.search(network, network.encoder(visual)))
    assert all(set(text) <= {1} for text in found)


@pytest.mark.parametrize(
    ("decoding", "likelihood"),
    [
        (Decoding(max_length=2), "soft_log_likelihood"),
        (Decoding("monte_carlo", samples=2, max_length=2), "marginal_log_likelihood"),
    ],
)
def test_samples_follow_the_model(decoding, likelihood):
    network, visual = tiny_network(), tiny_visual(counts=(4,))
    network.head.state.bias.data[UNKNOWN] -= 50
    drawn = sentences(decoding.sample(network, network.encoder(visual), 8000))
    for text, score in every_caption(network, visual, 2, likelihood).items():
        assert drawn.count(text) / len(drawn) == pytest.approx(torch.e**score, abs=0.02)


def test_monte_carlo_with_many_samples_is_marginal_decoding():
    network = tiny_network()
    scene = network.encoder(tiny_visual())
    sampled = Decoding("monte_carlo", samples=50_000, max_length=5).search(network, scene)
    assert sentences(sampled) == sentences(
        Decoding("marginal", max_length=5).search(network, scene)
    )


def test_the_reward_is_pycocoevalcaps_cider():
    torch.manual_seed(0)

    def caption():
        return torch.randint(6, (int(torch.randint(1, 12, ())),)).tolist()

    def text(words):
        return " ".join(map(str, words))

    corpus = [[caption() for _ in range(3)] for _ in range(20)]
    candidates = [caption() for _ in corpus]
    _, wanted = Cider().compute_score(
        {n: [*map(text, references)] for n, references in enumerate(corpus)},
        {n: [text(candidate)] for n, candidate in enumerate(candidates)},
    )
    reward = CiderReward(corpus)
    found = [reward([c], references)[0] for c, references in zip(candidates, corpus, strict=True)]
    assert found == pytest.approx(wanted.tolist())


@pytest.mark.parametrize("options", [{}, {"baseline": "mean", "temperature": 0.7}])
def test_self_critical_training_raises_the_reward_through_decoder_and_prior_only(options):
    network, visual = tiny_network(dropout=0.3), tiny_visual()
    captions = tiny_captions(lengths=((4,), (5,), (3,)))
    objective = SelfCriticalObjective(samples=16, max_length=5, **options)
    objective.prepare([[[*text, END]] for text in sentences(captions)])
    optimiser, rewards = torch.optim.Adam(network.parameters(), 0.03), []
    for _ in range(40):
        loss = objective(network, visual, captions, 0, 0.0)
        learning = {name.split(".")[0] for name in gradients(network, loss.total)}
        optimiser.zero_grad()
        loss.total.backward()
        optimiser.step()
        rewards.append(loss.terms["reward"].item())
    assert learning == {"embed", "language", "head"}
    assert rewards[-1] > 1.5 * rewards[0]
    assert network.head.dropout.training
