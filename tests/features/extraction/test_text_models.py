"""GPT-2 and SigLIP's text tower, against transformers."""

import random

import pytest
import torch
from tokenizers import Tokenizer
from torch.testing import assert_close
from transformers import GPT2Model, SiglipModel

import cvae_grounding as cg
from cvae_grounding.features.extraction import gpt2 as module
from cvae_grounding.features.extraction.gpt2 import PROMPT, CaptionReader, Gpt2
from cvae_grounding.features.extraction.prefixes import PrefixTree
from cvae_grounding.features.extraction.runtime import Runtime
from cvae_grounding.features.extraction.siglip_text import SiglipText

WORDS = ("<eos>", "a", "dog", "'s", "runs", "UNK")
SPELT = (".", " a", " dog", "'s", " runs", " something")


def reader_of(folder):
    return CaptionReader(Gpt2.named(str(folder)), WORDS, torch.device("cpu"))


@pytest.fixture
def embedded(monkeypatch):
    """The number of rows that each pass of a transformer has worked out."""
    counts, embed = [], PrefixTree._embed
    monkeypatch.setattr(PrefixTree, "_embed", lambda *a: counts.append(len(a[1])) or embed(*a))
    return counts


@pytest.mark.parametrize("memory", [0, 1000])
@torch.no_grad()
def test_a_state_is_gpt2s_own_whatever_was_read_before(gpt2, monkeypatch, memory):
    monkeypatch.setattr(module, "_MOST_REMEMBERED", memory)
    monkeypatch.setattr(module, "_ROWS_AT_ONCE", 7)
    model, reader = GPT2Model.from_pretrained(gpt2), reader_of(gpt2)
    tokenizer, rng = Tokenizer.from_file(str(gpt2 / "tokenizer.json")), random.Random(0)
    prompt, *pieces = (model.wte.weight[tokenizer.encode(text).ids] for text in (PROMPT, *SPELT))
    for _ in range(6):
        asked = [tuple(rng.choices(range(1, 6), k=rng.randrange(5))) for _ in range(20)]
        for words, state in zip(asked, reader(asked), strict=True):
            inputs = torch.cat([prompt, *(pieces[word].mean(0, keepdim=True) for word in words)])
            wanted = model(inputs_embeds=inputs[None]).last_hidden_state[0, -1]
            assert_close(state, wanted, atol=2e-3, rtol=2e-3)
    logits = torch.stack([piece[0] for piece in pieces]) @ state
    assert_close((reader.outputs @ state).softmax(0), logits.softmax(0))


def test_a_growing_caption_costs_one_row_a_word_and_a_known_one_none(gpt2, embedded):
    reader = reader_of(gpt2)
    for asked in ([()], [(1,), (2,)], [(1, 2), (1, 3), (2, 4)], [(1, 2), ()]):
        reader(asked)
    assert embedded == [len(PROMPT), 2, 3]


def test_a_caption_may_be_longer_than_the_models_positions(gpt2):
    assert reader_of(gpt2)([(1, 2) * 50]).isfinite().all()


def test_another_kind_of_model_is_refused(siglip):
    with pytest.raises(cg.InputError, match=r"architecture.language_model.*it is a siglip model"):
        Gpt2.named(str(siglip))


@pytest.mark.parametrize(("precision", "error"), [("fp32", 1e-5), ("auto", 0.05)])
@torch.no_grad()
def test_a_texts_vector_is_siglips_own(whole_siglip, precision, error):
    texts, tower = (
        ["a dog", "b", "long " * 40],
        SiglipModel.from_pretrained(whole_siglip).text_model,
    )
    tokenizer = Tokenizer.from_file(str(whole_siglip / "tokenizer.json"))
    ids = [(tokenizer.encode(text).ids[:63] + [1] * 64)[:64] for text in texts]
    wanted = torch.nn.functional.normalize(tower(torch.tensor(ids)).pooler_output, dim=-1)
    found = SiglipText(str(whole_siglip), None, Runtime("cpu", precision))(texts)
    assert_close(found, wanted, atol=error, rtol=0)
