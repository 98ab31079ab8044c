import itertools
import threading
from pathlib import Path

import pytest
import torch

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.videos import Video
from cvae_grounding.features.extraction.decoding import segment_worker, spread
from cvae_grounding.features.store import FeatureStore
from tests.features.extraction.stores import assert_same_stores
from tests.media import write_pictures, write_video


def test_workers_run_side_by_side_and_the_order_is_kept():
    together, files = threading.Barrier(3, timeout=60), dict.fromkeys("abcdefghi")

    def work(task, stop):
        together.wait()
        return [(name, threading.get_ident()) for name in task]

    names, threads = zip(*spread(files, 1, [work] * 3), strict=True)
    assert (names, len(set(threads))) == (tuple(files), 3)


def test_an_interruption_ends_a_long_segment_and_leaves_the_cores_as_they_were(tmp_path):
    cores = torch.get_num_threads()

    def decode(video, name):
        return [0] if name == "short" else itertools.count()

    files = dict.fromkeys(["short", "endless"], write_video(tmp_path / "a.mp4"))
    outcomes = spread(files, 1, [segment_worker(decode, lambda _, frames: sum(frames))] * 2)
    assert next(outcomes) == ("short", 0)
    outcomes.close()
    assert torch.get_num_threads() == cores


@pytest.mark.parametrize("kind", ["photos", "videos"])
def test_two_cores_write_the_store_that_one_does(extract, kind):
    write_pictures(Path("photos"), [f"{n}.png" for n in range(7)])
    for name in "abc":
        write_video(Path("videos", f"{name}.mp4"), seconds=2)
    extract(kind, output="one.h5")
    torch.set_num_threads(2)
    try:
        extract(kind, output="two.h5")
    finally:
        torch.set_num_threads(1)
    assert_same_stores("one.h5", "two.h5")


def test_a_segment_that_breaks_half_way_costs_no_other(extract, tmp_path, monkeypatch):
    frames = Video.frames_in_shots

    def breaking(self, times):
        for time, frame in zip(times, frames(self, times), strict=True):
            if 1.5 < time < 2:
                raise InputError("a.mp4: damaged.")
            yield frame

    monkeypatch.setattr(Video, "frames_in_shots", breaking)
    (tmp_path / "s.csv").write_text("id,start,end\na,0,1\na,1,2\na,2,3\n")
    said = extract(write_video(tmp_path / "a.mp4"), "--segments=s.csv").err
    assert "Left out: a_segment_01, of a.mp4: damaged." in said
    store = FeatureStore("features.h5")
    assert {name: store.frame_count(name) for name in store.ids} == {
        "a_segment_00": 10,
        "a_segment_02": 10,
    }
