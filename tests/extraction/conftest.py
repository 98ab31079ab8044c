import pytest

from tests.media import DETECTOR_SIZE, write_cnn, write_detector


@pytest.fixture(scope="session")
def detector(tmp_path_factory):
    return write_detector(tmp_path_factory.mktemp("tiny-owlvit", numbered=False))


@pytest.fixture(scope="session")
def cnn(tmp_path_factory):
    return write_cnn(tmp_path_factory.mktemp("tiny-resnet", numbered=False))


@pytest.fixture
def extract(cli, detector):
    """Runs `cvae-ground extract` with the tiny detector, keeping 3 regions."""

    def run(source, *args, output="features.h5", status=0):
        tiny = ("--detector", detector, "--size", DETECTOR_SIZE, "--regions", 3, "--device", "cpu")
        return cli("extract", source, "--output", output, *tiny, *args, status=status)

    return run
