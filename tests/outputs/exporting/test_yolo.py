"""Exporting into a YOLO dataset that is there already."""

from pathlib import Path

import pytest
import yaml

import cvae_grounding as cg
from tests.outputs.exporting.lines import line, word


@pytest.fixture
def export(predictions):
    named = {"train": "a dog", "val": "a cat", "test": "a dog"}
    folder = predictions(
        *(line(word(own), name=split, split=split) for split, own in named.items())
    )

    def run(**options):
        cg.export(folder, "yolo", "y", **options)
        return yaml.safe_load(Path("y/data.yaml").read_text())

    return run


def test_each_split_is_added_under_its_own_name_and_corrections_stay(export):
    classes = {"nc": 2, "names": ["cat", "dog"]}
    assert export(split="test") == {"test": "images/test"} | classes
    Path("y/labels/test/test.txt").write_text("corrected")
    with Path("y/data.yaml").open("a") as file:
        file.write("# mine\n")
    export(split="train", categories="y/data.yaml")
    data = export(split="val", overwrite=True)
    assert data == {split: f"images/{split}" for split in ("train", "val", "test")} | classes
    assert Path("y/labels/test/test.txt").read_text() == "corrected"
    assert "# mine" in Path("y/data.yaml").read_text()


def test_only_overwriting_every_split_may_renumber_the_classes(export):
    export()
    for options in ({}, {"split": "val"}, {"split": "val", "overwrite": True}):
        with pytest.raises(cg.InputError, match="has other classes"):
            export(categories=["dog", "cat"], **options)
    Path("y/labels/train/stale.txt").touch()
    assert export(categories=["dog", "cat"], overwrite=True)["names"] == ["dog", "cat"]
    assert [path.read_text()[0] for path in Path("y/labels/train").iterdir()] == ["0"]


def test_a_picture_goes_into_one_split_only(predictions):
    cg.export(predictions(line(word("a dog"), split="train")), "yolo", "y")
    with pytest.raises(cg.InputError, match="would be in the val split too"):
        cg.export(predictions(line(word("a dog"), split="val")), "yolo", "y")


def test_overwriting_never_deletes_the_originals(export):
    export()
    with pytest.raises(cg.InputError, match="is an original"):
        export(pictures="y/images", overwrite=True)
