"""When a segment's frames are shown, and in which shots."""

import json
from pathlib import Path

import h5py
import pytest

import cvae_grounding as cg
from cvae_grounding.core.io.videos import Video
from tests.balls import CROSSING, write_clip
from tests.pages import cards, shown_by


def test_a_cut_is_found_and_motion_is_none(tmp_path):
    with Video(write_clip(tmp_path / "cut.mp4", CROSSING, cut_at=2)) as video:
        assert [video.cuts(span) for span in ((0, 4), (0, 1.9), (2.1, 4))] == [[2], [], []]


def test_a_store_has_it_and_one_without_is_not_added_to(extract):
    write_clip(Path("cut.mp4"), CROSSING, cut_at=2.2)
    extract("cut.mp4", "--fps=1")
    expected = (0.5, 1.5, 2.5, 3.5), (0, 0, 1, 1), 15
    assert cg.FeatureStore("features.h5").read("cut_segment_00").timing == expected

    with h5py.File("features.h5", "a") as file:
        del file["seconds"], file["shots"], file["frame_rates"]
    extract("cut.mp4", "--fps=1", status=2)
    extract("cut.mp4", "--fps=1", "--overwrite")
    assert cg.FeatureStore("features.h5").read("cut_segment_00").timing == expected


def test_own_videos_train_the_papers_model_and_test_shows_their_frames(cli, extract):
    Path("videos").mkdir()
    box = {"word": "ball", "box": [0, 0, 50, 50], "seconds": 3.4}
    rows = []
    for name, split in zip("abcd", ["train", "train", "val", "test"], strict=True):
        write_clip(Path(f"videos/{name}.mp4"), CROSSING, cut_at=3)
        rows.append({"id": name, "split": split, "caption": "a ball rolls", "boxes": [box]})
    Path("captions.jsonl").write_text("\n".join(map(json.dumps, rows)))
    extract("videos", "--captions=captions.jsonl", "--fps=1")
    brief = "--trainer.max_epochs=4", "--trainer.accelerator=cpu", "--model.architecture.width=8"
    cli("fit", "--config=own-video.yaml", "--data.root=.", *brief)
    cli("test", "--java=false", "--report", "--output_dir=out")

    assert Path("out/examples.png").is_file()
    (card,) = cards(Path("out/report.html"))
    assert "frame 3, 3.5 s" in card.text
    shown = shown_by(card.of_class("layer", "w0")[0], card).getpixel((200, 5))
    assert shown == pytest.approx((70, 70, 70), abs=6)
    (entry,) = json.loads(Path("out/grounding-gt.json").read_text())["results"]["d"].values()
    assert all(any(box) for box in entry["bbox_for_all_frames"][0][:4])  # on both sides of the cut
