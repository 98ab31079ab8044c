from contextlib import chdir

import pytest

from cvae_grounding.cli import main
from tests.media import DETECTOR_SIZE, write_pictures, write_video

BRIEFLY = ("--trainer.max_epochs=1", "--trainer.accelerator=cpu", "--data.min_count=1")


def run(folder, *args):
    with chdir(folder):
        assert main(list(map(str, args))) == 0


def train_demo(folder, *args):
    run(
        folder, "fit", "--config=demo.yaml", *args, "--data.root=data", "--data.scenes=32", *BRIEFLY
    )
    return folder / "runs/demo-001/checkpoints/last.ckpt", folder / "data"


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """A barely trained checkpoint, which records no extractor, and its data."""
    return train_demo(tmp_path_factory.mktemp("demo"))


@pytest.fixture(scope="session")
def video_demo(tmp_path_factory):
    return train_demo(tmp_path_factory.mktemp("video-demo"), "--config=demo-video.yaml")


@pytest.fixture(scope="session")
def train_on_files(detector):
    def train(folder):
        rows = "".join(f"{name},A dog chases a ball\n" for name in "abcd")
        (folder / "captions.csv").write_text(f"id,caption\n{rows}")
        tiny = ("--detector", detector, "--size", DETECTOR_SIZE, "--regions", 4, "--device=cpu")
        run(folder, "extract", "photos", "--captions=captions.csv", "--output=features.h5", *tiny)
        (folder / "own.yaml").write_text(
            "model: {architecture: {width: 8, embedding: 8, attention: 8, box_embedding: 4}}\n"
            "data: {class_path: cvae_grounding.CaptionsDataModule, init_args: {root: .}}\n"
        )
        run(folder, "fit", "--config=own.yaml", *BRIEFLY)
        return folder / "runs/own-001/checkpoints/last.ckpt", folder

    return train


@pytest.fixture(scope="session")
def photos(train_on_files, tmp_path_factory):
    """A checkpoint that records a tiny extractor, and its data."""
    folder = tmp_path_factory.mktemp("photos")
    write_pictures(folder / "photos", [f"{name}.png" for name in "abcd"])
    return train_on_files(folder)


@pytest.fixture(scope="session")
def videos(train_on_files, tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    for name in "abcd":
        write_video(folder / "photos" / f"{name}.mp4")
    return train_on_files(folder)
