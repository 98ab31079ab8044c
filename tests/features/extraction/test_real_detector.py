"""The default detector, which is downloaded, on real photos and on drawn clips."""

import json
import tarfile
from itertools import islice

import torch
from torchvision.ops import box_iou

import cvae_grounding as cg
from cvae_grounding.features.store import FeatureStore
from tests.balls import CROSSING, LEAVING, RESTING, followed, write_clip


def test_class_logits_find_the_annotated_boxes(cli, real_data, tmp_path):
    folder = real_data / "flickr8k-entities"
    with tarfile.open(folder / "images-val-test.tar.gz") as archive:
        members = islice((member for member in archive if member.isfile()), 8)
        archive.extractall(tmp_path, members, filter="data")
    reference = json.loads((folder / "flickr30k_cleaned_class.json").read_text())
    (tmp_path / "classes.txt").write_text("\n".join(reference["vocab"]))
    cli("extract", "images", "--classes", "classes.txt", "--output", "features.h5")

    store = FeatureStore("features.h5")
    classifier, found, reachable = store.classifier(), [], []
    for picture in reference["annotations"]:
        if str(picture["image_id"]) in store.ids:
            features = store.read(str(picture["image_id"])).resized(tuple(picture["image_size"]))
            for caption in picture["captions"]:
                for name, box in zip(
                    caption["process_clss"], caption["process_bnd_box"], strict=True
                ):
                    hits = box_iou(torch.tensor([box]), torch.tensor(features.boxes))[0] > 0.5
                    logits = features.regions @ classifier.weight[classifier.names.index(name)]
                    found.append(bool(hits[logits.argmax()]))
                    reachable.append(bool(hits.any()))
    assert sum(reachable) > 0.7 * len(reachable)
    assert sum(found) > 0.45 * len(found)


def test_drawn_balls_keep_their_tracks_and_lose_them_when_they_leave(real_data, tmp_path):
    model, caption = cg.untrained(device="cpu"), "a red ball rolls past a red ball"
    for balls, lengths in [(CROSSING, [10, 10]), ((LEAVING, RESTING), [5, 10])]:
        words = model.ground(write_clip(tmp_path / "clip.mp4", balls), caption).words
        found = sorted((followed(word.track, balls), len(word.track)) for word in words)
        assert found == [([0], lengths[0]), ([1], lengths[1])]
