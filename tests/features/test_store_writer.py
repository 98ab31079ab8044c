import multiprocessing
import os
import resource
import signal
from dataclasses import replace
from itertools import count

import numpy as np
import pytest

from cvae_grounding.core.errors import InputError
from cvae_grounding.features import store_writer
from cvae_grounding.features.journal import JournaledFile
from cvae_grounding.features.sample import Classifier, Features
from cvae_grounding.features.store import FeatureStore
from cvae_grounding.features.store_writer import StoreWriter

SAMPLES = 7


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(store_writer, "_COMMIT_EVERY", 2)
    return tmp_path / "features.h5"


def segment(number, regions=None, width=64):
    rng = np.random.default_rng(number)
    regions = regions or int(rng.integers(1, 40))
    return Features(
        size=(30 + number, 20),
        boxes=rng.random((regions, 4), np.float32),
        regions=rng.random((regions, width)).astype(np.float16),
        scores=rng.random(regions, np.float32),
        global_feature=rng.random(5).astype(np.float16),
        grid=rng.random((number % 3, 2)).astype(np.float16),
        frames=np.arange(regions) // 4,
        frame_count=regions // 4 + 2,
        position=rng.random(4, np.float32),
    )


def run(path, stop_at=None, **options):
    """Write or continue the store, and return how many samples were there already."""
    with StoreWriter(path, "made up", **options) as writer:
        found = len(writer.ids)
        for number in range(found, SAMPLES):
            if number == stop_at:
                raise KeyboardInterrupt
            writer.add(str(number), segment(number))
    return found


def assert_complete(path):
    store = FeatureStore(path)
    assert list(store.ids) == [str(number) for number in range(SAMPLES)]
    for number in range(SAMPLES):
        np.testing.assert_equal(vars(store.read(str(number))), vars(segment(number)))
    assert list(path.parent.iterdir()) == [path]


def in_a_child(function):
    process = multiprocessing.get_context("fork").Process(target=function)
    process.start()
    process.join()
    return process.exitcode


def signal_at_write(patch, wanted, number):
    """Send this process a signal as HDF5 makes its `wanted`th write."""
    write, calls = JournaledFile.write, count()

    def interrupted(file, data):
        if next(calls) == wanted:
            os.kill(os.getpid(), number)
        return write(file, data)

    patch.setattr(JournaledFile, "write", interrupted)
    return calls


@pytest.fixture
def writes(path, monkeypatch):
    """How many writes a whole run makes."""
    with monkeypatch.context() as patch:
        calls = signal_at_write(patch, None, 0)
        run(path)
    path.unlink()
    return next(calls)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_what_is_written_is_read_back(path, dtype):
    run(path, dtype=dtype, extractor="{}")
    assert_complete(path)
    store = FeatureStore(path)
    assert store.read("0").regions.dtype == dtype
    assert (store.layout.provenance, store.layout.extractor) == ("made up", "{}")


@pytest.mark.parametrize("fc7", [None, (np.ones((64, 64)), np.arange(64.0))])
def test_the_last_classifier_is_kept_whole(path, fc7):
    classifier = Classifier(("dog,puppy", "café"), np.eye(2, 64), np.array([1.0, 2]), fc7)
    with StoreWriter(path, "") as writer:
        writer.add_classifier(Classifier(("cat",), np.eye(1, 64), np.zeros(1)))
        writer.add("a", segment(0))
        writer.add_classifier(classifier)
    np.testing.assert_equal(vars(FeatureStore(path).classifier()), vars(classifier))


