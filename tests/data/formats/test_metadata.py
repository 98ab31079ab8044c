"""Hugging Face's image folders."""

import pytest

from cvae_grounding import InputError
from cvae_grounding.data.formats.own.samples import read_captions
from tests.media import write_pictures


@pytest.fixture
def read(tmp_path):
    """Writes files among pictures, and gives each picture's caption and split."""

    def run(files, ids, path=""):
        write_pictures(tmp_path, [f"{name}.png" for name in ids])
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        file = read_captions(tmp_path / path, ids)
        return {s.id: (s.sentences[0].text, file.splits.get(s.id)) for s in file.samples}

    return run


def test_folders_give_the_splits(read):
    files = {
        "train/metadata.csv": "file_name,text\nday/1.png,A dog",
        "validation/metadata.jsonl": '{"file_name": "day/1.png", "caption": "A cat"}',
        "README.txt": "My photos",
    }
    expected = {"train/day/1": ("A dog", "train"), "validation/day/1": ("A cat", "val")}
    assert read(files, list(expected)) == expected


def test_one_file_above_the_splits(read):
    files = {"metadata.csv": "file_name,text\ntrain/1.png,A dog\ntest/1.png,A cat"}
    expected = {"train/1": ("A dog", "train"), "test/1": ("A cat", "test")}
    assert read(files, list(expected)) == expected


def test_a_lone_split_is_split_by_id(read):
    files = {"train/metadata.csv": "file_name,text\n1.png,A dog"}
    assert read(files, ["train/1"]) == {"train/1": ("A dog", None)}


def test_names_are_relative_to_their_file(read):
    files = {"b/train/metadata.csv": "file_name,text\n1.png,A dog"}
    found = read(files, ["1", "a/train/1", "b/train/1"], "b/train/metadata.csv")
    assert found == {"b/train/1": ("A dog", None)}


def test_metadata_without_captions_leaves_the_class_folders(read):
    found = read({"metadata.csv": "file_name,camera\ncat/1.png,X"}, ["cat/1", "dog/1"])
    assert found == {"cat/1": ("cat", None), "dog/1": ("dog", None)}


def test_two_files_for_one_folder_are_refused(read):
    files = {"metadata.csv": "file_name,text\n1.png,A", "metadata.jsonl": '{"id": 1, "text": "B"}'}
    with pytest.raises(InputError, match="Keep one of them"):
        read(files, ["1"])
