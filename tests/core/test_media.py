import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.folders import find_files
from cvae_grounding.core.io.pictures import PICTURE_SUFFIXES, open_picture
from cvae_grounding.core.io.videos import Video, frame_times
from tests.media import draw_picture, frame_number, write_pictures, write_video


def test_exif_rotation_is_undone(tmp_path):
    upright, exif = draw_picture(), Image.Exif()
    exif[0x0112] = 6
    upright.rotate(90, expand=True).save(tmp_path / "a.png", exif=exif)
    assert np.array_equal(open_picture(tmp_path / "a.png"), upright)


@pytest.mark.parametrize(
    ("name", "mode", "colour", "expected"),
    [
        ("a.JPG", "L", 100, (100, 100, 100)),
        ("a.jpg", "CMYK", (255, 0, 255, 0), (0, 255, 0)),
        ("a.png", "RGBA", (255, 0, 0, 128), (255, 127, 127)),
        ("a.png", "LA", (0, 0), (255, 255, 255)),
        ("a.png", "I;16", 100 * 257, (100, 100, 100)),
        ("a.tif", "F", 0.2, (51, 51, 51)),
        ("a.bmp", "1", 1, (255, 255, 255)),
        ("a.gif", "RGB", (0, 0, 200), (0, 0, 200)),
    ],
)
def test_every_mode_becomes_rgb(tmp_path, name, mode, colour, expected):
    Image.new(mode, (8, 8), colour).save(tmp_path / name)
    assert open_picture(tmp_path / name).getpixel((4, 4)) == pytest.approx(expected, abs=2)


@pytest.mark.parametrize("side", [13_000, 60_000])
def test_a_huge_picture_is_refused_by_its_header(tmp_path, side):
    path = tmp_path / "a.png"
    draw_picture().save(path)
    data = bytearray(path.read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    path.write_bytes(data)
    with pytest.raises(InputError, match="limit is 150,000,000"):
        open_picture(path)


def test_ids_are_paths_without_extensions(tmp_path):
    names = ["a.JPG", "b.jpg", "b.png", "trip/c.2024.png", ".hidden/d.png", "._a.jpg"]
    write_pictures(tmp_path, names)
    (tmp_path / "trip" / "loop").symlink_to(tmp_path)
    assert list(find_files(tmp_path, PICTURE_SUFFIXES)) == ["a", "b.jpg", "b.png", "trip/c.2024"]
    assert find_files(tmp_path / "a.JPG", PICTURE_SUFFIXES) == {"a": tmp_path / "a.JPG"}


def test_frame_rules():
    assert frame_times((2, 4), 99, "activitynet", fps=2) == [2.25, 2.75, 3.25, 3.75]
    assert frame_times((10, 30), 99, "activitynet") == [11, 13, 15, 17, 19, 21, 23, 25, 27, 29]
    assert frame_times((30, 34), 99, "youcook2") == [30.5, 31.5, 32.5, 33.5]
    assert frame_times((1, 1.25), 99, "youcook2") == [1.125]
    assert [len(frame_times((0, end), 99, "auto")) for end in (1, 5, 60)] == [10, 10, 120]
    assert frame_times((97, 103), 99, "auto", fps=1) == [97.5, 98.5]
    assert frame_times((97, 103), 98.8, "youcook2") == [97.5, 98.5]


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp4", "libx264"), ("a.avi", "mpeg4"), ("a.mkv", "mpeg4"), ("a.mts", "mpeg2video")],
)
def test_the_frame_on_show_is_found_by_seeking(tmp_path, name, codec):
    with Video(write_video(tmp_path / name, seconds=20, rate=25, codec=codec)) as video:
        assert video.duration == pytest.approx(20, abs=0.1)
        for times in ([0, 0.01, 0.5, 9.02, 9.5, 17.3, 25], [12.5], [0.1, 19.9], [20]):
            expected = [min(int(time * 25), 499) for time in times]
            assert list(map(frame_number, video.frames(times))) == expected


def test_an_mpeg_streams_length_is_measured(tmp_path):
    with Video(write_video(tmp_path / "a.mpg", seconds=2, rate=25, codec="mpeg1video")) as video:
        assert video.duration == pytest.approx(2, abs=0.1)
        assert list(map(frame_number, video.frames([0.1, 1.1]))) == [2, 27]


def test_a_phone_video_is_turned_upright(tmp_path):
    with Video(write_video(tmp_path / "a.mp4", rotation=-90)) as video:
        (frame,) = video.frames([2.3])
    assert frame.size == (48, 64)
    assert frame_number(frame.rotate(90, expand=True)) == 11


def test_a_truncated_video_is_not_padded_with_its_last_frame(tmp_path):
    path = write_video(tmp_path / "a.mkv", seconds=40)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 3])
    with Video(path) as video, pytest.raises(InputError, match="cannot be read as a video"):
        list(video.frames([1, 39]))
