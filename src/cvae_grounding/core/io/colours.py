"""From a video's colours to sRGB. Read as they stand, HDR frames look grey and washed out."""

from functools import cache
from typing import Any

import numpy as np
from PIL import Image, ImageFilter

_PQ, _HLG = 16, 18  # FFmpeg's numbers for the two transfer functions of ITU-R BT.2100
_REFERENCE_WHITE = 203  # cd/m², at which ITU-R BT.2408 puts a white page
_KNEE = 0.6  # of that white; brighter light is squeezed into what remains
_TABLE_SIDE = 33
_LUMINANCE = np.array([0.2627, 0.6780, 0.0593])  # of BT.2020's primaries
_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
)


def to_srgb(frame: Any, transfer: int) -> Image.Image:
    """A decoded frame of a stream that has this transfer function."""
    image: Image.Image = frame.to_image()
    return image.filter(_tone_map(transfer)) if transfer in (_PQ, _HLG) else image


@cache
def _tone_map(transfer: int) -> ImageFilter.Color3DLUT:
    levels = np.linspace(0, 1, _TABLE_SIDE)
    signal = np.stack(np.meshgrid(levels, levels, levels, indexing="ij")[::-1], -1)  # red fastest
    light = _pq_light(signal) if transfer == _PQ else _hlg_light(signal)
    linear = (light / _REFERENCE_WHITE @ _TO_BT709.T).clip(0)
    # All three channels shrink by the brightest one's factor, which keeps the hue.
    peak = linear.max(-1, keepdims=True).clip(_KNEE)
    linear *= (_KNEE + (1 - _KNEE) * np.tanh((peak - _KNEE) / (1 - _KNEE))) / peak
    srgb = np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    return ImageFilter.Color3DLUT(_TABLE_SIDE, srgb.astype(np.float32))


def _pq_light(signal: np.ndarray) -> np.ndarray:
    """In cd/m², by BT.2100's table 4."""
    power = signal ** (1 / 78.84375)
    ratio = (power - 0.8359375).clip(0) / (18.8515625 - 18.6875 * power)
    return 10_000 * ratio ** (1 / 0.1593017578125)


def _hlg_light(signal: np.ndarray) -> np.ndarray:
    """In cd/m² on a display of 1,000, by BT.2100's table 5."""
    bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    scene = np.where(signal <= 0.5, signal**2 / 3, bright)
    return 1000 * (scene @ _LUMINANCE)[..., None] ** 0.2 * scene
