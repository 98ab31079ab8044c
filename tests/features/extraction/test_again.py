"""`extract` on a folder that has changed since the last time."""

import os
import shutil
import sys
from pathlib import Path

import h5py
import pytest

from cvae_grounding.features.store import FeatureStore
from cvae_grounding.features.store_writer import StoreWriter
from tests.features.extraction.stores import assert_same_stores
from tests.media import draw_picture, write_pictures, write_video


def test_only_new_and_changed_pictures_are_extracted(extract, photos, siglip, seen):
    write_pictures(photos, ["d.png"])
    extract(photos, "--appearance", siglip)
    draw_picture(7, (40, 30)).save(photos / "b.png")
    draw_picture(8, (50, 30)).save(photos / "new.png")
    (photos / "a.JPG").unlink()
    seen.clear()
    said = extract(photos, "--appearance", siglip).err
    assert "1 new and 1 changed samples to extract, 2 unchanged to keep, and 1 of other" in said
    assert "a" in FeatureStore("features.h5").ids
    extract(photos, "--appearance", siglip, "--overwrite")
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
    assert "segments that these times lack (a_segment_01)" in extract(*options, status=2).err
    said = extract(*options, "--overwrite").err
    assert "1 new and 2 changed samples to extract, 2 unchanged" in said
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
    [
        ("--regions=2", "--regions 3, not 2"),
        ("--box_bias=plain", "--box_bias corrected, not plain"),
        ("--classes=c.txt", "other --classes"),
    ],
)
def test_other_settings_need_overwrite(extract, photos, tmp_path, seen, option, reason):
    (tmp_path / "c.txt").write_text("quokka")
    extract(photos)
    before = Path("features.h5").read_bytes()
    assert f"was made with {reason}." in extract(photos, option, status=2).err
    assert Path("features.h5").read_bytes() == before
    extract(photos, option, "--overwrite")
    assert len(seen) == 6


def test_a_store_that_does_not_record_its_files_needs_overwrite(extract, photos, seen):
    extract(photos)
    with h5py.File("features.h5", "r+") as file:
        del file["stamps"], file["files"]
    assert "no record of the files" in extract(photos, status=2).err
    extract(photos, "--overwrite")
    assert len(seen) == 6


def test_a_store_that_records_times_of_writing_keeps_its_untouched_files(extract, photos, seen):
    extract(photos)
    with h5py.File("features.h5", "r+") as file:
        statuses = [Path(path).stat() for path in file.pop("files").asstr()]
        file["stamps"][:] = [f"{s.st_size} {s.st_mtime_ns} {s.st_ctime_ns};" for s in statuses]
    os.utime(photos / "b.png", (0, 0))
    assert "1 changed samples to extract, 2 unchanged" in extract(photos).err
    assert len(seen) == 4


def test_a_name_that_is_not_utf_8_is_extracted_once(extract, seen):
    write_pictures(Path("photos"), [os.fsdecode(b"caf\xe9.png")])
    extract("photos")
    assert "1 unchanged" in extract("photos").err
    assert len(seen) == 1


def test_another_folder_is_added_unless_a_name_means_another_picture(extract, photos, seen):
    extract(photos)
    before = FeatureStore("features.h5").read("b").regions
    extract(write_pictures(Path("more"), ["d.png"]))
    Path("clash").mkdir()
    draw_picture(7).save("clash/b.png")
    assert "the folder that holds both" in extract("clash", status=2).err
    extract(shutil.copytree(photos, "copy"))
    store = FeatureStore("features.h5")
    assert (sorted(store.ids), len(seen)) == (["a", "b", "d", "trip/c"], 4)
    assert (store.read("b").regions == before).all()
    assert store.origin.file("b") == Path("copy/b.png").resolve()


def test_a_file_that_has_become_unreadable_keeps_its_features(extract, photos):
    extract(photos)
    (photos / "b.png").write_text("damaged")
    assert "Left out: 1" in extract(photos).out
    assert "b" in FeatureStore("features.h5").ids
    assert "1 changed" in extract(photos).err


@pytest.mark.parametrize("other", [("photos", "--regions=2"), ("more",)])
def test_another_jobs_unfinished_store_is_kept(extract, photos, seen, monkeypatch, other):
    write_pictures(Path("more"), ["d.png"])
    with monkeypatch.context() as patch:
        patch.setattr(StoreWriter, "add_classifier", lambda *_: sys.exit(9))
        extract(photos, status=9)
    assert "unfinished work" in extract(*other, status=2).err
    extract(photos)
    assert len(seen) == 3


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


def test_no_model_is_added_to_a_changed_picture_or_over_another_store(cli, extract, photos, siglip):
    extract(photos)
    extract(photos, output="other.h5")
    command = "extract", photos, "--regions_from=features.h5", "--appearance", siglip
    assert "is another store" in cli(*command, "--output=other.h5", status=2).err
    draw_picture(7).save(photos / "b.png")
    assert "b.png: is not the file" in cli(*command, "--output=later.h5", status=2).err
