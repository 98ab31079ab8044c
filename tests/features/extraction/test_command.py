import json
import os
import subprocess
import sys

import numpy as np
import pytest

from cvae_grounding.core.io.pictures import open_picture
from cvae_grounding.features.extraction.extractor import Extractor
from cvae_grounding.features.sample import Classifier, Features
from cvae_grounding.features.store import FeatureStore
from cvae_grounding.features.store_writer import StoreWriter
from tests.features.extraction.stores import assert_same
from tests.media import write_pictures, write_video


def test_the_store_records_an_extractor_that_makes_the_same_features(extract, photos, tmp_path):
    (tmp_path / "classes.txt").write_text("Dog\n\nquokka\ndog\n")
    assert "Wrote 3 samples" in extract(photos, "--classes", "classes.txt").out
    store = FeatureStore("features.h5")
    extractor = Extractor.from_json(store.layout.extractor, "cpu")
    assert list(store.ids) == ["a", "b", "trip/c"]
    assert store.layout == extractor.layout
    assert {"quokka", "table"} <= set(extractor.settings.names)
    assert store.classifier().names == ("dog", "quokka")
    assert_same(store.read("b"), extractor.pictures([open_picture(photos / "b.png")])[0])


def test_unreadable_files_are_listed_and_the_rest_kept(extract, photos):
    (photos / "empty.jpg").touch()
    (photos / "cut.jpg").write_bytes((photos / "a.JPG").read_bytes()[:-200])
    (photos / "gone.jpg").symlink_to("nowhere")
    output = extract(photos, "--batch_size", 2)
    assert all(name in output.err for name in ("empty.jpg", "cut.jpg", "gone.jpg"))
    assert "Left out: 3" in output.out
    assert list(FeatureStore("features.h5").ids) == ["a", "b", "trip/c"]


def test_an_interrupted_run_carries_on(extract, photos, monkeypatch):
    extract(photos, output="unbroken.h5")
    calls, detect = [], Extractor.detect

    def interrupted_once(self, images):
        calls.append(len(images))
        if len(calls) == 2:
            raise KeyboardInterrupt
        return detect(self, images)

    monkeypatch.setattr(Extractor, "detect", interrupted_once)
    extract(photos, "--batch_size", 2, status=130)
    assert "2 of 3 are done" in extract(photos).err
    assert calls == [2, 1, 1]
    resumed, unbroken = FeatureStore("features.h5"), FeatureStore("unbroken.h5")
    for name in unbroken.ids:
        assert_same(resumed.read(name), unbroken.read(name))


def test_classes_change_without_the_pictures(cli, extract, photos, tmp_path):
    extract(photos)
    before = FeatureStore("features.h5").read("a")
    (tmp_path / "c.csv").write_text("id,caption\na,Two quokkas on a jetty\n")
    store = "features.h5"
    cli("extract", "--regions_from", store, "--captions", "c.csv", "--output", store)
    after = FeatureStore(store)
    assert after.classifier().names == ("jetty", "quokka")
    assert np.array_equal(after.read("a").regions, before.regions)
    expected = Extractor.from_json(after.layout.extractor, "cpu").classifier(["jetty", "quokka"])
    np.testing.assert_allclose(after.classifier().weight, expected.weight, atol=1e-4)


@pytest.mark.parametrize(
    ("video", "models"), [(False, "cnn appearance"), (True, "cnn"), (True, "appearance")]
)
def test_a_model_added_later_equals_one_given_at_once(
    cli, extract, photos, cnn, siglip, tmp_path, video, models
):
    added = [f"--{name}={cnn if name == 'cnn' else siglip}" for name in models.split()]
    source, segments = photos, ()
    if video:
        source, segments = write_video(tmp_path / "v" / "a.mp4").parent, ("--segments", "s.csv")
        (tmp_path / "s.csv").write_text("id,start,end\na,0,1.3\na,1.3,3.7\n")
    extract(source, *segments)
    extract(source, *segments, *added, output="once.h5")
    options = (*added, "--device", "cpu", "--output", "later.h5")
    cli("extract", source, "--regions_from", "features.h5", *options)
    once, later = FeatureStore("once.h5"), FeatureStore("later.h5")
    assert later.layout == once.layout
    for name in once.ids:
        assert_same(later.read(name), once.read(name))
    assert "0 new and 0 changed" in extract(source, *segments, *added, output="later.h5").err


