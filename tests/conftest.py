import os
from contextlib import chdir
from pathlib import Path

import huggingface_hub.constants
import pytest
import torch
from hypothesis import HealthCheck, settings

from cvae_grounding.cli import main
from tests.datasets import write_flickr30k_store
from tests.media import (
    DETECTOR_SIZE,
    write_appearance_model,
    write_cnn,
    write_detector,
    write_language_model,
    write_tokenizer,
)
from tests.training.runs import write_config
from tests.yard import Yard

# The tests run side by side, and their tensors are tiny.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)

# Property tests draw the same examples on every run, and are not timed. Their floats need
# `allow_subnormal=False`, as any command that has run in this process has those flushed to 0.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """What is derived from the tests' models stays out of the user's cache."""
    folder = str(tmp_path_factory.mktemp("assets"))
    os.environ["HF_ASSETS_CACHE"] = huggingface_hub.constants.HF_ASSETS_CACHE = folder


@pytest.fixture(scope="session")
def real_data():
    """The folder of data that may not be distributed; docs/development.md lists its contents."""
    if not os.environ.get("CVAE_GROUNDING_DATA"):
        pytest.skip("CVAE_GROUNDING_DATA is not set")
    return Path(os.environ["CVAE_GROUNDING_DATA"])


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs `cvae-ground ARGS` in this process, in an empty folder, and checks the exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*args, status=0):
        capsys.readouterr()
        try:
            returned = main([str(arg) for arg in args])
        except SystemExit as stop:
            returned = stop.code
        output = capsys.readouterr()
        assert returned == status, output.err
        return output

    return run


@pytest.fixture(scope="session")
def config(tmp_path_factory):
    """On 11, 7 and 5 pictures: four processes divide no split, and the last batch holds one."""
    folder = tmp_path_factory.mktemp("tiny")
    return write_config(
        folder / "tiny.yaml", write_flickr30k_store(folder / "data", counts=(11, 7, 5))
    )


@pytest.fixture(scope="session")
def trained(config, tmp_path_factory):
    """A folder in which that config has run, unbroken. Tests must not change it."""
    with chdir(folder := tmp_path_factory.mktemp("trained")):
        assert main(["fit", "--config", str(config)]) == 0
    return folder


@pytest.fixture
def matmul_flags():
    """The TF32 flags of the GPU and the CPU, which are put back afterwards."""
    both = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul
    yield both
    torch.set_float32_matmul_precision("highest")
    for flags in both:
        flags.fp32_precision = "none"


@pytest.fixture(scope="session")
def detector(tmp_path_factory):
    return write_detector(tmp_path_factory.mktemp("tiny-owlvit", numbered=False))


@pytest.fixture(scope="session")
def cnn(tmp_path_factory):
    return write_cnn(tmp_path_factory.mktemp("tiny-resnet", numbered=False))


@pytest.fixture(scope="session")
def siglip(tmp_path_factory):
    return write_appearance_model(tmp_path_factory.mktemp("tiny-siglip", numbered=False))


@pytest.fixture(scope="session")
def whole_siglip(tmp_path_factory):
    """Unlike `siglip`, it can read text."""
    folder = write_appearance_model(tmp_path_factory.mktemp("whole-siglip", numbered=False))
    return write_tokenizer(folder, "$A </s>")


@pytest.fixture(scope="session")
def gpt2(tmp_path_factory):
    return write_language_model(tmp_path_factory.mktemp("tiny-gpt2", numbered=False))


@pytest.fixture
def extract(cli, detector):
    """Runs `cvae-ground extract` with the tiny detector, keeping 3 regions."""

    def run(source, *args, output="features.h5", status=0):
        tiny = ("--detector", detector, "--size", DETECTOR_SIZE, "--regions", 3, "--device", "cpu")
        return cli("extract", source, "--output", output, *tiny, *args, status=status)

    return run


@pytest.fixture(scope="session")
def yard(detector):
    return Yard(detector)
