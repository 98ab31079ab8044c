from pathlib import Path

import numpy as np
import pytest
import torch
from pycocotools.coco import COCO
from transformers import SamConfig, SamImageProcessor, SamModel, SamProcessor
from transformers.models.sam.modeling_sam import SamVisionEncoder

import cvae_grounding as cg
from cvae_grounding.outputs.exporting import masks
from cvae_grounding.outputs.exporting.dataset import Outline
from tests.outputs.exporting.lines import LEFT, RIGHT, line, word

TWO_PARTS = Outline([[[0, 10], [10, 10], [10, 20], [0, 20]], [[30, 10], [40, 10], [40, 20]]], 150.0)


@pytest.fixture(scope="module")
def sam(tmp_path_factory):
    folder, side = tmp_path_factory.mktemp("tiny-sam"), {"image_size": 64, "patch_size": 16}
    vision = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "mlp_dim": 16}
    vision |= side | {"output_channels": 32, "num_pos_feats": 16, "global_attn_indexes": [0]}
    decoder = {"hidden_size": 32, "mlp_dim": 16, "num_attention_heads": 2}
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        prompts = side | {"hidden_size": 32}
        config = SamConfig(
            vision_config=vision, prompt_encoder_config=prompts, mask_decoder_config=decoder
        )
        SamModel(config).save_pretrained(folder)
    sizes = {"size": {"longest_edge": 64}, "pad_size": {"height": 64, "width": 64}}
    SamProcessor(SamImageProcessor(**sizes)).save_pretrained(folder)
    return str(folder)


def test_each_picture_is_encoded_once_and_pycocotools_reads_the_masks(
    predictions, sam, cli, monkeypatch
):
    folder = predictions(line(word("a dog"), word("a cat", RIGHT)), line(word("a dog"), name="b"))
    encoded, forward = [], SamVisionEncoder.forward
    monkeypatch.setattr(
        SamVisionEncoder, "forward", lambda *a, **k: encoded.append(1) or forward(*a, **k)
    )
    output = cli(
        "export", folder, "--format=coco", "--output=c.json", "--masks", "--segmenter", sam
    )
    coco = COCO("c.json")
    assert (len(encoded), len(coco.anns)) == (2, 3)
    assert "2/2" in output.err
    for annotation in coco.anns.values():
        (x, y, width, height), mask = map(int, annotation["bbox"]), coco.annToMask(annotation)
        assert 0 < mask.sum() == mask[y : y + height, x : x + width].sum()


def test_an_outline_follows_the_mask_within_its_box():
    logits = -np.ones((16, 16))
    logits[:6, :5] = logits[10:, 12:] = 1  # the second lies outside the box
    logits[2, 2] = -1
    polygons, area = masks.outline(logits, 4, [0, 0, 40, 40])
    assert len(polygons) == 1
    assert (np.min(polygons[0], 0).tolist(), np.max(polygons[0], 0).tolist()) == ([0, 0], [20, 24])
    assert area == pytest.approx(20 * 24, abs=3)
    assert masks.outline(-np.ones((16, 16)), 4, [1, 2, 11, 7]).area == 50


def test_yolo_gets_one_polygon_for_all_parts_and_no_mixed_dataset(predictions, sam, monkeypatch):
    monkeypatch.setattr(masks, "outline", lambda *_: TWO_PARTS)
    folder = predictions(line(word("a dog", LEFT)))
    cg.export(folder, "yolo", "yolo", masks=True, segmenter=sam)
    _, *values = map(float, Path("yolo/labels/train/a.txt").read_text().split())
    x, y = (np.reshape(values, (-1, 2)) * [96, 64]).T
    assert abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2 == pytest.approx(150, abs=0.1)
    with pytest.raises(cg.InputError, match="has masks, not boxes"):
        cg.export(folder, "yolo", "yolo")
    with pytest.raises(cg.InputError, match="no room for masks"):
        cg.export(folder, "csv", "labels.csv", masks=True)


def test_no_model_is_loaded_unless_masks_are_asked_for(predictions):
    folder = predictions(line(word("a dog")))
    assert cg.export(folder, "coco", "c.json", segmenter="no-such-folder/x/y").kept["dog"] == 1
    with pytest.raises(cg.InputError, match="cannot be loaded as a SAM model"):
        cg.export(folder, "coco", "d.json", masks=True, segmenter="no-such-folder/x/y")
