"""The readers of the benchmarks' annotation files."""

import gc
import pickle

import pytest

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.samples import Mention, Sample, Sentence
from cvae_grounding.data.formats import activitynet, flickr30k
from tests.metrics.cases import save

A, B = (1, 2, 3, 4), (5, 6, 7, 8)


def read_picture(folder, positions, boxes):
    caption = {
        "tokens": ["Dog", "ball"],
        "process_clss": ["ball", "dog"],
        "process_idx": positions,
        "process_bnd_box": boxes,
    }
    image = {"image_id": 77, "image_size": ["500", "375", "3"], "captions": [caption]}
    path = save(folder / "reference.json", {"vocab": ["dog", "ball"], "annotations": [image]})
    return flickr30k.read_reference(path)[1]["77"]


def test_flickr30k_mentions_are_in_sentence_order(tmp_path):
    mentions = (Mention(0, "dog", (B,), (0,)), Mention(1, "ball", (A,), (0,)))
    expected = Sample("77", (Sentence(("Dog", "ball"), mentions),), (500, 375))
    assert read_picture(tmp_path, [1, 0], [A, B]) == expected
    withheld = read_picture(tmp_path, [1, 0], []).sentences[0].mentions
    assert withheld == (Mention(0, "dog"), Mention(1, "ball"))


@pytest.mark.parametrize(
    ("positions", "boxes", "message"), [([1, 1], [A, B], "twice"), ([0, 1], [A], "in number")]
)
def test_flickr30k_lists_must_fit_together(tmp_path, positions, boxes, message):
    with pytest.raises(InputError, match=f"image 77: .*{message}"):
        read_picture(tmp_path, positions, boxes)
    assert gc.isenabled()


def test_activitynet_segments_are_in_numeric_order_with_or_without_boxes(tmp_path):
    boxed = {
        "tokens": ["man", "his"],
        "process_clss": [["man", "he"], ["he"]],
        "process_idx": [[0, 1], [1]],
        "frame_ind": [2, 7],
        "process_bnd_box": [A, B],
    }
    skeleton = boxed | {"frame_ind": [], "process_bnd_box": []}
    hidden = {key: [] for key in boxed} | {"timestamps": [1, 2.5]}
    video = {"duration": 9, "segments": {"10": hidden, "2": skeleton, "0": boxed}}
    path = save(tmp_path / "reference.json", {"vocab": ["man"], "annotations": {"v_a": video}})
    first, second, third = activitynet.read_reference(path)[1]["v_a"]
    mentions = (Mention(0, "man", (A,), (2,)), Mention(1, "he", (A, B), (2, 7)))
    assert first == Sample("v_a_segment_00", (Sentence(("man", "his"), mentions),))
    assert second.sentences[0].mentions == (Mention(0, "man"), Mention(1, "he"))
    assert third == Sample("v_a_segment_10", (), span=(1, 2.5))
    for file in (path, save(tmp_path / "captions.json", {"v_a": {"duration": 9}})):
        assert activitynet.read_durations(file) == {"v_a": 9}


def test_packed_mentions_behave_as_a_tuple(tmp_path):
    (sentence,) = read_picture(tmp_path, [1, 0], [B, A]).sentences
    mentions, wanted = sentence.mentions, (Mention(0, "dog", (A,)), Mention(1, "ball", (B,)))
    assert mentions == wanted == mentions == pickle.loads(pickle.dumps(mentions))
    assert (len(mentions), mentions[-1], hash(mentions)) == (2, wanted[1], hash(wanted))
