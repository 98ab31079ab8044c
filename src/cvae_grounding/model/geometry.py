"""A box's size, place and shape as features. Boxes are (..., 4) fractions of the picture."""

import torch
from torch import Tensor

GEOMETRY_WIDTH = 14

# Means and standard deviations, roughly those of OWL-ViT's boxes in Flickr photos.
_LOG_AREA = (-3.4, 1.7)
_CENTRE = (0.0, 0.23)  # measured from the middle of the picture
_CENTRE_DISTANCE = (0.19, 0.13)  # its absolute value
_SIDE = (0.27, 0.25)

# Floors that keep the logarithms of a degenerate box finite.
_LEAST_SIDE_IN_AREA = 0.005
_LEAST_SIDE = 0.01
_LEAST_AREA = 1e-8

_NEAR_EDGE = 0.02  # a box this close to an edge of the picture touches it


def log_area(boxes: Tensor) -> Tensor:
    return (boxes[..., 2:] - boxes[..., :2]).clamp_min(_LEAST_SIDE_IN_AREA).prod(-1).log()


def geometry(boxes: Tensor) -> Tensor:
    """(..., GEOMETRY_WIDTH) features, each of about unit scale."""
    top_left, bottom_right = boxes[..., :2], boxes[..., 2:]
    area = _standardise(log_area(boxes)[..., None], _LOG_AREA)
    centre = (top_left + bottom_right) / 2 - 0.5
    place = _standardise(centre, _CENTRE)
    sides = (bottom_right - top_left).clamp_min(_LEAST_SIDE)
    features = [
        area,
        place,
        _standardise(centre.abs(), _CENTRE_DISTANCE),
        _standardise(sides, _SIDE),
        area**2 / 2,  # with the squares, a linear prior can peak at a middling size ...
        place[..., 1:] ** 2 / 2,  # ... or height in the picture
        (sides[..., :1] / sides[..., 1:]).log(),  # the aspect ratio
        top_left < _NEAR_EDGE,
        bottom_right > 1 - _NEAR_EDGE,
    ]
    return torch.cat(features, -1)


def overlaps(a: Tensor, b: Tensor) -> Tensor:
    """For (..., I, 4) and (..., J, 4) boxes: (..., I, J, 3) IoU, a's share in b, and b's in a."""
    a, b = a[..., :, None, :], b[..., None, :, :]
    sides = a[..., 2:].minimum(b[..., 2:]) - a[..., :2].maximum(b[..., :2])
    shared, of_a, of_b = (
        _area(sides),
        _area(a[..., 2:] - a[..., :2]),
        _area(b[..., 2:] - b[..., :2]),
    )
    wholes = torch.broadcast_tensors(of_a + of_b - shared, of_a, of_b)
    return shared[..., None] / torch.stack(wholes, -1).clamp_min(_LEAST_AREA)


def _area(sides: Tensor) -> Tensor:
    return sides[..., 0].relu() * sides[..., 1].relu()


def _standardise(values: Tensor, moments: tuple[float, float]) -> Tensor:
    mean, deviation = moments
    return (values - mean) / deviation
