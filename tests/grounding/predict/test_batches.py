"""Lists of sources, and pictures as arrays."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import cvae_grounding as cg
from cvae_grounding.grounding import grounder
from tests.media import draw_picture
from tests.test_release import STORED

SENTENCES = ["a star", "two circles and a square beside a flag", "the flag"]


def assert_same(found, wanted):
    assert len(found) == len(wanted)
    for one, other in zip(found, wanted, strict=True):
        assert (one.tokens, one.size, bool(one.pictures)) == (
            other.tokens,
            other.size,
            bool(other.pictures),
        )
        for name, rows in other.distributions.items():
            np.testing.assert_allclose(one.distributions[name], rows, atol=1e-4, strict=True)
        for word, same in zip(one.words, other.words, strict=True):
            assert (word.position, word.frame) == (same.position, same.frame)
            np.testing.assert_allclose(word.box, same.box, atol=0.01)


def ragged_samples(store):
    samples = map(store.read, list(store.ids)[:7])
    return [s.select(np.arange(len(s.boxes) - n % 3)) for n, s in enumerate(samples)]


@pytest.mark.parametrize("fixture", ["demo", "video_demo"])
@pytest.mark.parametrize("decoding", [cg.Decoding(), cg.Decoding("marginal", beam_size=3)])
def test_lists_equal_one_at_a_time(request, monkeypatch, fixture, decoding):
    monkeypatch.setattr(grounder, "_BATCH_SAMPLES", 4)
    checkpoint, data = request.getfixturevalue(fixture)
    model = cg.load(checkpoint, "cpu", decoding=decoding)
    samples, sentences = ragged_samples(model.open_store(data / "features.h5")), SENTENCES * 3
    one_by_one = list(map(model.ground, samples, sentences))
    assert_same(model.ground(samples, sentences[:7]), one_by_one)
    assert_same(model.caption(tuple(samples)), list(map(model.caption, samples)))


def test_the_phrase_posterior_is_blind_to_the_rest_of_a_list():
    model = cg.load(STORED / "own-data/last.ckpt", "cpu")
    samples = ragged_samples(model.open_store(STORED / "data/features.h5"))
    first, second = model.classes[:2]
    sentences = [f"a {first} with a {second}", f"two {second}s", first] * 3
    one_by_one = list(map(model.ground, samples, sentences))
    assert_same(model.ground(samples, sentences[: len(samples)]), one_by_one)


def test_one_sentence_or_one_source_serves_a_whole_list(demo):
    model = cg.load(demo[0], "cpu")
    samples = ragged_samples(model.open_store(demo[1] / "features.h5"))
    assert_same(model.ground(samples, "a star"), [model.ground(s, "a star") for s in samples])
    assert_same(
        model.ground(samples[0], SENTENCES), [model.ground(samples[0], s) for s in SENTENCES]
    )
    assert model.ground([], []) == model.ground([], "a star") == model.caption([]) == []


def test_files_arrays_and_features_mix_in_a_list(videos):
    model, video = cg.load(videos[0], "cpu"), videos[1] / "photos/a.mp4"
    stored = model.open_store(videos[1] / "features.h5").read("b_segment_00")
    sources = [draw_picture(), video, stored, np.asarray(draw_picture())[:40], stored]
    pictures = [None, None, video, None, None]
    assert_same(model.caption(sources, pictures), list(map(model.caption, sources, pictures)))


def test_an_array_or_a_tensor_is_the_picture_that_it_holds(photos):
    model, pixels = cg.load(photos[0], "cpu"), np.array(draw_picture())
    tensor = torch.from_numpy(pixels).permute(2, 0, 1)
    found = model.ground([pixels, tensor, tensor / 255], "a dog")
    assert_same(found, [model.ground(draw_picture(), "a dog")] * 3)


def test_a_bad_entry_is_named_by_its_index(demo):
    model = cg.load(demo[0], "cpu")
    good = model.open_store(demo[1] / "features.h5").read("test-0000")
    for arguments, message in [
        ([[good, None], "a star"], r"source\[1\]: A NoneType is not a picture"),
        ([[good, good], ["a star", "it is"]], r"sentence\[1\]: 'it is' has no word"),
        ([[good], [7]], r"sentence\[0\]: A int is not a sentence"),
        ([[good, good], ["a star"]], "2 sources but 1 sentences"),
        ([[good, good], "a star", "a.png"], "one entry for each of the 2 sources"),
    ]:
        with pytest.raises(cg.InputError, match=message):
            model.ground(*arguments)


@given(st.lists(st.sampled_from([1, 30, 100, 1000, 5000]), max_size=200))
def test_batches_cover_a_list_in_order_and_within_the_limits(counts):
    batches = [counts[part] for part in grounder._batches(counts)]
    assert [count for batch in batches for count in batch] == counts
    for batch in batches:
        assert 1 <= len(batch) <= grounder._BATCH_SAMPLES
        assert len(batch) == 1 or len(batch) * max(batch) <= grounder._BATCH_REGIONS