def test_padding_takes_little_space(path):
    lengths = [400, 5280, *[100] * 10]
    with StoreWriter(path, "") as writer:
        for number, regions in enumerate(lengths):
            writer.add(str(number), segment(number, regions, width=1024))
    assert path.stat().st_size < 1.1 * sum(lengths) * 1024 * 2


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("0", {}, "occurs twice"),
        ("1", {"scores": None}, "`scores` is absent"),
        ("1", {"regions": np.ones((3, 5))}, r"`regions` is \(5,\)"),
        ("1", {"boxes": np.ones((2, 4))}, r"3 regions, but boxes of shape \(2, 4\)"),
        ("1", {"regions": np.full((3, 64), 1e6)}, "use float32"),
    ],
)
def test_a_bad_sample_is_refused_and_leaves_no_trace(path, name, changes, message):
    with StoreWriter(path, "") as writer:
        writer.add("0", segment(0))
        with pytest.raises(InputError, match=message):
            writer.add(name, replace(segment(1, regions=3), **changes))
        for number in range(1, SAMPLES):
            writer.add(str(number), segment(number))
    assert_complete(path)


def test_no_samples_make_no_file(path):
    with pytest.raises(InputError, match="no sample"), StoreWriter(path, ""):
        pass
    assert not any(path.parent.iterdir())


@pytest.mark.parametrize(
    ("options", "kept"), [({}, 3), ({"job": "b"}, 0), ({"dtype": "float32"}, 0)]
)
def test_only_the_same_job_is_continued_and_an_earlier_store_stays_meanwhile(path, options, kept):
    path.write_text("earlier")
    with pytest.raises(KeyboardInterrupt):
        run(path, stop_at=3)
    assert path.read_text() == "earlier"
    assert run(path, **options) == kept
    assert_complete(path)


def test_a_partial_file_that_is_no_store_is_kept(path):
    (partial := path.with_name("features.h5.partial")).write_text("half a download")
    with pytest.raises(InputError, match="in the way"):
        run(path)
    assert partial.read_text() == "half a download"


def test_a_second_writer_is_turned_away(path):
    with StoreWriter(path, "") as writer:
        for number in range(SAMPLES):
            writer.add(str(number), segment(number))
        with pytest.raises(InputError, match="another process"):
            run(path)
    assert_complete(path)


def test_a_kill_at_any_write_loses_only_what_came_after_the_last_commit(path, writes, monkeypatch):
    kept = []
    for wanted in [*range(0, writes, writes // 11), writes - 1]:
        with monkeypatch.context() as patch:
            signal_at_write(patch, wanted, signal.SIGKILL)
            assert in_a_child(lambda: run(path)) == -signal.SIGKILL
        assert not path.exists()
        kept.append(run(path))
        assert_complete(path)
        path.unlink()
    assert kept == sorted(kept)
    assert set(kept) == {0, 2, 4, 6}


def test_ctrl_c_inside_a_write_stops_cleanly(path, writes, monkeypatch, request):
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    for wanted in range(0, writes - 1, writes // 7):
        with monkeypatch.context() as patch:
            signal_at_write(patch, wanted, signal.SIGINT)
            with pytest.raises(KeyboardInterrupt):
                run(path)
        run(path)
        assert_complete(path)
        path.unlink()


def test_a_full_disk_is_reported_and_the_work_is_kept(path):
    run(path)
    size, kept = path.stat().st_size, []
    for limit in (0, size * 4 // 5, size - 1):

        def cramped(limit=limit):
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
            with pytest.raises(InputError, match=r"partial: could not be written.*disk space"):
                run(path)

        path.unlink()
        assert in_a_child(cramped) == 0
        assert not path.exists()
        kept.append(run(path))
        assert_complete(path)
    assert kept[0] == 0 < kept[1] <= kept[2]


@pytest.mark.parametrize("seed", range(3))
def test_int8_rounds_each_region_by_its_own_size(path, seed):
    rng = np.random.default_rng(seed)
    regions = rng.normal(size=(6, 40)) * np.array([[0], [1e-4], [0.1], [1], [300], [1e6]])
    looks = {"appearance": rng.normal(size=(2, 9)), "global_appearance": np.ones(9)}
    with StoreWriter(path, "made up", "int8") as writer:
        writer.add("a", Features((9, 9), np.ones((6, 4)), regions, **looks))
    found = FeatureStore(path).read("a")
    for read, written in ((found.regions, regions), (found.appearance, looks["appearance"])):
        half_a_step = np.abs(written).max(1, keepdims=True) / 254
        assert (np.abs(read - written) <= 1.001 * half_a_step).all()
