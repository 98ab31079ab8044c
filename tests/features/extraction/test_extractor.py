import json
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from torchvision.ops import box_iou, nms
from transformers import AutoTokenizer, OwlViTForObjectDetection

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.io.videos import Video
from cvae_grounding.features.extraction.detector import box_bias, distinct
from cvae_grounding.features.extraction.extractor import Extractor
from cvae_grounding.features.extraction.settings import DEFAULT_APPEARANCE, ExtractorSettings
from cvae_grounding.features.store import FeatureStore
from tests.media import DETECTOR_SIZE, draw_picture, frame_number, write_video

# The processor that resizes with Pillow has had two names.
OwlViTImageProcessorPil = getattr(
    transformers, "OwlViTImageProcessorPil", transformers.OwlViTImageProcessor
)

NAMES = ("dog", "traffic light", "ox")


@pytest.fixture
def settings(detector):
    return ExtractorSettings(detector=str(detector), size=DETECTOR_SIZE, regions=6, names=NAMES)


def test_logits_boxes_and_ranking_are_the_models_own(detector, settings):
    image, extractor = (
        draw_picture(),
        Extractor(replace(settings, precision="fp32", box_bias="plain"), "cpu"),
    )
    (features,), classifier = extractor.pictures([image]), extractor.classifier(NAMES)

    processor = OwlViTImageProcessorPil(size={"height": DETECTOR_SIZE, "width": DETECTOR_SIZE})
    prompts = [f"a photo of a {name}" for name in NAMES]
    with torch.no_grad():
        output = OwlViTForObjectDetection.from_pretrained(detector)(
            **AutoTokenizer.from_pretrained(detector)(prompts, padding=True, return_tensors="pt"),
            **processor(image, return_tensors="pt"),
            interpolate_pos_encoding=True,
        )
    logits, (centre, extent) = output.logits[0], output.pred_boxes[0].split(2, -1)
    corners = torch.cat([centre - extent / 2, centre + extent / 2], -1).clamp(0, 1)
    overlap, kept = box_iou(corners, corners), []
    for box in logits.amax(1).argsort(descending=True).tolist():
        if all(overlap[box, other] <= 0.7 for other in kept):
            kept.append(box)
    kept = kept[:6]

    found = features.regions @ classifier.weight.T + classifier.bias
    np.testing.assert_allclose(found, logits[kept], atol=1e-4)
    np.testing.assert_allclose(features.scores, logits[kept].amax(1).sigmoid(), atol=1e-4)
    expected = corners[kept].numpy() * [96, 64, 96, 64] - [0, 0, 1, 1]
    np.testing.assert_allclose(features.boxes, expected, atol=1e-2)
    assert features.size == (96, 64)


def test_json_rebuilds_the_extractor_whatever_the_batch(settings, cnn):
    images = [draw_picture(seed, (50 + 30 * seed, 70)) for seed in range(3)]
    first = Extractor(replace(settings, cnn=str(cnn)), "cpu")
    second = Extractor.from_json(first.layout.extractor, "cpu", batch_size=1)
    assert second.layout == first.layout
    assert (first.layout.region_width, first.layout.global_width) == (17, 8)
    for a, b in zip(first.pictures(images), second.pictures(images), strict=True):
        assert a.grid.shape == (4, first.layout.grid_width)
        for name in ("boxes", "regions", "grid", "global_feature"):
            np.testing.assert_allclose(getattr(a, name), getattr(b, name), atol=1e-3)


def test_boxes_stay_inside_a_tiny_picture(settings):
    (features,) = Extractor(settings, "cpu").pictures([Image.new("LA", (1, 2))])
    assert (features.boxes >= 0).all()
    assert (features.boxes[:, :2] <= features.boxes[:, 2:]).all()
    assert (features.boxes[:, 2:] <= [0, 1]).all()


def test_a_segment_is_its_frames_joined(settings, tmp_path):
    extractor = Extractor(replace(settings, video=True, frames="youcook2"), "cpu", batch_size=2)
    with Video(write_video(tmp_path / "a.mp4")) as video:
        frames = list(video.frames(extractor.frame_times(video, (1, 4))))
    features = extractor.video(video.path, (1, 4))
    assert list(map(frame_number, frames)) == [7, 12, 17]
    assert features.frame_count == 3
    np.testing.assert_allclose(features.position, [0, 1, 0.25, 1])
    for index, alone in enumerate(extractor.pictures(frames)):
        np.testing.assert_allclose(features.regions[features.frames == index], alone.regions, 1e-3)
        np.testing.assert_allclose(features.grid[index], alone.grid[0], 1e-3)
    np.testing.assert_allclose(features.global_feature, features.grid.mean(0))


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "not made by"), (json.dumps({"version": 3}), "version 3"), ("{", "cannot be rebuilt")],
)
def test_an_unusable_record_is_explained(text, message):
    with pytest.raises(InputError, match=message):
        ExtractorSettings.from_json(text)


def test_pictures_may_be_paths_images_or_arrays(settings, tmp_path):
    image, extractor = draw_picture(), Extractor(settings, "cpu", batch_size=1)
    image.save(tmp_path / "a.png")
    first, *others = extractor.pictures([image, tmp_path / "a.png", np.asarray(image)])
    for features in others:
        np.testing.assert_equal(vars(features), vars(first))
    with pytest.raises(InputError, match="takes a list"):
        extractor.pictures(str(tmp_path / "a.png"))


def test_a_span_of_a_video_is_what_the_command_stores(extract, tmp_path):
    write_video(tmp_path / "videos/a.mp4", seconds=2)
    (tmp_path / "spans.csv").write_text("id,start,end\na,0.5,1.5\n")
    extract("videos", "--segments=spans.csv")
    store = FeatureStore("features.h5")
    features = Extractor.from_json(store.layout.extractor, "cpu").video("videos/a.mp4", (0.5, 1.5))
    stored = store.read("a_segment_00")
    for name in ("boxes", "regions", "grid", "frames", "position"):
        np.testing.assert_allclose(getattr(features, name), getattr(stored, name), atol=0.01)


def test_the_box_bias_is_owlvits_own_on_the_grid_that_it_was_trained_on(detector):
    expected = OwlViTForObjectDetection.from_pretrained(detector).compute_box_bias(24, 24)
    torch.testing.assert_close(box_bias(24, 24).sigmoid(), expected.sigmoid())
    first = box_bias(16, 24)[0].sigmoid().tolist()
    assert first == pytest.approx([1 / 32 + 1 / 48] * 2 + [1 / 18] * 2, abs=5e-4)


def test_default_models_are_pinned_and_a_recorded_revision_is_the_one_loaded(monkeypatch):
    record = json.loads(ExtractorSettings(appearance=DEFAULT_APPEARANCE).to_json())
    assert [len(commit) for commit in record["revisions"].values()] == [40, 40]
    record["revisions"][record["detector"]] = "abc"

    def offline(name, file, revision):
        raise OSError(f"asked for {revision}")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(InputError, match="asked for abc"):
        Extractor.from_json(json.dumps(record))


@pytest.mark.parametrize("seed", range(5))
def test_suppression_is_torchvisions(seed):
    corners = (
        torch.rand(200, 2, 2, generator=torch.Generator().manual_seed(seed)).sort(1)[0].flatten(1)
    )
    wanted = nms(corners, -torch.arange(200.0), 0.7).tolist()
    assert len(wanted) < 200
    assert (distinct(corners.numpy(), 200), distinct(corners.numpy(), 9)) == (wanted, wanted[:9])
