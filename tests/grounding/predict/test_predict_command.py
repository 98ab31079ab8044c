import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import cvae_grounding as cg
from cvae_grounding.grounding.predict.output import Output
from tests.media import draw_picture, frame_number, write_pictures, write_video
from tests.pages import cards, shown_by

OUT = Path("predictions")
PARTIAL = "unfinished-*/predictions.partial.jsonl"


def lines(name="predictions.jsonl"):
    (path,) = OUT.glob(name)
    return list(map(json.loads, path.read_text().splitlines()))


def test_files_and_folders_with_unreadable_and_same_named_ones(cli, photos):
    write_pictures(Path("one"), ["dog.png", "dog.jpg", "deep/Dog.PNG", "<b>&.png"])
    write_pictures(Path("two"), ["dog.png"])
    Path("one/cut.jpg").write_bytes(Path("one/dog.jpg").read_bytes()[:300])
    Path("notes.txt").touch()
    inputs = ("one", "absent.jpg", "two/dog.png", "notes.txt")
    output = cli("predict", "--ckpt_path", photos[0], *inputs)
    assert "Wrote 5 predictions to predictions. Left out: 3" in output.out
    assert all(name in output.err for name in ("cut.jpg", "absent.jpg", "notes.txt"))
    assert len({line["overlay"].lower() for line in lines()}) == 5
    assert sorted(OUT / line["overlay"] for line in lines()) == sorted(OUT.glob("overlays/*"))
    for line, card in zip(lines(), cards(OUT / "report.html"), strict=True):
        assert card.text.startswith(line["source"] + line["caption"])


def test_a_given_sentence_gets_boxes_in_the_originals_pixels(cli, photos):
    draw_picture().save("small.png")
    draw_picture().resize((1920, 1280), Image.Resampling.NEAREST).save("large.png")
    cli("predict", "--ckpt_path", photos[0], "small.png", "large.png", "--caption", "Two Dogs!")
    small, large = lines()
    assert (small["size"], large["size"], large["caption"]) == ([96, 64], [1920, 1280], "two dogs")
    result = cg.load(photos[0]).ground("large.png", "Two Dogs!")
    assert large["words"] == result.to_dict()["words"]
    assert (large["words"][0]["word"], large["words"][0]["label"]) == ("dogs", "dog")
    assert 96 < result.boxes.max() < 1920


@pytest.mark.parametrize("trained_on", ["videos", "photos"])
def test_a_video_shows_the_words_frame(cli, request, trained_on):
    checkpoint = request.getfixturevalue(trained_on)[0]
    write_video(Path("clip.MP4"))
    draw_picture().save("still.png")
    cli(
        "predict",
        "--ckpt_path",
        checkpoint,
        "clip.MP4",
        "still.png",
        "--caption=a ball",
        "--no_mp4",
    )
    (word, *_), (still,) = (line["words"] for line in lines())
    assert word["seconds"] == pytest.approx(0.2 + 0.4 * word["frame"])
    assert {point["frame"]: point["box"] for point in word["track"]}[word["frame"]] == word["box"]
    assert (still["frame"], "seconds" in still) == (0, False)
    card = cards(OUT / "report.html")[0]
    shown = shown_by(card.of_class("layer", "w0")[0], card).resize((64, 48))
    assert frame_number(shown) == 1 + 2 * word["frame"]


@pytest.mark.parametrize("trained_on", ["demo", "video_demo"])
def test_a_store_with_some_pictures(cli, request, trained_on):
    checkpoint, root = request.getfixturevalue(trained_on)
    store = cg.FeatureStore(root / "features.h5")
    ids = [next(name for name in store.ids if split in name) for split in ("train", "test")]
    with cg.StoreWriter("few.h5", store.layout.provenance) as few:
        for name in ids:
            few.add(name, store.read(name))
    options = ("--pictures", root / "pictures", "--caption", "a star")
    output = cli("predict", "--ckpt_path", checkpoint, "few.h5", *options)
    assert "no picture of 1 samples" in output.err
    assert [line["id"] for line in lines()] == ids
    assert [line["overlay"] for line in lines()] == [None, f"overlays/{ids[1]}.jpg"]
    assert len(cards(OUT / "report.html")) == 1
    assert np.isin(lines()[1]["words"][0]["box"], store.read(ids[1]).boxes).all()


