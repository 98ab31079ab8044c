"""Pictures and videos appear as a viewer or FFmpeg shows them."""

import os
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from cvae_grounding import Extractor, FeatureStore
from cvae_grounding.core.io.pictures import open_picture, squash
from cvae_grounding.core.io.videos import Video, middles
from tests.media import draw_picture, frame_number


def sizes():
    store = FeatureStore("features.h5")
    return {name: store.read(name).size for name in store.ids}


def hue(image, x, y):
    """Which of red, green and blue are bright, at these fractions of the picture."""
    pixel = image.getpixel((int(x * image.width), int(y * image.height)))
    return "".join(name for name, value in zip("rgb", pixel, strict=True) if value > 110)


@pytest.mark.parametrize(
    ("folder", "name", "size", "count"),
    [
        ("exif-tag-of-wrong-type", "sideways", (64, 96), 3),
        ("jpeg-without-end-marker", "saved", (96, 64), 2),
        ("png-with-large-profile", "poster", (96, 64), 2),
        ("video-named-ts", "dashcam_segment_00", (64, 48), 2),
        ("video-with-wide-pixels", "wide_segment_00", (96, 48), 1),
    ],
)
def test_no_file_is_left_out(case, extract, folder, name, size, count):
    (source,) = case(folder).iterdir()
    assert "Left out" not in extract(source).out
    assert (sizes()[name], len(sizes())) == (size, count)


def test_a_jpeg_cut_in_half_is_left_out(case, extract):
    path = case("jpeg-without-end-marker") / "photos" / "saved.jpg"
    data = path.read_bytes()
    path.write_bytes(data[: (data.rindex(b"\xff\xda") + len(data)) // 2])  # half of its pixels
    assert "saved.jpg" in extract("photos").err
    assert list(sizes()) == ["p0"]


@pytest.mark.parametrize(
    ("folder", "name"),
    [
        ("avi-with-b-frames", "count.avi"),
        ("mkv-sound-outlasts-picture", "short.mkv"),
        ("mkv-sound-outlasts-picture", "long.mkv"),
    ],
)
def test_frames_are_those_of_the_same_stream_in_mp4(case, folder, name):
    with Video(case(folder) / "videos" / name) as video:
        frames = video.frames(middles((video.start, video.duration), 10))
        assert list(map(frame_number, frames)) == list(range(2, 40, 4))


def test_a_mirrored_video(case):
    with Video(case("video-mirrored-by-its-matrix") / "videos" / "mirror.mp4") as video:
        (frame,) = video.frames([0])
    corners = [hue(frame, x, y) for y in (0.1, 0.9) for x in (0.1, 0.9)]
    assert corners == ["b", "rg", "g", "g"]


def test_heic_is_turned_once():
    """Its pixels are 96 × 64 and blue, with a yellow square at the top left."""
    picture = open_picture(Path(__file__).with_name("sideways.heic"))
    assert picture.size == (64, 96)
    assert [hue(picture, x, 0.1) for x in (0.1, 0.9)] == ["b", "rg"]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_squashing_a_file_is_squashing_what_a_viewer_shows(tmp_path, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    draw_picture().save(tmp_path / "a.png", exif=exif)
    with Image.open(tmp_path / "a.png") as file:
        expected = squash(ImageOps.exif_transpose(file), [(40, 24)])
    found = squash(tmp_path / "a.png", [(40, 24)])
    assert found.size == expected.size
    assert np.abs(found.pixels[40, 24].astype(int) - expected.pixels[40, 24]).mean() < 0.5


def test_what_is_passed_over_is_listed(case, extract, monkeypatch):
    photos = case("jpeg-without-end-marker") / "photos"
    for name in ("raw.CR2", "clip.mp4", ".secret.jpg", "captions.csv"):
        (photos / name).write_text("id,caption\np0,A dog\n")
    (photos / "locked").mkdir()
    scandir = os.scandir

    def locked(path):  # permissions would not stop a test that runs as root
        if Path(path).name == "locked":
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", locked)
    said = extract("photos", "--captions", "photos/captions.csv").err
    assert "passed over 2 files of another kind: clip.mp4, raw.CR2\n" in said
    assert "passed over 1 hidden file: .secret.jpg" in said
    assert "passed over 1 folder: locked (Permission denied)" in said


def test_a_large_photo_gets_the_features_of_the_same_photo_in_memory(extract):
    photo = Image.linear_gradient("L").resize((4400, 3000)).convert("RGB")
    photo.save("large.bmp")
    extract("large.bmp")
    store = FeatureStore("features.h5")
    (expected,) = Extractor.from_json(store.layout.extractor, "cpu").pictures([photo])
    assert store.read("large").size == (4400, 3000)
    np.testing.assert_allclose(store.read("large").boxes, expected.boxes)
