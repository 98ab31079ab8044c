import json
import pickle
import shutil

import h5py
import numpy as np
import pytest

from cvae_grounding.core.errors import InputError
from cvae_grounding.data.flickr30k import Flickr30kDataModule
from cvae_grounding.features.sample import BACKGROUND
from tests.datasets import (
    FLICKR_PREFIX,
    write_flickr30k_store,
    write_gvd_flickr30k,
    write_raw_flickr30k,
)

SPLITS = "split_ids_flickr30k_entities.json"
PROPOSALS = f"{FLICKR_PREFIX}_feat_map_100prop_box_only.h5"


@pytest.fixture
def folder(tmp_path):
    return write_gvd_flickr30k(tmp_path / "gvd") / "data" / "flickr30k"


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def test_a_store_gives_batches_and_a_vocabulary_from_the_training_captions(tmp_path):
    data = Flickr30kDataModule(write_flickr30k_store(tmp_path), batch_size=4, min_count=30)
    data.setup("fit")
    batches = list(data.train_dataloader())
    assert [len(batch.ids) for batch in batches] == [4, 3]
    assert batches[0].captions.words.shape[:2] == (4, 5)
    assert batches[0].visual.grid.shape == (4, 4, 16)
    assert data.schema.vocabulary.words == ("<eos>", "a", "near", "two", "UNK")
    assert data.schema.classifier.names == data.schema.vocabulary.classes
    assert data.scorer("val").has_boxes
    assert data.picture(batches[0].ids[0]).is_file()


@pytest.mark.parametrize("others", [{}, {"train": [], "val": []}])
def test_a_root_with_only_a_test_split_can_be_tested(tmp_path, others):
    schema = Flickr30kDataModule(write_flickr30k_store(tmp_path)).schema
    ids = json.loads((tmp_path / SPLITS).read_text())["test"]
    (tmp_path / SPLITS).write_text(json.dumps({"test": ids, **others}))
    data = Flickr30kDataModule(tmp_path)
    data.schema = schema
    data.setup("test")
    assert [name for batch in data.test_dataloader() for name in batch.ids] == ids
    assert data.val_dataloader() == []
    with pytest.raises(InputError, match="train"):
        data.setup("fit")


@pytest.mark.parametrize("root", ["", "data", "data/flickr30k", "data/flickr30k/flickr30k"])
def test_the_dictionary_is_found_where_gvds_script_leaves_it(cli, folder, root):
    wanted = Flickr30kDataModule(folder)
    words, references = wanted.schema.vocabulary.words, wanted.scorer("val").references
    (folder / "flickr30k").mkdir()
    (folder / "dic_flickr30k.json").rename(folder / "flickr30k" / "dic_flickr30k.json")
    data = Flickr30kDataModule(folder.parents[1] / root)
    assert data.schema.vocabulary.words == words
    assert data.schema.classifier.fc7 is not None
    assert data.scorer("val").references == references != {}
    cli("pack", "flickr30k", "--root", data.root)
    assert Flickr30kDataModule(folder.parents[1]).source.path.name == "features.h5"


@pytest.mark.parametrize("levels", [0, 1, 2])
def test_the_download_is_read_in_place_from_any_level(folder, levels):
    data = Flickr30kDataModule([folder, *folder.parents][levels])
    data.setup("fit")
    dictionary = json.loads((folder / "dic_flickr30k.json").read_text())
    with h5py.File(folder / PROPOSALS) as file:
        for row, image in enumerate(dictionary["images"]):
            features, real = data.source.read(str(image["id"])), int(file["nms_num"][row])
            stored = np.load(folder / f"{FLICKR_PREFIX}_feature" / f"{image['id']}.npy")
            assert features.regions == pytest.approx(stored[:real])
            assert features.boxes == pytest.approx(file["dets_labels"][row, :real, :4])
            assert features.scores == pytest.approx(file["dets_labels"][row, :real, 5])
    vocabulary = data.schema.vocabulary
    for number, word in dictionary["ix_to_word"].items():
        assert vocabulary.encode([word]) == [int(number)]
    assert vocabulary.class_of("balls") == dictionary["wtod"]["ball"]
    assert data.scorer("test").captions() is not None


def test_the_detector_is_mapped_to_the_classes_with_background_last(folder):
    classifier = Flickr30kDataModule(folder).schema.classifier
    weights = folder.parent / "detectron_weights"
    assert classifier.names == ("dog", "ball", "hat", "rope", "bowl", BACKGROUND)
    rows = pickle.loads((weights / "cls_score_w.pkl").read_bytes())[[6, 5, 4, 3, 2, 0]]
    assert np.array_equal(classifier.weight, rows)
    assert np.array_equal(classifier.fc7[0], pickle.loads((weights / "fc7_w.pkl").read_bytes()))
    (folder.parent / "vg_object_vocab.txt").write_text("dog\nball\n")
    with pytest.raises(InputError, match=r"cls_score_w.pkl: has shape \(7, 16\).*\(3, 16\)"):
        Flickr30kDataModule(folder).source.classifier()
    shutil.rmtree(weights)
    assert Flickr30kDataModule(folder).schema.classifier is None


