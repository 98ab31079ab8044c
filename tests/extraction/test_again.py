"""`extract` on a folder that has changed since the last time."""

import sys

import h5py
import pytest

from cvae_grounding.features.store import FeatureStore
from cvae_grounding.features.store_writer import StoreWriter
from tests.extraction.stores import assert_same_stores
from tests.media import draw_picture, write_pictures, write_video


def test_only_new_and_changed_pictures_are_extracted(extract, photos, siglip, seen):
    write_pictures(photos, ["d.png"])
    extract(photos, "--appearance", siglip)
    draw_picture(7, (40, 30)).save(photos / "b.png")
    draw_picture(8, (50, 30)).save(photos / "new.png")
    (photos / "a.JPG").unlink()
    seen.clear()
    said = extract(photos, "--appearance", siglip).err
    assert "1 new and 1 changed samples to extract, 2 unchanged to keep, 1 gone" in said
    assert seen == [(40, 30), (50, 30)]
    extract(photos, "--appearance", siglip, output="fresh.h5")
    assert_same_stores("features.h5", "fresh.h5")


def test_a_segment_is_done_again_if_its_times_or_its_place_change(extract, tmp_path, seen):
    for name in "abc":
        write_video(tmp_path / "videos" / f"{name}.mp4", seconds=3)
    options = ("videos", "--segments=s.csv", "--frames=youcook2")
    (tmp_path / "s.csv").write_text("id,start,end\na,0,1\na,1,2\nb,0,1\nc,0,1\n")
    extract(*options)
    (tmp_path / "s.csv").write_text("id,start,end\na,0,1\na,2,3\nb,0,1\nb,1,2\nc,0,1\n")
    seen.clear()
    assert "1 new and 2 changed samples to extract, 2 unchanged" in extract(*options).err
    assert len(seen) == 3
    extract(*options, output="fresh.h5")
    assert_same_stores("features.h5", "fresh.h5")


def test_new_nouns_in_the_captions_get_classes_and_cost_nothing(extract, photos, tmp_path, seen):
    (tmp_path / "c.csv").write_text("id,caption\na,A quokka\n")
    extract(photos, "--captions=c.csv")
    (tmp_path / "c.csv").write_text("id,caption\na,A quokka\nb,A jetty\n")
    extract(photos, "--captions=c.csv")
    assert len(seen) == 3
    assert FeatureStore("features.h5").classifier().names == ("jetty", "quokka")


@pytest.mark.parametrize(
    ("option", "reason"),
    [("--regions=2", "regions"), ("--precision=fp32", "precision"), ("--classes=c.txt", "classes")],
)
def test_other_settings_redo_everything_and_say_so(extract, photos, tmp_path, seen, option, reason):
    (tmp_path / "c.txt").write_text("quokka")
    extract(photos)
    assert f"extracted again, as it differs in {reason}." in extract(photos, option).err
    assert len(seen) == 6


def test_a_store_of_the_first_release_is_redone(extract, photos, seen):
    extract(photos)
    with h5py.File("features.h5", "r+") as file:
        del file["stamps"]
    assert "no record of the files" in extract(photos).err
    assert len(seen) == 6


def test_an_interrupted_run_carries_on_after_the_folder_has_grown(
    extract, photos, tmp_path, seen, monkeypatch
):
    (tmp_path / "c.csv").write_text("id,caption\na,A quokka\n")
    with monkeypatch.context() as patch:
        patch.setattr(StoreWriter, "add_classifier", lambda *_: sys.exit(9))
        extract(photos, "--captions=c.csv", status=9)
    write_pictures(photos, ["d.png"])
    (tmp_path / "c.csv").write_text("id,caption\na,A quokka\nd,A jetty\n")
    assert "3 of 4 are done" in extract(photos, "--captions=c.csv").err
    assert len(seen) == 4
    assert "jetty" in FeatureStore("features.h5").layout.extractor


def test_a_picture_changed_before_a_model_was_added_is_still_redone(cli, extract, photos, siglip):
    extract(photos)
    draw_picture(7).save(photos / "b.png")
    added = ("--appearance", siglip)
    cli("extract", photos, "--regions_from=features.h5", *added, "--output=later.h5")
    assert "0 new and 1 changed" in extract(photos, *added, output="later.h5").err
