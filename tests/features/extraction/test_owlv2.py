"""OWLv2, against transformers' own outputs on a tiny random model."""

import numpy as np
import pytest
import torch
from PIL import Image
from transformers import AutoTokenizer, Owlv2ForObjectDetection, Owlv2ImageProcessor

import cvae_grounding as cg
from cvae_grounding.features.extraction import detector as detectors
from tests.media import write_detector, write_pictures

SIDE = 96


@pytest.fixture(scope="module")
def owlv2(tmp_path_factory):
    return write_detector(tmp_path_factory.mktemp("tiny-owlv2", numbered=False), "owlv2")


def smooth_picture(size):
    """Without edges, on which two ways to resize would differ."""
    corners = np.random.default_rng(0).integers(256, size=(2, 2, 3), dtype=np.uint8)
    return Image.fromarray(corners).resize(size, Image.Resampling.BILINEAR)


def reference(folder, picture):
    """Transformers' logits for "dog", boxes in pixels, and objectness."""
    processor = Owlv2ImageProcessor(size={"height": SIDE, "width": SIDE})
    text = AutoTokenizer.from_pretrained(folder)(["a photo of a dog"], return_tensors="pt")
    with torch.no_grad():
        model = Owlv2ForObjectDetection.from_pretrained(folder)
        outputs = model(**text, **processor(picture, return_tensors="pt"))
    sizes = [picture.size[::-1]]
    (found,) = processor.post_process_object_detection(outputs, -1.0, target_sizes=sizes)
    parts = outputs.logits[0, :, 0], found["boxes"], outputs.objectness_logits[0]
    return (part.numpy() for part in parts)


@pytest.mark.parametrize("size", [(96, 96), (96, 48), (48, 96)])
def test_it_gives_the_likeliest_objects_outside_the_padding(owlv2, size, monkeypatch):
    monkeypatch.setattr(detectors, "_MOST_OBJECTS", 8)
    extractor = cg.Extractor(cg.ExtractorSettings(detector=str(owlv2), precision="fp32"), "cpu")
    (features,) = extractor.pictures([picture := smooth_picture(size)])
    logits, boxes, objectness = reference(owlv2, picture)

    inside = np.flatnonzero(((boxes[:, :2] + boxes[:, 2:]) / 2 <= size).all(1))
    assert 8 < len(inside) < len(boxes) or size == (96, 96)
    kept = inside[np.argsort(-objectness[inside])[:8]]
    kept = kept[np.argsort(logits[kept])]
    ours = features.regions @ extractor.classifier(["dog"]).weight[0]
    assert np.sort(ours) == pytest.approx(logits[kept], abs=0.03)
    edges = features.boxes[np.argsort(ours)] + [0, 0, 1, 1]
    assert edges == pytest.approx(boxes[kept].clip(0, size * 2), abs=1)


def test_it_is_extracted_at_its_own_size_and_grounds(owlv2, cli, tmp_path):
    photos = write_pictures(tmp_path / "photos", ["a.jpg"])
    Image.new("RGB", (900, 2)).save(photos / "thin.png")
    cli("extract", photos, "--detector", owlv2, "--output", "features.h5")
    assert f"{SIDE} px" in cg.FeatureStore("features.h5").layout.provenance
    (word,) = cg.untrained("features.h5").ground(photos / "a.jpg", "a dog").words
    assert word.box[3] < 64
