"""From files alone to training."""

import json

import numpy as np
import pytest
import torch

import cvae_grounding as cg
from cvae_grounding.data.youcook2 import YouCook2DataModule
from tests.datasets import write_youcook2
from tests.media import DETECTOR_SIZE, draw_picture, write_pictures, write_video
from tests.training.runs import last, quiet_trainer, tiny_module

SMALL = (
    *(f"--model.architecture.{name}=8" for name in ("width", "embedding", "attention")),
    *("--data.min_count=1", "--data.num_workers=0", "--data.batch_size=4"),
    *("--trainer.max_epochs=1", "--trainer.accelerator=cpu"),
)


def test_videos_reach_a_youcook2_batch_and_train_its_model(cli, extract, tmp_path):
    root = tmp_path / "yc2"
    write_youcook2(root, frames=(3, 1, 2))
    (root / "features.h5").unlink()
    annotations = root / "annotations" / "youcookii_annotations.json"
    for name, video in json.loads(annotations.read_text())["database"].items():
        path = root / "raw_videos" / video["subset"] / video["recipe_type"] / f"{name}.mp4"
        write_video(path, video["duration"])
    classes = root / "annotations" / "youcook_cls.txt"
    options = ("--segments", annotations, "--classes", classes)
    extract(root / "raw_videos", *options, output=root / "features.h5")

    data = YouCook2DataModule(root, min_count=1)
    data.setup("fit")
    batch = next(iter(data.val_dataloader()))
    spans = {sample.id: sample.span for sample in data.samples("val")}
    seconds = [spans[name][1] - spans[name][0] for name in batch.ids]
    assert batch.visual.frame_counts.tolist() == seconds
    assert batch.visual.mask.sum(1).tolist() == [3 * count for count in seconds]
    assert batch.visual.grid_mask.sum(1).tolist() == seconds
    assert (batch.visual.sizes == 224).all()
    assert data.schema.classifier.weight.any(1).all()

    cli("fit", "--config", "youcook2.yaml", "--data.root", root, *SMALL)
    cli("test", "--java", "false", "--output_dir", "results")
    scores = json.loads((tmp_path / "results" / "metrics.json").read_text())
    assert scores["coverage"] == 1
    assert scores["box_micro"] <= scores["upper_bound_box_micro"]
    misses = json.loads((tmp_path / "results" / "misses.json").read_text())
    assert misses["no_box"] == 0 < sum(misses.values())  # each annotated frame got a box


@pytest.mark.parametrize("paper", [False, True], ids=["ours", "the paper's"])
@pytest.mark.parametrize("video", [False, True])
def test_own_files_train_and_test_without_boxes(cli, extract, tmp_path, video, paper):
    root, names = tmp_path / "own", "abcde"
    captions = root / "captions.csv"
    if video:
        for name in names:
            write_video(root / "media" / f"{name}.mp4", seconds=2)
        rows = [f"{name}.mp4,{n},{n + 1},A quokka is asleep" for name in names for n in (0, 1)]
        captions.write_text("\n".join(["id,start,end,caption", *rows]))
    else:
        write_pictures(root / "media", [f"{name}.png" for name in names])
        captions.write_text("id,caption\n" + "".join(f"{n},A quokka is asleep\n" for n in names))
    segments = ("--segments", captions) if video else ()
    extract(root / "media", "--captions", captions, *segments, output=root / "features.h5")
    config = ["--config=own-data.yaml"]
    if paper:
        config = [f"--config={'activitynet' if video else 'flickr'}", "--data=CaptionsDataModule"]
        config += ["--model.objective.warmup_epochs=0", "--data.test_split=test"]
    cli("fit", *config, "--data.root", root, *SMALL)
    cli("test", "--java", "false", "--output_dir", "results")

    (result,) = json.loads((tmp_path / "results/grounding-gt.json").read_text())["results"].values()
    assert (result["1"] if video else result[0])["clss"] == ["quokka"]
    detector = cg.load(last(tmp_path), "cpu").module.network.encoder.detector.eval()
    features = -torch.eye(detector.classes.in_features)  # each logit is minus one weight
    assert (detector(features)[1] > detector.classes.bias).any()


def test_an_extractor_in_python_trains_a_model_that_reads_pictures(detector, tmp_path):
    extractor = cg.Extractor(cg.ExtractorSettings(detector=detector, size=DETECTOR_SIZE), "cpu")
    pictures = [draw_picture(seed) for seed in range(4)]
    pairs = [(features, "A quokka and a dog") for features in extractor.pictures(pictures)]
    data = cg.DatasetDataModule(pairs, extractor=extractor, min_count=1)
    quiet_trainer([cg.LastCheckpoint(tmp_path)], max_epochs=2).fit(tiny_module(), datamodule=data)

    model = cg.load(tmp_path / "last.ckpt", "cpu")
    assert sorted(model.classes) == ["dog", "quokka"]
    from_picture, from_features = model.ground([pictures[1], pairs[1][0]], "a quokka")
    np.testing.assert_allclose(
        from_picture.distributions["q"], from_features.distributions["q"], atol=1e-4
    )
