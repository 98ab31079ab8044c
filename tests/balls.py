"""Clips of balls that roll in straight lines, with the features of a made-up detector."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

import cvae_grounding as cg
from cvae_grounding.core.io.mp4 import write_mp4
from cvae_grounding.core.io.videos import Video, middles
from cvae_grounding.core.timing import Timing
from cvae_grounding.metrics.boxes import iou

SIZE, SECONDS, RATE, RADIUS = (320, 240), 4, 15, 22
GROUND = (235, 235, 228)
JUNK = [(0, 0, 319, 239), (0, 200, 319, 239), (270, 0, 319, 239), (140, 0, 190, 40)]


class Ball(NamedTuple):
    """Its centre at the clip's start and end."""

    start: tuple[float, float]
    end: tuple[float, float]

    def box(self, seconds):
        centre = np.add(self.start, np.subtract(self.end, self.start) * seconds / SECONDS)
        return np.r_[centre - RADIUS, centre + RADIUS]


CROSSING = Ball((40, 115), (280, 115)), Ball((280, 125), (40, 125))
LEAVING, RESTING = Ball((120, 160), (540, 160)), Ball((60, 50), (60, 50))


def write_clip(path, balls, cut_at=SECONDS):
    """At `cut_at` seconds, the ground turns dark."""

    def frames():
        for time in middles((0, SECONDS), SECONDS * RATE):
            frame = Image.new("RGB", SIZE, GROUND if time < cut_at else (70, 70, 70))
            for ball in balls:
                ImageDraw.Draw(frame).ellipse(ball.box(time).tolist(), "red", "black", 2)
            yield frame

    write_mp4(path, frames(), SIZE, Fraction(RATE))
    return path


def features_of(balls, count=10, seed=0, clip=None):
    """A region's one feature is its logit for "ball". Balls that overlap much share a box."""
    rng, times, rows = np.random.default_rng(seed), middles((0, SECONDS), count), []
    for frame, time in enumerate(times):
        boxes = [box for box in (ball.box(time) for ball in balls) if box[0] + RADIUS < SIZE[0]]
        if len(boxes) == 2 and iou(*boxes) > 0.4:
            boxes = [np.r_[np.minimum(*boxes)[:2], np.maximum(*boxes)[2:]]]
        found = [(box + rng.normal(0, 0.7, 4), rng.normal(-1, 0.3)) for box in boxes]
        found += [(box, rng.normal(-8, 0.5)) for box in JUNK]
        rows += [(frame, *found[n]) for n in rng.permutation(len(found))]
    frames, boxes, logits = map(np.array, zip(*rows, strict=True))
    shots = (0,) * count
    if clip is not None:
        with Video(clip) as video:
            shots = tuple(frame.shot for frame in video.frames_in_shots(times))
    timing = Timing(tuple(times), shots, RATE)
    return cg.Features(
        SIZE, boxes, logits[:, None], frames=frames, frame_count=count, timing=timing
    )


def write_store(path, samples):
    with cg.StoreWriter(path, "owlvit, made up", "float32") as store:
        for name, features in samples.items():
            store.add(name, features)
        store.add_classifier(cg.Classifier(("ball",), np.ones((1, 1)), np.zeros(1)))
    return path


def followed(track, balls):
    """Which of the balls the track is on all along."""
    return [
        index
        for index, ball in enumerate(balls)
        if all(iou(np.array(point.box), ball.box(point.seconds)) > 0.4 for point in track)
    ]
