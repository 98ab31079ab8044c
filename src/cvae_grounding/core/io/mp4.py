"""Writing a video that any browser plays."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

from PIL import Image

from cvae_grounding.core.io.extra import needing_extra

_BT709 = _LIMITED_RANGE = 1  # FFmpeg's numbers. Players guess at the colours of an untagged file.


def write_mp4(
    path: Path, pictures: Iterable[Image.Image], size: tuple[int, int], rate: Fraction
) -> None:
    """H.264 without sound, a picture at a time. Both sides of `size` must be even."""
    with needing_extra():
        import av
    # With its index at the front, a browser starts to play before it has the whole file.
    with av.open(f"file:{path}", "w", "mp4", options={"movflags": "+faststart"}) as container:
        stream = container.add_stream("h264", rate, {"preset": "veryfast"})
        stream.width, stream.height, stream.pix_fmt = *size, "yuv420p"
        context = stream.codec_context
        context.colorspace = context.color_primaries = context.color_trc = _BT709
        context.color_range = _LIMITED_RANGE
        for number, picture in enumerate(pictures):
            frame = av.VideoFrame.from_image(picture).reformat(
                format="yuv420p", dst_colorspace="ITU709", dst_color_range="MPEG"
            )
            frame.pts, frame.time_base = number, 1 / rate
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
