"""Pictures given as arrays and tensors."""

import numpy as np
import pytest
import torch

from cvae_grounding import InputError
from cvae_grounding.core.io.media import resolve

RGB = np.random.default_rng(0).integers(256, size=(5, 7, 3), dtype=np.uint8)
GREY = RGB[:, :, [0, 0, 0]]
TENSOR = torch.from_numpy(RGB).permute(2, 0, 1)


@pytest.mark.parametrize(
    ("pixels", "wanted"),
    [
        (RGB, RGB),
        (RGB[:, ::-1], RGB[:, ::-1]),
        (RGB / 255, RGB),
        (RGB.astype(np.int64), RGB),
        (RGB.transpose(2, 0, 1), RGB),
        (RGB[:, :, 0], GREY),
        (np.dstack([RGB, np.zeros((5, 7), np.uint8)]), np.full_like(RGB, 255)),
        (RGB[:3], RGB[:3]),  # either order fits, and arrays have their channels last
        (TENSOR[:, :, :3], RGB[:, :3]),  # as tensors have theirs first
        (TENSOR[:1], GREY),
        (torch.from_numpy(RGB), RGB),
        ((TENSOR / 255).requires_grad_(), RGB),
        (np.array([[-0.02, 1.03]]), np.array([[[0] * 3, [255] * 3]])),
    ],
)
def test_every_usual_form_gives_the_same_pixels(pixels, wanted):
    np.testing.assert_array_equal(resolve(pixels), wanted)


@pytest.mark.parametrize(
    ("pixels", "message"),
    [
        (TENSOR[None], "several pictures as a list"),
        (np.zeros((5, 7, 2)), r"shape \(5, 7, 2\)"),
        (np.zeros((0, 7, 3)), r"shape \(0, 7, 3\)"),
        ((TENSOR / 255 - 0.45) / 0.22, "without normalising"),
        (RGB.astype(np.float32), "floats from 0 to 1"),
        (RGB.astype(np.uint16) * 257, "integers from 0 to 255"),
        (RGB * np.nan, "from nan"),
        (RGB.astype(str), "Give numbers"),
    ],
)
def test_pixels_that_could_be_misread_are_refused(pixels, message):
    with pytest.raises(InputError, match=message):
        resolve(pixels)


def test_a_picture_does_not_change_with_its_array():
    frame = RGB[:, :, 0].copy()
    picture = resolve(frame)
    frame[:] = 0
    np.testing.assert_array_equal(picture, GREY)
