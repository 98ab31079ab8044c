import pickle
import shutil
import tracemalloc

import h5py
import numpy as np
import pytest

from cvae_grounding.core.errors import InputError
from cvae_grounding.data.formats import youcook2
from cvae_grounding.data.youcook2 import YouCook2DataModule
from cvae_grounding.metrics.youcook2 import YouCook2Scorer
from tests.datasets import write_youcook2
from tests.metrics.cases import GOLDEN, load, release_copy, save


@pytest.fixture(scope="module")
def longest(tmp_path_factory):
    """One segment in each split, as long as the dataset's longest."""
    root = tmp_path_factory.mktemp("longest")
    return write_youcook2(root, counts=(1, 1, 1), frames=(264,), regions=20, width=256)


@pytest.mark.parametrize("release", [False, True])
def test_either_box_schema_is_scored_on_all_frames(tmp_path, release):
    write_youcook2(tmp_path / "data" / "YouCookII", release=release)
    data = YouCook2DataModule(tmp_path)
    data.setup("test")
    batches = list(data.test_dataloader())
    assert [batch.visual.mask.sum(1).tolist() for batch in batches] == [[24, 9, 18, 24], [9]]
    assert batches[0].visual.global_feature.shape == (4, 12)
    assert data.scorer("test").has_boxes


def test_query_words_have_their_class_even_if_unknown_to_the_vocabulary(tmp_path):
    data = YouCook2DataModule(write_youcook2(tmp_path), min_count=100, eval_batch_size=5)
    (batch,) = data.val_dataloader()
    for sample, classes in zip(data.samples("val"), batch.captions.classes[:, 0], strict=True):
        for mention in sample.sentences[0].mentions:
            assert data.schema.vocabulary.classes[classes[mention.position]] == mention.label


def test_training_reads_only_five_frames_drawn_anew_each_epoch(longest, monkeypatch):
    loader = YouCook2DataModule(longest).train_dataloader()
    read, rows = h5py.Dataset.__getitem__, []

    def counting(dataset, key):
        values = read(dataset, key)
        if dataset.name == "/regions":
            rows.append(len(values))
        return values

    monkeypatch.setattr(h5py.Dataset, "__getitem__", counting)
    drawn = [loader.read(loader.shares(epoch)[0]).visual.frames.unique() for epoch in (0, 1, 0)]
    assert sum(rows) == 3 * 5 * 20
    assert len(drawn[0]) == 5
    assert drawn[0].tolist() == drawn[2].tolist() != drawn[1].tolist()


def test_the_longest_segment_is_held_at_most_twice(longest):
    loader = YouCook2DataModule(longest).test_dataloader()
    tracemalloc.start()
    batch = loader.read(loader.shares(0)[0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert batch.visual.regions.shape == (1, 264 * 20, 256)
    assert peak < 2.5 * 264 * 20 * 256 * np.float16().itemsize


def test_without_a_store_the_error_says_how_to_make_one(tmp_path):
    (write_youcook2(tmp_path) / "features.h5").unlink()
    with pytest.raises(InputError, match=r"features\.h5: no such file.*cvae-ground extract"):
        YouCook2DataModule(tmp_path).setup("fit")


@pytest.mark.parametrize("kind", ["basic", "edges", "mixed"])
def test_both_youcook2_schemas_give_the_official_true_boxes(tmp_path, kind):
    folder = GOLDEN / "youcook2" / kind
    expected = [
        (number, label, tuple(box))
        for number, frame in enumerate(load(folder / "expected.json")["frames"])
        for label, box in frame
    ]
    for root in (folder, release_copy(folder, tmp_path / "root")):
        scorer = YouCook2Scorer.from_root(root, "val", ())
        found = [
            (scorer.annotations.frames[name][frame], label, box)
            for name, true in scorer.true.items()
            for frame, label, box in true
        ]
        assert sorted(found) == sorted(expected)


def test_a_youcook2_label_must_be_a_class():
    with pytest.raises(InputError, match=r"'bowl' in video \S+ is no class"):
        YouCook2Scorer.from_root(GOLDEN / "youcook2" / "basic", "val", (), {"bowl": "dish"})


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
