from pathlib import Path

import numpy as np
import pytest

from cvae_grounding.features.sample import Features
from cvae_grounding.features.store import FeatureStore
from cvae_grounding.features.store_writer import StoreWriter
from tests.features.extraction.stores import assert_same_stores
from tests.media import write_pictures, write_video


@pytest.fixture
def many(tmp_path):
    return write_pictures(tmp_path / "many", [f"{n}.png" for n in range(9)])


def test_joined_shards_are_the_whole_store(cli, extract, many, siglip, seen):
    parts = [f"part{n}.h5" for n in (1, 2, 3)]
    for number, part in enumerate(parts, 1):
        extract(many, f"--shard={number}/3", "--appearance", siglip, output=part)
    assert len(seen) == 9
    joined = cli("join", *parts, "--output=joined.h5")
    assert "Wrote 9 samples" in joined.out
    extract(many, "--appearance", siglip)
    assert_same_stores("joined.h5", "features.h5")
    assert "9 unchanged" in extract(many, "--appearance", siglip, output="joined.h5").err


def test_a_videos_segments_stay_together(cli, extract, tmp_path):
    for name in "abcd":
        write_video(tmp_path / "videos" / f"{name}.mp4", seconds=2)
    rows = "".join(f"{name},{at},{at + 1}\n" for name in "abcd" for at in (0, 1))
    (tmp_path / "s.csv").write_text(f"id,start,end\n{rows}")
    options = ("videos", "--segments=s.csv", "--frames=youcook2")
    for number in (0, 1):
        extract(*options, f"--shard={number}/2", output=f"{number}.h5")
    assert list(FeatureStore("0.h5").ids) == ["d_segment_00", "d_segment_01"]
    cli("join", "0.h5", "1.h5", "--output=joined.h5")
    extract(*options)
    assert_same_stores("joined.h5", "features.h5")


def test_a_new_file_moves_no_other_to_another_shard(extract, many):
    extract(many, "--shard=0/2")
    write_pictures(many, ["!first.png"])
    assert "0 changed" in (said := extract(many, "--shard=0/2").err)
    assert "0 of other files" in said


@pytest.mark.parametrize("earlier", [(), ("--shard=0/2",)], ids=["whole", "shard"])
def test_a_shard_replaces_no_other_store(extract, many, earlier):
    extract(many, *earlier)
    before = Path("features.h5").read_bytes()
    assert "an --output of its own" in extract(many, "--shard=1/2", status=2).err
    assert Path("features.h5").read_bytes() == before


def test_a_missing_shard_is_refused_and_an_empty_one_is_not(cli, extract, photos):
    parts = [f"{number}.h5" for number in range(4)]
    written = [extract(photos, f"--shard={n}/4", output=part).out for n, part in enumerate(parts)]
    assert any("Wrote 0 samples" in said for said in written)
    assert "no part is shard 3/4" in cli("join", *parts[:3], "--output=all.h5", status=2).err
    assert "Wrote 3 samples" in cli("join", *parts, "--output=all.h5").out


def test_parts_may_differ_in_precision_and_classes(cli, extract, many, photos, tmp_path):
    (tmp_path / "1.txt").write_text("dog\nquokka")
    (tmp_path / "2.txt").write_text("jetty\ndog")
    extract(many, "--classes=1.txt")
    extract(photos, "--classes=2.txt", "--precision=fp32", output="more.h5")
    second = FeatureStore("more.h5").classifier()
    cli("join", "features.h5", "more.h5", "--output=features.h5")
    joined = FeatureStore("features.h5").classifier()
    assert joined.names == ("dog", "quokka", "jetty")
    np.testing.assert_allclose(joined.weight[[2, 0]], second.weight, atol=1e-5)


def test_a_shard_of_unreadable_files_does_not_pass_for_an_empty_one(extract):
    Path("a.jpg").write_text("damaged")
    assert "no sample to write" in extract("a.jpg", "--shard=0/1", status=2).err
    assert not Path("features.h5").exists()


def test_what_cannot_be_joined_is_named(cli, extract, many, photos):
    extract(photos)
    extract(many, "--regions=2", output="other.h5")
    with StoreWriter("own.h5", "my detector") as writer:
        writer.add("z", Features((9, 9), [[0, 0, 5, 5]], [[1.0]]))
    for parts, output, message in [
        (["features.h5", "features.h5"], "new.h5", "has the id 'a', and so has"),
        (["features.h5", "other.h5"], "new.h5", "other.h5: was made with --regions 2, not 3"),
        (["features.h5", "own.h5"], "new.h5", "own.h5: was not made by"),
        (["features.h5"], "own.h5", "did not write"),
        (["features.h5"], "other.h5", "9 samples that no part has"),
        (["features.h5", "absent.h5"], "new.h5", "absent.h5"),
    ]:
        assert message in cli("join", *parts, "--output", output, status=2).err
        assert not Path("new.h5").exists()
