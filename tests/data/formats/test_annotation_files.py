"""The readers of the benchmarks' annotation files."""

import gc
import pickle
import shutil

import pytest

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.samples import Mention, Sample, Sentence
from cvae_grounding.data.formats import activitynet, flickr30k, youcook2
from cvae_grounding.metrics.box_accuracy import BoxAccuracy
from tests.metrics.cases import GOLDEN, load, release_copy, save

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


@pytest.mark.parametrize("kind", ["basic", "edges", "mixed"])
def test_both_youcook2_schemas_give_the_official_true_boxes(tmp_path, kind):
    folder = GOLDEN / "youcook2" / kind
    expected = [
        (number, label, tuple(box))
        for number, frame in enumerate(load(folder / "expected.json")["frames"])
        for label, box in frame
    ]
    for root in (folder, release_copy(folder, tmp_path / "root")):
        rule = BoxAccuracy.from_root(root, "val")
        found = [
            (rule.frames[name][frame], label, box)
            for name, true in rule.true.items()
            for frame, label, box in true
        ]
        assert sorted(found) == sorted(expected)


def test_a_youcook2_label_must_be_a_class():
    with pytest.raises(InputError, match=r"'bowl' in video \S+ is no class"):
        youcook2.read_boxes(GOLDEN / "youcook2" / "basic", "val", {"bowl": "dish"})


def test_youcook2_query_words_are_found_in_misaligned_sentences(tmp_path):
    root = shutil.copytree(GOLDEN / "youcook2" / "basic", tmp_path / "root")
    (root / "split" / "val_list.txt").write_text("validation/101/v\n")
    texts = ["oiled leaves", "he leaves and leaves", "add the oil and 2 eggs to oil"]
    stems = ["oil leaf", "he leave and leave", "add oil and egg to oil"]
    segments = [{"segment": [0, 2], "sentence": text} for text in texts]
    database = {"database": {"v": {"annotations": segments}}}
    save(root / "annotations" / "youcookii_annotations.json", database)
    entities = {
        "sentence_raw": [text.split() for text in texts],
        "sentence": [text.split() for text in stems],
        "category": [["oil", "leaf"], [], ["oil", "egg", "oil"]],
    }
    (root / "sampled_entities").mkdir()
    (root / "sampled_entities" / "val_entities.pkl").write_bytes(pickle.dumps({"v": entities}))
    assert [
        [(mention.position, mention.label) for mention in sample.sentences[0].mentions]
        for sample in youcook2.read_split(root, "val")
    ] == [[(0, "oil"), (1, "leaf")], [], [(2, "oil"), (5, "egg"), (7, "oil")]]
    assert youcook2.read_lemmas(root, "val")["leaves"] == "leaf"
