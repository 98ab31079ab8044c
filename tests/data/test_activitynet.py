import json
import pickle

import h5py
import numpy as np
import pytest

from cvae_grounding.core.errors import InputError
from cvae_grounding.data.activitynet import ActivityNetDataModule
from tests.datasets import ANET_REFERENCES, write_gvd_activitynet

PROPOSALS = "anet_detection_vg_fc6_feat_100rois.h5"
VIDEO = "v_trai_-00000"


@pytest.fixture
def root(tmp_path):
    return write_gvd_activitynet(tmp_path)


@pytest.fixture
def folder(root):
    return root / "data" / "anet"


def everything(root):
    source = ActivityNetDataModule(root).source
    return {name: vars(source.read(name)) for name in source.ids}


@pytest.mark.parametrize(("index", "frames", "rows"), [(1, 10, slice(12, 24)), (2, 4, [24])])
def test_a_segment_has_its_real_regions_and_its_own_rows_of_the_video(folder, index, frames, rows):
    name = f"{VIDEO}_segment_0{index}"
    features = ActivityNetDataModule(folder).source.read(name)
    stored = np.load(folder / "fc6_feat_100rois" / f"{name}.npy")
    assert np.array_equal(features.regions, stored.reshape(3 * frames, 16))
    assert features.frames.tolist() == np.arange(frames).repeat(3).tolist()
    assert features.frame_count == 10
    with h5py.File(folder / PROPOSALS) as file:
        assert features.boxes == pytest.approx(file["dets_labels"][index, : 3 * frames, :4])
        assert features.scores == pytest.approx(file["dets_labels"][index, : 3 * frames, 6])
        assert features.size == tuple(file["hw"][index][::-1])
    streams = [np.load(folder / "rgb_motion_1d" / f"{VIDEO[2:]}_{s}.npy") for s in ("resnet", "bn")]
    assert np.array_equal(features.grid, np.hstack(streams)[rows])
    assert features.global_feature == pytest.approx(np.hstack(streams)[rows].mean(0))
    assert features.position == pytest.approx([index, 3, index / 3, [12, 12.2][index - 1] / 18])


def test_only_the_chosen_frames_are_read(root):
    source, name = ActivityNetDataModule(root).source, f"{VIDEO}_segment_00"
    whole = source.read(name)
    expected = whole.select(np.isin(whole.frames, [2, 7]))
    np.testing.assert_equal(vars(source.read(name, [7, 2])), vars(expected))
    np.testing.assert_equal(vars(pickle.loads(pickle.dumps(source)).read(name)), vars(whole))


def test_batches_hold_video_features_and_the_dictionarys_cased_words(root):
    data = ActivityNetDataModule(root, batch_size=7, num_workers=1)
    data.setup("fit")
    (batch,) = data.train_dataloader()
    assert batch.visual.regions.shape == (7, 30, 16)
    assert sorted(batch.visual.grid_mask.sum(1).tolist()) == [1, 1, 12, 12, 12, 12, 12]
    assert batch.visual.positions.shape == (7, 4)
    assert data.schema.vocabulary.decode(batch.captions.words[0, 0, :1].tolist()) == ("A",)
    assert data.schema.classifier.fc7 is not None


@pytest.mark.parametrize(
    ("split", "size", "boxes", "captions"),
    [
        ("val", 5, True, True),
        ("validation", 5, True, True),
        ("test", 5, False, True),
        ("hidden_test", 2, False, False),
    ],
)
def test_every_split_can_be_tested(root, split, size, boxes, captions):
    data = ActivityNetDataModule(root, test_split=split)
    data.setup("test")
    (batch,) = data.test_dataloader()
    assert len(batch.ids) == size
    assert data.scorer(split).has_boxes == boxes
    assert (data.scorer(split).captions() is not None) == captions


def test_an_unknown_split_is_refused(root):
    with pytest.raises(InputError, match=r"no split 'dev'.*hidden_test"):
        ActivityNetDataModule(root, test_split="dev").setup("test")


def test_missing_region_and_motion_files_are_both_listed(folder):
    (folder / "fc6_feat_100rois" / "v_trai_-00001_segment_01.npy").unlink()
    (folder / "rgb_motion_1d" / f"{VIDEO[2:]}_bn.npy").unlink()
    with pytest.raises(InputError, match=f"4 of the 7 train samples .{VIDEO}.*00001_segment_01"):
        ActivityNetDataModule(folder).setup("fit")
    data = ActivityNetDataModule(folder, skip_missing=True)
    assert (len(data.usable("train")), len(data.samples("train"))) == (3, 7)


def test_proposals_from_the_early_extraction_script_read_the_same(root, folder):
    expected = everything(root)
    with h5py.File(folder / PROPOSALS, "r+") as file:
        table, counts = file["dets_labels"][()], file["dets_num"][()]
        del file["dets_labels"], file["dets_num"]
        file["dets_labels"] = np.delete(table, 4, axis=2).reshape(-1, 10, 3, 6)
        file["dets_num"] = 3.0 * (np.arange(10) < counts[:, None] / 3)
    np.testing.assert_equal(everything(root), expected)


def test_without_hw_the_height_comes_from_the_proposals(root, folder):
    with h5py.File(folder / PROPOSALS, "r+") as file:
        del file["hw"]
    for features in everything(root).values():
        assert features["size"] == (720, features["boxes"][:, 3].max() + 1)


def test_a_reference_without_times_takes_them_from_the_captions_file(root, folder):
    expected, times = everything(root), {}
    for name in set(ANET_REFERENCES.values()):
        path = root / "tools" / "anet_entities" / "data" / name
        reference = json.loads(path.read_text())
        for video, entry in reference["annotations"].items():
            spans = [segment.pop("timestamps") for _, segment in sorted(entry["segments"].items())]
            times[video] = {"duration": entry.pop("duration"), "timestamps": spans}
        path.write_text(json.dumps(reference))
    with pytest.raises(InputError, match=r"anet_captions_all_splits\.json: not found"):
        everything(root)
    (folder / "anet_captions_all_splits.json").write_text(json.dumps(times))
    np.testing.assert_equal(everything(root), expected)
