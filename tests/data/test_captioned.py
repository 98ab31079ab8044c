import json

import numpy as np
import pytest

from cvae_grounding.core.errors import InputError
from cvae_grounding.core.samples import Mention
from cvae_grounding.core.segments import segment_id
from cvae_grounding.data.captioned import CaptionsDataModule
from cvae_grounding.features.sample import Classifier, Features
from cvae_grounding.features.store_writer import StoreWriter
from cvae_grounding.metrics.activitynet import ActivityNetScorer
from tests.media import write_pictures

SPLITS = ("train", "val", "test")
CAPTION = "Two dogs chase a quokka"


def dataset(root, ids, rows=None, classes=(), **options):
    with StoreWriter(root / "features.h5", "ones") as writer:
        for name in ids:
            frames = np.zeros(1, int) if "_segment_" in name else None
            box = np.float32([[0, 0, 9, 9]])
            writer.add(name, Features((20, 20), box, np.ones((1, 2)), frames=frames))
        if classes:
            weight = np.ones((len(classes), 2))
            writer.add_classifier(Classifier(classes, weight, weight[:, 0]))
    rows = rows or [{"id": name} for name in ids]
    lines = (json.dumps({"caption": CAPTION} | row) for row in rows)
    (root / "captions.jsonl").write_text("\n".join(lines))
    return CaptionsDataModule(root, min_count=1, **options)


def split_of(data):
    return {sample.id: split for split in SPLITS for sample in data.samples(split)}


def test_the_default_split_survives_growth_and_reordering(tmp_path):
    ids = [f"p{number}" for number in range(200)]
    small = split_of(dataset(tmp_path / "small", ids[:100]))
    large = split_of(dataset(tmp_path / "large", ids[::-1]))
    assert small.items() <= large.items()
    sizes = [list(large.values()).count(split) for split in SPLITS]
    assert sizes == pytest.approx([160, 20, 20], abs=12)


def test_a_videos_segments_stay_together_and_no_split_is_empty(tmp_path):
    ids = [segment_id(video, index) for video in "abc" for index in range(4)]
    rows = [{"id": f"{v}.mp4", "start": n, "end": n + 1} for v in "abc" for n in range(4)]
    data = dataset(tmp_path, ids, rows)
    videos = [{sample.id[0] for sample in data.samples(split)} for split in SPLITS]
    assert list(map(len, videos)) == [1, 1, 1]
    assert [sample.id for sample in data.samples("all")] == ids
    assert isinstance(data.scorer("val"), ActivityNetScorer)


def test_classes_come_from_the_list_the_store_or_the_captions(tmp_path):
    (tmp_path / "words.txt").write_text("Quokka\nzebra\n")
    choices = [
        ({"classes": ("cat", "dog")}, ("dog",)),
        ({"classes": ("cat",)}, ("dog", "quokka")),
        ({}, ("dog", "quokka")),
    ]
    for number, (options, expected) in enumerate(choices):
        data = dataset(tmp_path / str(number), ["a"], **options)
        assert data.schema.vocabulary.classes == expected
    listed = CaptionsDataModule(tmp_path / "0", classes=tmp_path / "words.txt")
    assert listed.schema.vocabulary.classes == ("quokka", "zebra")


def test_mentions_and_the_size_that_boxes_refer_to(tmp_path):
    boxes = [{"word": "dogs", "box": [0, 0, 19, 49]}]
    rows = [{"id": "a.jpg", "width": 40, "height": 100, "boxes": boxes}, {"id": "a"}]
    data = dataset(tmp_path, ["a"], rows, test_split="all")
    annotated, plain = data.scorer("all").samples["a"].sentences
    assert annotated.mentions == (Mention(1, "dog", ((0, 0, 19, 49),), (0,)),)
    assert plain.mentions == (Mention(1, "dog"), Mention(4, "quokka"))
    assert next(iter(data.test_dataloader())).visual.boxes.tolist() == [[[0, 0, 19, 49]]]


def test_pictures_are_found(tmp_path):
    data = dataset(tmp_path, ["trip/a", "b"])
    write_pictures(tmp_path / "photos", ["trip/a.JPG"])
    assert (data.picture("trip/a"), data.picture("b")) == (tmp_path / "photos/trip/a.JPG", None)


def test_missing_features_and_an_unclear_captions_file_are_named(tmp_path):
    with pytest.raises(InputError, match=r"no features .*typo"):
        dataset(tmp_path, ["a"], [{"id": "a"}, {"id": "typo.jpg"}]).setup("fit")
    (tmp_path / "Captions.CSV").touch()
    with pytest.raises(InputError, match=r"both .* --data\.captions"):
        CaptionsDataModule(tmp_path).setup("fit")
