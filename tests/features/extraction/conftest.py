from copy import deepcopy

import pytest

from cvae_grounding.features.extraction import pretrained
from cvae_grounding.features.extraction.detector import OwlVit
from cvae_grounding.features.extraction.settings import ExtractorSettings
from tests.media import write_pictures


@pytest.fixture(scope="session")
def loaded_detector(detector):
    return pretrained.load_detector(ExtractorSettings(detector=str(detector)))


@pytest.fixture(autouse=True)
def _copy_the_tiny_detector(monkeypatch, detector, loaded_detector):
    """Loading it would take half the time of each extraction."""

    def load(settings):
        if settings.detector != str(detector):
            return pretrained.load_detector(settings)
        return deepcopy(loaded_detector[0]), loaded_detector[1]

    monkeypatch.setattr(f"{OwlVit.__module__}.load_detector", load)


@pytest.fixture
def photos(tmp_path):
    return write_pictures(tmp_path / "photos", ["a.JPG", "b.png", "trip/c.webp"])


@pytest.fixture
def seen(monkeypatch):
    """Gains an entry for each picture or frame that passes through the detector."""
    sizes, detect = [], OwlVit.detect

    def counting(self, images, *more):
        sizes.extend(image.size for image in images)
        return detect(self, images, *more)

    monkeypatch.setattr(OwlVit, "detect", counting)
    return sizes