@pytest.mark.parametrize("trained_on", ["videos", "photos"])
def test_a_store_with_the_folder_that_it_was_made_from(cli, request, trained_on):
    checkpoint, root = request.getfixturevalue(trained_on)
    flags = "--pictures", root / "photos", "--no_mp4"
    cli("predict", "--ckpt_path", checkpoint, root / "features.h5", *flags)
    assert len(list(OUT.glob("overlays/*.jpg"))) == 4


def test_a_second_run_passes_over_the_overlays_of_the_first(cli, photos):
    draw_picture().save("dog.png")
    for _ in range(3):
        cli("predict", "--ckpt_path", photos[0], ".")
    assert [line["id"] for line in lines()] == ["dog"]


def test_a_bad_option_is_refused_without_importing_torch():
    code = "import sys; from cvae_grounding.cli import main; "
    code += (
        "assert main(['predict', 'a.jpg', '--untrained']) == 2; assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_what_stops_it(cli, demo, photos):
    store = demo[1] / "features.h5"
    Path("file").touch()
    assert "no trained run" in cli("predict", store, status=2).err
    for args, message in [
        ([demo[1] / "pictures"], "cannot read pictures"),
        ([store, "--caption", "nothing here"], "no word that this model can ground"),
        ([store, "--pictures", "absent"], "absent: no such folder"),
        ([store, "--output_dir", "file"], "cannot be written"),
        ([store, "--device", "abacus"], "cannot be used"),
        ([photos[1] / "features.h5"], "but the model needs width"),
    ]:
        assert cli("predict", "--ckpt_path", demo[0], *args, status=2).err.count(message) == 1
    assert not list(OUT.glob("*"))


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_an_interruption_keeps_what_is_done(cli, photos, monkeypatch, sent, status):
    add = Output.add

    def interrupted(output, number, item, result):
        if item.path.stem == "c":
            if sent == signal.SIGINT:
                raise KeyboardInterrupt
            assert callable(signal.getsignal(sent))  # or it would end the tests
            signal.raise_signal(sent)
        add(output, number, item, result)

    monkeypatch.setattr(Output, "add", interrupted)
    cli("predict", "--ckpt_path", photos[0], photos[1] / "photos", status=status)
    assert [line["id"] for line in lines(PARTIAL)] == ["a", "b"]
    assert not (OUT / "predictions.jsonl").exists()


def test_earlier_results_move_aside_whole_unless_they_are_overwritten(cli, photos):
    write_pictures(Path(), ["old.png", "new.png"])
    cli("predict", "--ckpt_path", photos[0], "old.png")
    (OUT / "overlays/new.jpg").write_text("mine")
    assert "earlier/001" in cli("predict", "--ckpt_path", photos[0], "new.png").err
    assert [path.name for path in OUT.glob("overlays/*")] == ["new.jpg"]
    assert (OUT / "earlier/001/overlays/new.jpg").read_text() == "mine"
    assert [line["id"] for line in lines("earlier/001/predictions.jsonl")] == ["old"]
    cli("predict", "--ckpt_path", photos[0], "old.png", "--overwrite")
    assert [path.name for path in OUT.glob("earlier/*")] == ["001"]
    assert [path.name for path in OUT.glob("overlays/*")] == ["old.jpg"]


@pytest.mark.parametrize("name", ["report.html", "predictions.jsonl"])
def test_a_file_of_the_users_is_not_replaced(cli, photos, name):
    Path(name).write_text('{"id": "mine"}\n')
    output = cli("predict", "--ckpt_path", photos[0], photos[1], "--output_dir=.", status=2)
    assert f"{name}: would be replaced" in output.err
    assert [path.read_text() for path in Path().iterdir()] == ['{"id": "mine"}\n']
