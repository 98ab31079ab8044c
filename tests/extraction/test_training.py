"""From files alone to training."""

import json

from cvae_grounding.data.youcook2 import YouCook2DataModule
from tests.datasets import write_youcook2
from tests.media import write_video


def extracted_youcook2(extract, root):
    """YouCook2's layout, with the store that `extract` makes of generated videos."""
    write_youcook2(root, frames=(3, 1, 2))
    annotations = root / "annotations" / "youcookii_annotations.json"
    for name, video in json.loads(annotations.read_text())["database"].items():
        path = root / "raw_videos" / video["subset"] / video["recipe_type"] / f"{name}.mp4"
        write_video(path, video["duration"])
    classes = root / "annotations" / "youcook_cls.txt"
    options = ("--segments", annotations, "--classes", classes)
    extract(root / "raw_videos", *options, output=root / "features.h5")
    return root


def test_videos_reach_a_youcook2_batch(extract, tmp_path):
    data = YouCook2DataModule(extracted_youcook2(extract, tmp_path / "yc2"), min_count=1)
    data.setup("fit")
    batch = next(iter(data.val_dataloader()))
    spans = {sample.id: sample.span for sample in data.samples("val")}
    seconds = [spans[name][1] - spans[name][0] for name in batch.ids]
    assert batch.visual.frame_counts.tolist() == seconds
    assert batch.visual.mask.sum(1).tolist() == [3 * count for count in seconds]
    assert batch.visual.grid_mask.sum(1).tolist() == seconds
    assert (batch.visual.sizes == 224).all()
    assert data.schema.classifier.weight.any(1).all()