def test_low_scoring_regions_are_dropped_on_request(folder):
    data = Flickr30kDataModule(folder, min_score=0.5)
    (batch,) = data.val_dataloader()
    confident = [max((data.source.read(name).scores > 0.5).sum(), 1) for name in batch.ids]
    assert batch.visual.mask.sum(1).tolist() == confident


def test_a_store_wins_over_the_original_files(folder, tmp_path):
    store = write_flickr30k_store(tmp_path / "other") / "features.h5"
    assert Flickr30kDataModule(folder, features=store).source.path == store
    with pytest.raises(InputError, match=r"absent\.h5: no such file"):
        Flickr30kDataModule(folder, features="absent.h5").setup("fit")
    shutil.copy(store, folder)
    assert Flickr30kDataModule(folder.parents[1]).source.path == folder / "features.h5"


def test_boxes_move_to_the_size_that_the_annotations_state(tmp_path):
    def double(reference):
        for image in reference["annotations"]:
            image["image_size"] = [str(2 * side) for side in image["image_size"]] + ["3"]

    (before,) = Flickr30kDataModule(write_flickr30k_store(tmp_path)).val_dataloader()
    edit_json(tmp_path / "flickr30k_cleaned_class.json", double)
    (after,) = Flickr30kDataModule(tmp_path).val_dataloader()
    real = before.visual.mask
    expected = before.visual.boxes[real].numpy() * 2 + [0, 0, 1, 1]
    assert after.visual.boxes[real].numpy() == pytest.approx(expected)


def test_missing_feature_files_are_listed_and_skipped_only_on_request(folder, caplog):
    name = json.loads((folder / SPLITS).read_text())["train"][2]
    (folder / f"{FLICKR_PREFIX}_feature" / f"{name}.npy").unlink()
    with pytest.raises(InputError, match=rf"1 of the 7 train samples \({name}\).*skip_missing"):
        Flickr30kDataModule(folder).setup("fit")
    assert len(Flickr30kDataModule(folder, skip_missing=True).usable("train")) == 6
    assert name in caplog.text


@pytest.mark.parametrize(
    "name",
    [
        "flickr30k_cleaned_class.json",
        SPLITS,
        "dic_flickr30k.json",
        PROPOSALS,
        "vg_object_vocab.txt",
    ],
)
def test_an_absent_file_is_named_with_the_places_tried(folder, name):
    next(folder.parent.rglob(name)).unlink()
    with pytest.raises(InputError, match=f"{name}: not found.*{folder}, {folder.parent}, "):
        Flickr30kDataModule(folder).train_dataloader()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-100]), "truncated or damaged"),
        (lambda path: path.write_bytes(b""), "truncated or damaged"),
        (lambda path: np.save(path, np.ones((6, 15))), "the last of length 16"),
        (lambda path: np.save(path, np.ones((2, 16))), "holds 2 regions"),
        (lambda path: np.save(path, np.full((6, 16), np.nan)), "NaN"),
    ],
)
def test_a_damaged_feature_file_is_named_before_training(folder, damage, message):
    name = max(json.loads((folder / SPLITS).read_text())["train"])
    damage(folder / f"{FLICKR_PREFIX}_feature" / f"{name}.npy")
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        Flickr30kDataModule(folder).setup("fit")


def test_a_dictionary_from_another_release_is_refused(folder):
    edit_json(folder / "dic_flickr30k.json", lambda dictionary: dictionary["images"].pop())
    with pytest.raises(InputError, match=r"has 17 rows.*lists 16 samples"):
        Flickr30kDataModule(folder).setup("fit")


def test_the_raw_release_gives_the_same_samples_and_says_that_it_is_approximate(tmp_path, caplog):
    raw = Flickr30kDataModule(write_raw_flickr30k(tmp_path / "raw"))
    cleaned = Flickr30kDataModule(write_flickr30k_store(tmp_path / "cleaned"))
    for split in ("train", "val", "test"):
        assert raw.usable(split) == cleaned.usable(split)
    assert raw.schema.vocabulary == cleaned.schema.vocabulary
    assert caplog.text.count("approximate") == 1
    assert "not the paper's test split" in caplog.text


def test_raw_annotations_pair_with_gvds_features_and_split(folder, tmp_path, caplog):
    expected = Flickr30kDataModule(folder).usable("val")
    (folder / "flickr30k_cleaned_class.json").unlink()
    raw = write_raw_flickr30k(tmp_path / "raw")
    for name in ("Sentences", "Annotations"):
        shutil.move(raw / name, folder)
    assert Flickr30kDataModule(folder).usable("val") == expected
    assert "not the paper's" not in caplog.text


def test_a_class_that_the_detector_lacks_needs_word_vectors(tmp_path):
    root = write_gvd_flickr30k(tmp_path / "data")
    names = next(root.rglob("vg_object_vocab.txt"))
    data = Flickr30kDataModule(root)
    first = data.schema.vocabulary.classes[0]
    names.write_text(names.read_text().replace(first, "quokka"))
    with pytest.raises(InputError, match=rf"\({first}.*--data.word_vectors"):
        _ = Flickr30kDataModule(root).schema
    (vectors := tmp_path / "glove.txt").write_text(f"{first} 1 0\nquokka 1 0.1\n")
    found = Flickr30kDataModule(root, word_vectors=vectors).schema.classifier
    assert (found.weight[0] == data.schema.classifier.weight[0]).all()
