"""The colours of the videos that we read and write."""

from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from cvae_grounding.core.io.mp4 import write_mp4
from cvae_grounding.core.io.videos import Video

TO_BT2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]])
LUMINANCE = np.array([0.2627, 0.678, 0.0593])


def pq(light):
    power = (light / 10_000) ** 0.1593017578125
    return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375


def hlg(light):
    scene = light / 1000 * (light @ LUMINANCE / 1000) ** (-0.2 / 1.2)
    bright = 0.17883277 * np.log((12 * scene - 0.28466892).clip(1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), bright)


def write_hdr(path, colour, transfer, encode):
    """A 10-bit video of one sRGB colour, with white at 203 cd/m²."""
    signal = encode(203 * TO_BT2020 @ ((np.array(colour) / 255 + 0.055) / 1.055) ** 2.4)
    luma = signal @ LUMINANCE
    values = 64 + 876 * luma, *(512 + 896 * (signal[[2, 0]] - luma) / [1.8814, 1.4746])
    with av.open(path, "w") as file:
        stream = file.add_stream("ffv1", 5)
        stream.width, stream.height, stream.pix_fmt = 64, 48, "yuv420p10le"
        context = stream.codec_context
        context.color_trc, context.colorspace, context.color_primaries = transfer, 9, 9
        context.color_range = 1
        frame = av.VideoFrame(64, 48, "yuv420p10le")
        for plane, value in zip(frame.planes, values, strict=True):
            plane.update(np.full(plane.buffer_size // 2, round(value), np.uint16).tobytes())
        file.mux([*stream.encode(frame), *stream.encode()])
    return path


def first_pixel(path):
    with Video(path) as video:
        return next(video.frames([0])).getpixel((8, 8))


@pytest.mark.parametrize("colour", [(190, 70, 60), (60, 140, 80), (120, 120, 120)])
@pytest.mark.parametrize(("transfer", "encode"), [(16, pq), (18, hlg)])
def test_hdr_gets_the_colours_that_it_was_made_from(tmp_path, colour, transfer, encode):
    path = write_hdr(tmp_path / "hdr.mkv", colour, transfer, encode)
    assert first_pixel(path) == pytest.approx(colour, abs=10)


def test_an_mp4_says_what_its_colours_mean(tmp_path):
    pictures = [Image.new("RGB", (64, 48), (20, 200, 40))] * 3
    write_mp4(path := tmp_path / "a.mp4", pictures, (64, 48), Fraction(5))
    with av.open(path) as file:
        codec = file.streams[0].codec_context
        assert {codec.colorspace, codec.color_primaries, codec.color_trc, codec.color_range} == {1}
        luma = next(file.decode()).to_ndarray()[8, 8]
    assert luma == pytest.approx(16 + 219 * (0.2126 * 20 + 0.7152 * 200 + 0.0722 * 40) / 255, abs=2)
    assert first_pixel(path) == pytest.approx((20, 200, 40), abs=4)
