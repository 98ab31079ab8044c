import numpy as np
import pytest
import torch

from cvae_grounding.data.activitynet import ActivityNetDataModule
from cvae_grounding.data.flickr30k import Flickr30kDataModule
from cvae_grounding.features.store import FeatureStore
from tests.datasets import write_gvd_activitynet, write_gvd_flickr30k


@pytest.mark.parametrize(("dtype", "tolerance"), [("float16", 1e-3), ("float32", 0)])
@pytest.mark.parametrize(
    ("dataset", "write", "module"),
    [
        ("flickr30k", write_gvd_flickr30k, Flickr30kDataModule),
        ("activitynet", write_gvd_activitynet, ActivityNetDataModule),
    ],
)
def test_training_sees_the_same_from_the_store(
    cli, tmp_path, dataset, write, module, dtype, tolerance
):
    options = {"root": write(tmp_path), "batch_size": 4, "min_score": 0.2, "train_frames": 3}
    original = module(**options)
    expected = [*original.train_dataloader(), *original.test_dataloader()]
    output = cli("pack", dataset, "--root", tmp_path, "--dtype", dtype)
    packed = module(**options)
    assert isinstance(packed.source, FeatureStore)
    assert str(packed.source.path) in output.out
    assert packed.schema.layout == original.schema.layout
    np.testing.assert_equal(vars(packed.schema.classifier), vars(original.schema.classifier))
    batches = [*packed.train_dataloader(), *packed.test_dataloader()]
    for batch, wanted in zip(batches, expected, strict=True):
        assert batch.ids == wanted.ids
        assert batch.visual.regions.dtype == getattr(torch, dtype)
        torch.testing.assert_close(
            batch.visual, wanted.visual, check_dtype=False, rtol=tolerance, atol=tolerance / 1000
        )


def test_missing_files_stop_it_unless_skipped(cli, tmp_path):
    name = "v_vali_-00000_segment_01"
    next(write_gvd_activitynet(tmp_path).rglob(f"{name}.npy")).unlink()
    command = ("pack", "activitynet", "--root", tmp_path, "--output", "out/packed.h5")
    assert f"1 of the 19 samples ({name}). Add them, or" in cli(*command, status=2).err
    assert name in cli(*command, "--skip_missing").err
    assert len(FeatureStore("out/packed.h5").ids) == 18
    assert "exists already" in cli(*command, "--skip_missing", status=2).err


def test_it_carries_on_once_a_damaged_file_is_replaced(cli, tmp_path):
    path = max(write_gvd_flickr30k(tmp_path).rglob("*.npy"))
    content = path.read_bytes()
    path.write_bytes(content[:200])
    command = ("pack", "flickr30k", "--root", tmp_path)
    assert str(path) in cli(*command, status=2).err
    assert not any(tmp_path.rglob("features.h5"))
    path.write_bytes(content)
    output = cli(*command)
    assert "16 of 17 are done" in output.err
    assert "Wrote 17 samples" in output.out


def test_a_wrong_root_is_named(cli):
    assert "absent: no such folder" in cli("pack", "flickr30k", "--root", "absent", status=2).err
