"""No command loses a file unless it is given --overwrite."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import cvae_grounding as cg
from cvae_grounding.core.io.outputs import OutputFolder
from tests.media import write_pictures
from tests.training.runs import last

RELEASE = Path(__file__).parents[1] / "stored" / "e716b0d"
MINE = json.dumps([{"image_id": "a", "caption": "My own words"}]) + "\n"


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture
def test_into(cli):
    def run(folder, *args, status=0):
        checkpoint = ("--ckpt_path", RELEASE / "own-data" / "last.ckpt")
        flags = (f"--data.root={RELEASE / 'data'}", "--java=false", f"--output_dir={folder}")
        return cli("test", *checkpoint, *flags, *args, status=status)

    return run


def test_results_do_not_replace_the_captions(case, cli, fit):
    case("results-overwrite-captions")
    fit(root="my-data")
    before = contents("my-data")
    said = cli("test", "--java=false", "--output_dir=my-data", status=2).err
    assert "captions.json: would be replaced" in said
    assert contents("my-data") == before


def test_results_beside_the_captions_are_not_taken_for_them(case, cli, fit):
    case("resume-on-another-dataset")
    fit(root="dogs")
    cli("test", "--java=false", "--output_dir=dogs")
    assert Path("dogs/captions.json").is_file()
    assert "captions.csv" in fit(root="dogs").err


@pytest.mark.parametrize("name", ["captions.json", "metrics.json", "examples.png", "report.html"])
def test_a_file_of_the_users_stops_a_test_before_it_starts(test_into, name):
    Path(name).write_text(MINE)
    assert f"{name}: would be replaced" in test_into(".", "--report", status=2).err
    assert contents(".") == {Path(name): MINE.encode()}


def test_earlier_results_are_kept_with_their_edits(test_into):
    shutil.copytree(RELEASE / "own-data" / "test", "out")
    Path("out/captions.json").write_text(MINE)
    test_into("out", "--report")
    assert Path("out/earlier/001/captions.json").read_text() == MINE
    test_into("out", "--overwrite")
    assert [path.name for path in Path("out/earlier").iterdir()] == ["001"]
    assert not Path("out/report.html").exists()


@pytest.mark.parametrize("name", ["link", "folder"])
def test_a_link_or_a_folder_in_a_files_place_is_kept(tmp_path, name):
    (tmp_path / "link").symlink_to("nowhere")
    (tmp_path / "folder").mkdir()
    output = OutputFolder(tmp_path, "--output")
    (output.stage / name).write_text("new")
    with pytest.raises(cg.InputError, match="would be replaced"):
        output.publish(name)


def test_a_move_that_fails_puts_everything_back(tmp_path, monkeypatch):
    output, move = OutputFolder(tmp_path, "--output", overwrite=True), shutil.move
    for name in ("index", "part"):
        (tmp_path / name).write_text("old")
        (output.stage / name).write_text("new")

    def failing(source, target):
        if source == output.stage / "index":
            raise OSError(28, "No space left on device")
        return move(source, target)

    monkeypatch.setattr(shutil, "move", failing)
    with pytest.raises(cg.InputError, match="No space left"), output.writing():
        output.publish("index")
    assert contents(tmp_path) == {tmp_path / "index": b"old", tmp_path / "part": b"old"}


def test_extract_replaces_only_its_own_stores(case, extract):
    case("extract-overwrites-other-hdf5")
    with cg.StoreWriter("theirs.h5", "another detector") as writer:
        writer.add("a", cg.Features((9, 9), np.ones((1, 4)), np.ones((1, 2))))
    before = contents(".")
    assert "not a feature store" in extract("a.jpg", output="mine.h5", status=2).err
    assert "did not write" in extract("a.jpg", output="theirs.h5", status=2).err
    assert contents(".") == before
    extract("a.jpg")
    extract(write_pictures(Path("more"), ["b.png"]))
    assert list(cg.FeatureStore("features.h5").ids) == ["a", "b"]


def test_resuming_keeps_a_config_of_the_users(cli, trained):
    Path("checkpoints").mkdir()
    shutil.copy(last(trained), "checkpoints")
    Path("config.yaml").write_text(mine := "trainer:\n  max_epochs: 4  # one more\n")
    cli("fit", "--ckpt_path=checkpoints/last.ckpt", "--config=config.yaml")
    assert Path("config.yaml").read_text() == mine
    assert Path("runs/config-001/checkpoints/last.ckpt").is_file()


def test_the_demo_keeps_out_of_a_users_folder(tmp_path):
    for name in ("demo.txt", "classes.txt"):
        (tmp_path / name).write_text("mine")
    with pytest.raises(cg.InputError, match="holds other files"):
        cg.DemoDataModule(tmp_path, scenes=8).prepare_data()
    store = shutil.copy(RELEASE / "data" / "features.h5", tmp_path)
    with pytest.raises(cg.InputError, match="holds other features"):
        cg.DemoDataModule(tmp_path / "new", scenes=8, features=store).prepare_data()
