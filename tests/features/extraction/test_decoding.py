import threading

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.videos import Video
from cvae_grounding.features.extraction.decoding import each_segment
from cvae_grounding.features.store import FeatureStore
from tests.media import write_video


def test_the_next_segment_is_decoded_while_one_is_in_use_but_not_all(tmp_path):
    decoded = threading.Semaphore(0)

    def decode(video, name):
        for frame in video.frames([0, 1]):
            decoded.release()
            yield frame

    files = dict.fromkeys("abcdefgh", write_video(tmp_path / "a.mp4"))
    segments = each_segment(files, decode, 2, lambda name, frames: "features")
    assert next(segments) == ("a", "features")
    assert all(decoded.acquire(timeout=60) for _ in range(5))
    segments.close()
    assert not decoded.acquire(blocking=False)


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
