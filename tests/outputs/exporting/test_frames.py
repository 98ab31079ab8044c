"""Which frames of a video are written, and with which labels."""

from fractions import Fraction
from pathlib import Path

import av
import pytest
from PIL import Image

from cvae_grounding.core.io.mp4 import write_mp4
from cvae_grounding.core.io.videos import Video
from tests.media import frame_number, write_video
from tests.outputs.exporting.lines import coco, line, word


def segment(phrase, index, times, lefts):
    track = [
        {"frame": frame, "seconds": time, "box": [left, 0, left + 9, 9], "confidence": 0.9}
        for frame, (time, left) in enumerate(zip(times, lefts, strict=True))
    ]
    own = word(phrase, track=track) | track[0]
    return line(own, name=f"v_segment_{index:02d}", source="v.mp4", size=[64, 48])


def test_a_frame_has_the_boxes_of_every_caption_on_show(predictions):
    write_mp4(Path("v.mp4"), [Image.new("RGB", (64, 48))] * 60, (64, 48), Fraction(10))
    ball = segment("a ball", 0, [0.5, 1.5, 2.5], [0, 10, 20])
    box = segment("a box", 1, [1.8, 2.8, 3.8], [50, 40, 30])
    file = coco(predictions(ball, box, segment("a dog", 2, [5.25, 5.75], [0, 0])))
    names = {category["id"]: category["name"] for category in file["categories"]}
    found = {
        image["seconds"]: {
            names[own["category_id"]]: own["bbox"][0]
            for own in file["annotations"]
            if own["image_id"] == image["id"]
        }
        for image in file["images"]
    }
    assert found == {
        0.5: {"ball": 0},
        1.5: {"ball": 10, "box": 50},
        1.8: {"ball": 13, "box": 50},
        2.5: {"ball": 20, "box": 43},
        2.8: {"ball": 20, "box": 40},
        3.8: {"box": 30},
        5.25: {"dog": 0},
        5.75: {"dog": 0},
    }


def test_a_frame_that_was_looked_at_twice_is_written_once(predictions):
    write_video(Path("v.mp4"), seconds=2, rate=1)
    images = coco(predictions(segment("a dog", 0, [0.25, 0.75, 1.25, 1.75], [0] * 4)))["images"]
    assert [frame_number(Image.open(own["file_name"])) for own in images] == [0, 1]


def test_at_29_97_frames_a_second_the_frames_are_those_that_the_detector_saw(
    cli, detector, monkeypatch
):
    write_video(Path("v.mp4"), seconds=1.001, rate=Fraction(30000, 1001))
    seen, frames_in_shots = [], Video.frames_in_shots

    def watching(video, times):
        for frame in frames_in_shots(video, times):
            seen.append(frame_number(frame.image))
            yield frame

    flags = "--untrained", "--detector", detector, "--caption=a dog", "--fps=1", "--no_mp4"
    with monkeypatch.context() as patch:
        patch.setattr(Video, "frames_in_shots", watching)
        cli("predict", "v.mp4", *flags)
    (image,) = coco("predictions")["images"]
    assert set(seen) == {frame_number(Image.open(image["file_name"]))} == {15}
    assert image["timestamp"] == pytest.approx(0.5005)


def test_a_video_without_keyframes_is_decoded_once(predictions, monkeypatch):
    with av.open("v.mp4", "w") as file:
        stream = file.add_stream("h264", 1, {"g": "100000", "sc_threshold": "0"})
        stream.width, stream.height = 64, 48
        for _ in range(400):
            file.mux(stream.encode(av.VideoFrame.from_image(Image.new("RGB", (64, 48)))))
        file.mux(stream.encode())
    decode, decoded = Video._decode, []
    monkeypatch.setattr(Video, "_decode", lambda v: (decoded.append(1) or f for f in decode(v)))
    times = [10 * n + 5.5 for n in range(40)]
    assert len(coco(predictions(segment("a dog", 0, times, [0] * 40)))["images"]) == 40
    assert len(decoded) < 1.1 * 400


def test_a_caption_in_which_nothing_was_found_does_not_make_its_video_a_picture(predictions):
    write_video(Path("v.mp4"))
    silent = line(name="v_segment_01", source="v.mp4", size=[64, 48])
    images = coco(predictions(segment("a dog", 0, [0.5], [0]), silent))["images"]
    assert [image["file_name"] for image in images] == ["coco-frames/v_00000400.jpg"]
