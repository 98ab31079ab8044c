"""The MP4s of `predict` and of a `Result`, and the choice of frames."""

import shutil
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import ImageColor

import cvae_grounding as cg
from benchmarks.commands import read_lines
from cvae_grounding.core.io.videos import Video
from cvae_grounding.outputs.plotting import movie
from cvae_grounding.outputs.plotting.style import colour
from tests.balls import LEAVING, RESTING, features_of, write_clip, write_store
from tests.media import draw_picture, write_video

OUT = Path("predictions")
PICTURE_HEIGHT = 480  # clips are drawn at twice their size
SUBTITLES = """WEBVTT

00:00.000 --> 00:01.000
A dog

00:03.000 --> 00:04.000
A <b>red</b> ball and a dog
"""


def coloured(path, time, rank=0):
    """Where the picture has that word's colour, and how many pixels of the caption do."""
    with Video(path) as video:
        (frame,) = video.frames([time])
    near = np.abs(np.asarray(frame, int) - ImageColor.getrgb(colour(rank))).sum(-1) < 60
    return near[:PICTURE_HEIGHT], near[PICTURE_HEIGHT:].sum()


def ground(folder, balls, **clip):
    path = write_clip(folder / "clip.mp4", balls, **clip)
    features = features_of(balls, count=5, clip=path)
    model = cg.untrained(write_store(folder / "features.h5", {"clip": features}))
    return model.ground(features, "a ball", path)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("leaving")
    ground(folder, [LEAVING]).save(path := folder / "new/boxes.MP4")
    return path


def test_a_box_moves_with_its_thing_between_the_frames_and_goes_with_it(saved):
    for time in (0.5, 0.7, 0.9, 1.1):  # the frames that were looked at are at 0.4 and 1.2 s
        box, caption = coloured(saved, time)
        left, top, right, bottom = 2 * LEAVING.box(time)
        columns = box[round((top + bottom) / 2) - 12 :].nonzero()[1]
        assert (columns.min(), columns.max()) == pytest.approx((left, right), abs=7)
        assert caption > 500
    box, caption = coloured(saved, 3)
    assert (box.sum(), caption > 500) == (0, True)


def test_a_box_is_not_carried_over_a_cut(tmp_path):
    ground(tmp_path, [RESTING], cut_at=2.95).save(saved := tmp_path / "boxes.mp4")
    assert [coloured(saved, time)[0].any() for time in (2.9, 3.05)] == [True, False]


def test_it_is_what_browsers_play(saved):
    with av.open(saved) as file:
        (stream,) = file.streams
        assert (stream.codec.name, stream.pix_fmt, stream.frames) == ("h264", "yuv420p", 60)
        assert stream.average_rate == 15
    assert saved.read_bytes().index(b"moov") < saved.read_bytes().index(b"mdat")


def test_what_cannot_be_saved(photos, tmp_path):
    with pytest.raises(cg.InputError, match="no video file"):
        cg.load(photos[0]).ground(draw_picture(), "a dog").save(tmp_path / "dog.mp4")
    with pytest.raises(cg.InputError, match="the video itself"):
        ground(tmp_path, [RESTING]).save(tmp_path / "clip.mp4")


@pytest.fixture
def talk(cli, photos):
    """Predicts on a subtitled video, with a model that was trained on pictures."""
    write_clip(Path("talk.mp4"), [RESTING])
    Path("talk.vtt").write_text(SUBTITLES)

    def run(*args, status=0):
        cli("predict", ".", "--ckpt_path", photos[0], "--captions=talk.vtt", *args, status=status)
        return read_lines(OUT / "predictions.jsonl")

    return run


def test_subtitles_share_one_video_and_each_shows_in_its_span(talk):
    first, second = talk("--fps=2")
    assert [point["seconds"] for point in second["words"][0]["track"]] == [3.25, 3.75]
    assert first["video"] == second["video"] == "overlays/talk.mp4"
    shown = [[coloured(OUT / first["video"], t, n)[1] > 200 for n in (0, 1)] for t in (0.5, 2, 3.5)]
    assert shown == [[True, False], [False, False], [True, True]]


def test_it_can_be_left_out(talk):
    assert "video" not in talk("--no_mp4")[0]
    assert not list(OUT.glob("overlays/*.mp4"))


def test_an_interruption_while_drawing_keeps_the_predictions(talk, monkeypatch):
    def interrupted(path, *_):
        path.write_text("half")
        raise KeyboardInterrupt

    monkeypatch.setattr(movie, "write_mp4", interrupted)
    assert ["video" in line for line in talk(status=130)] == [False, False]
    assert not [path for path in OUT.glob("overlays/*") if "mp4" in path.name]


def test_a_store_with_its_videos(cli, videos):
    Path("two").mkdir()
    for name in ("a.mp4", "b.mp4"):
        shutil.copy(videos[1] / "photos" / name, "two")
    cli("predict", videos[1] / "features.h5", "--ckpt_path", videos[0], "--pictures=two")
    assert sorted(path.name for path in OUT.glob("overlays/*.mp4")) == ["a.mp4", "b.mp4"]


@pytest.mark.parametrize("rotation", [0, 90])
def test_a_turned_video(cli, videos, rotation):
    write_video(Path("phone.mp4"), seconds=1, rotation=rotation)
    cli("predict", "phone.mp4", "--ckpt_path", videos[0])
    with av.open(OUT / "overlays/phone.mp4") as file:
        assert file.streams[0].width == (480 if rotation else 640)


def test_the_frames_a_second_can_be_chosen(cli, videos):
    model, path = cg.load(videos[0]), videos[1] / "photos/a.mp4"
    assert [model.caption(path, fps=fps).frames.max() + 1 for fps in (None, 0.5, 3)] == [10, 2, 12]
    store = videos[1] / "features.h5"
    with pytest.raises(cg.InputError, match="Leave `fps` out"):
        model.ground(model.open_store(store).read("a_segment_00"), "a dog", fps=2)
    for source, fps, cause in [(store, 2, "has its frames already"), (path, 0, "more than 0")]:
        assert cause in cli("predict", source, "--ckpt_path", videos[0], "--fps", fps, status=2).err


@pytest.mark.parametrize(("fps", "frames"), [(None, 80), (0.25, 10)])
def test_a_long_video_gets_two_frames_a_second(videos, tmp_path, fps, frames):
    long = write_video(tmp_path / "long.mp4", seconds=40, rate=1)
    assert cg.load(videos[0]).ground(long, "a dog", fps=fps).frames.max() + 1 == frames
