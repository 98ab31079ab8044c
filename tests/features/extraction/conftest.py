import pytest

from cvae_grounding.features.extraction.detector import OwlVit
from tests.media import write_pictures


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