def test_a_cnn_is_added_to_another_detectors_regions(cli, photos, cnn):
    regions, ones = np.float32([[1e5, 0.1]]), np.ones((2, 2), np.float32)
    with StoreWriter("packed.h5", "fc6", "float32") as writer:
        for name in ("a", "c", "absent"):
            writer.add(name, Features((500, 375), np.float32([[0, 0, 9, 9]]), regions))
        writer.add_classifier(Classifier(("x", "y"), ones, ones[0], (ones, ones[0])))
    output = cli("extract", photos, "--regions_from", "packed.h5", "--cnn", cnn, "--output", "o.h5")
    store = FeatureStore("o.h5")
    assert "absent" in output.err
    assert store.layout.provenance == "fc6; grid and global features from tiny-resnet"
    assert (store.layout.extractor, store.read("c").grid.shape) == ("", (4, 8))
    assert np.array_equal(store.read("c").regions, regions)
    assert store.classifier().fc7 is not None


def test_activitynet_segments(extract, tmp_path):
    write_video(tmp_path / "videos" / "part1" / "aB3.MP4")
    (tmp_path / "videos" / "v_bad.mp4").write_text("not a video")
    times = {"v_aB3": [[0, 1], [9, 12], [2, 4.2]], "v_bad": [[0, 1]], "v_absent": [[0, 1]]}
    annotations = {video: {"timestamps": spans} for video, spans in times.items()}
    (tmp_path / "val_1.json").write_text(json.dumps(annotations))
    output = extract("videos", "--segments", "val_1.json")
    assert all(part in output.err for part in ("v_bad.mp4", "v_absent", "no segment from 9"))
    store = FeatureStore("features.h5")
    assert list(store.ids) == ["v_aB3_segment_00", "v_aB3_segment_02"]
    features = store.read("v_aB3_segment_02")
    assert (features.frame_count, features.grid.shape) == (10, (10, 17))
    assert np.array_equal(features.frames, np.arange(10).repeat(3))
    assert features.position.tolist() == [2, 3, 0.5, 1]


def test_a_video_without_segments_is_one(extract, tmp_path):
    extract(write_video(tmp_path / "clip.mov", seconds=3), "--frames", "youcook2")
    assert FeatureStore("features.h5").read("clip_segment_00").frame_count == 3


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (("--size", 70), "multiple"),
        (("--regions", 10**6), "limit is 50,000"),
        (("--device", "abacus"), "'abacus' cannot be used"),
        (("--detector", "photos"), "cannot be loaded as an OWL-ViT"),
        (("--cnn", "photos"), "cannot be loaded as a timm model"),
        (("--appearance", "photos"), "cannot be loaded as a SigLIP model"),
        (("--shard", "3/2"), "is not I/N"),
        (("--shard", "0/0"), "is not I/N"),
        (("--frames", "youcook2"), "has no videos"),
        (("--output", "photos/b.png"), "not a feature store"),
        (("--regions_from", "x.h5"), "has no effect"),
    ],
)
def test_bad_options_are_named(extract, photos, args, message):
    assert message in extract(photos, *args, status=2).err


def test_without_the_extra_the_install_command_is_named(extract, photos, monkeypatch):
    monkeypatch.setitem(sys.modules, "safetensors", None)
    assert 'pip install ".[extract]"' in extract(photos, "--detector=photos", status=2).err


def test_help_and_pictures_need_neither_torch_nor_the_extra():
    code = (
        "import sys; sys.modules.update(torch=None, av=None, transformers=None, timm=None)\n"
        "import cvae_grounding.core.io.pictures, cvae_grounding.cli\n"
        "cvae_grounding.cli.main(['extract', '--help'])"
    )
    assert "--regions_from" in subprocess.check_output([sys.executable, "-c", code], text=True)


def test_a_resumed_run_does_changed_pictures_again(extract, photos, monkeypatch):
    write_pictures(photos, ["d.bmp", "e.bmp"])
    with monkeypatch.context() as patch:
        patch.setattr(StoreWriter, "add_classifier", lambda *_: sys.exit(9))
        extract(photos, status=9)
    (photos / "a.JPG").write_text("no longer a picture")
    was = (photos / "d.bmp").stat()
    (photos / "d.bmp").write_bytes((photos / "e.bmp").read_bytes())
    os.utime(photos / "d.bmp", ns=(was.st_atime_ns, was.st_mtime_ns))  # same size, same time
    said = extract(photos).err
    assert "2 finished samples have changed" in said
    assert "3 of 5 are done" in said
    extract(photos, output="unbroken.h5")
    resumed, unbroken = FeatureStore("features.h5"), FeatureStore("unbroken.h5")
    assert set(resumed.ids) == set(unbroken.ids) == {"b", "d", "e", "trip/c"}
    for name in unbroken.ids:
        assert_same(resumed.read(name), unbroken.read(name))
